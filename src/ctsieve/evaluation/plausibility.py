"""Catch inputs that would give a wrong score in silence: another scan list, another frame."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.evaluation.matching import Matches, Reference, hits
from ctsieve.geometry.frames import CoordinateFrame, usual_frames

FEW_PATIENTS = 10


def check_reference(reference: Reference, *, curve_needed: bool = True) -> list[str]:
    """Refuse a reference that has no curve. Returns what a reader should know of one that has."""
    lesions = reference.lesions.take(_on(reference.lesions, reference.patients))
    if not len(lesions):
        other = f", such as {reference.lesions.scan_ids[0]!r}" if len(reference.lesions) else ""
        raise InputError(
            f"no annotated lesion lies on a listed scan, so there is no sensitivity. The list "
            f"starts with {next(iter(reference.patients))!r}; the annotations have "
            f"{len(reference.lesions)} lesions on other scans{other}. "
            "Check that both belong together."
        )
    parts = len(reference.sub_volumes & set(reference.patients))
    notes = [_sub_volume_note(reference, curve_needed)] if parts else []
    if not reference.fully_annotated.any() and not parts:
        raise InputError(
            "no listed scan has `fully` in its `annotated` column, so there is no false-positive "
            "rate. Add scans in which every lesion is marked."
        )
    patients = len({reference.patients[scan] for scan in lesions.scan_ids})
    if patients < FEW_PATIENTS:
        notes.append(f"Patients with a lesion: {patients}. With so few, intervals are too narrow.")
    if reference.hit_radius_mm is None and (points := int((lesions.diameters_mm == 0).sum())):
        notes.append(f"Lesions of diameter 0, which no mark can hit: {points}. See --hit-radius.")
    places = set(
        zip(lesions.scan_ids, map(tuple, lesions.centres_mm.round(2).tolist()), strict=True)
    )
    if twice := len(lesions) - len(places):
        notes.append(f"Lesions that are listed again, and so count twice: {twice}.")
    return notes


def _sub_volume_note(reference: Reference, curve_needed: bool) -> str:
    scans = int(reference.fully_annotated.sum())
    fact = "False positives per scan mean nothing on sub-volumes"
    if scans:
        return f"{fact}, so all rates are from the whole scans ({scans:,})."
    text = f"{fact}, so there is no FROC and no CPM. Add a data set of fully annotated whole scans."
    if curve_needed:
        raise InputError(text)
    return text


def check_scan_list(
    marks: Marks,
    reference: Reference,
    name: str,
    *,
    searched: Collection[str] | None = None,
    allow_unmarked: bool = False,
) -> list[str]:
    """Refuse a list with scans that the detector plainly never saw.

    `searched` names the scans that it did see, where a run recorded them. Else the marks must tell.
    """
    listed = reference.patients
    counts = {scan: len(rows) for scan, rows in marks.rows_by_scan().items() if scan in listed}
    if len(marks) and not counts and searched is None:
        raise InputError(
            f"{name}: no mark lies on a listed scan. The marks name scans such as "
            f"{marks.scan_ids[0]!r}, and the list such as {next(iter(listed))!r}. "
            "Give the list of scans that the detector ran on."
        )
    unmarked = [scan for scan in listed if scan not in counts and scan not in (searched or ())]
    if not unmarked:
        return []
    state = "have no mark" if searched is None else "have no result in this run"
    fact = f"{len(unmarked)} of the {len(listed)} listed scans {state}"
    if not allow_unmarked and (searched is not None or _plainly_unseen(counts, reference)):
        raise InputError(
            f"{name}: {fact}, such as {unmarked[0]!r}. Is this one fold or split, scored against "
            "all scans? List only the scans that the detector ran on (see --split). To count the "
            "others as scans in which it found nothing, pass --allow-unmarked-scans."
        )
    return [f"{name}: {fact}. They count as scans in which nothing was found."]


def _plainly_unseen(counts: dict[str, int], reference: Reference) -> bool:
    """A strict detector leaves healthy scans empty, and gives most others a mark or two.

    A missing fold takes the scans with lesions too, and leaves a gap between none and many marks.
    """
    if not counts:
        return False
    diseased = set(reference.lesions.scan_ids) & set(reference.patients)
    silent = len(diseased - set(counts))
    unmarked = len(reference.patients) - len(counts)
    if silent >= 10 and silent >= 0.75 * len(diseased):
        return True
    many_marks = bool(np.median(list(counts.values())) >= 3)
    widespread = min(silent / len(diseased), unmarked / len(reference.patients)) >= 0.3
    return many_marks and widespread and unmarked >= 5


def check_frame(marks: Marks, matches: Matches, name: str) -> list[str]:
    """Refuse marks that plainly lie in another frame than the lesions, and explain a zero."""
    marks = marks.take(_on(marks, set(matches.lesions.scan_ids)))
    lesions = matches.lesions.take(_on(matches.lesions, set(marks.scan_ids)))
    if not len(lesions) or 4 * matches.reached.sum() > len(lesions):
        return []
    reached = _reached(marks, matches.reference)
    fact = f"{name}: the marks reach {reached} of the {len(lesions)} lesions in their scans"

    def read_as(frame: CoordinateFrame) -> int:
        return _reached(
            replace(marks, centres_mm=frame.to_lps(marks.centres_mm)), matches.reference
        )

    counts = {frame: read_as(frame) for frame in usual_frames() if not frame.needs_scan}
    frame = max(counts, key=counts.__getitem__)
    best = counts[frame]
    remedy = f"read as {frame.meaning()}. Pass --coordinates {frame.name}"
    if frame.oddness <= 1:  # one slip undoes itself, so it may as well be the other file's
        remedy += f", or --annotation-coordinates {frame.name} if it is the lesions that are so"
    if best >= max(3, 4 * reached, len(lesions) / 4):
        raise InputError(f"{fact}, but {best} {remedy}.")
    if 20 * reached > len(lesions):
        return []
    negative = (lesions.centres_mm < 0).any(axis=1)
    if len(marks) >= 10 and (marks.centres_mm >= 0).all() and negative.sum() >= 3:
        raise InputError(
            f"{fact}, and unlike the lesions they have no negative coordinate. If they are voxel "
            "indices, pass --coordinates voxel. Else give them in LPS millimetres."
        )
    if best > reached:
        return [f"{fact}, but {best} {remedy}."]
    return [f"{fact}. Check that both files are in LPS millimetres, or see --coordinates."]


def _reached(marks: Marks, reference: Reference) -> int:
    lesions_of = reference.lesions.by_scan()
    rule = reference.hit_radius_mm, reference.default_diameter_mm
    return sum(
        int(hits(part, lesions_of[scan], *rule).any(axis=0).sum())
        for scan, part in marks.by_scan().items()
    )


def _on(marks: Marks, scans: Collection[str]) -> np.ndarray:
    return np.array([scan in scans for scan in marks.scan_ids], bool)
