"""Catch inputs that would give too high a score: lesions or false positives that go uncounted."""

from collections.abc import Collection

from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.evaluation.matching import Reference, hits
from ctsieve.evaluation.spelling import meant

SAME_PLACE_MM, SAME_POINT_MM = 1.0, 0.01
FEW = 3
SAMPLE = 100  # rows that tell a share well enough; LUNA16 has 35,000 excluded findings
_ALLOW = "If they are other scans, which are not to count, pass --allow-unlisted-scans."


def check_spelling(
    ids: Collection[str], reference: Reference, known: Collection[str], name: str
) -> None:
    """Refuse rows that were meant for a listed scan. `known` are scans that surely are others."""
    unknown = [scan for scan in ids if scan not in reference.patients and scan not in known]
    for scan, listed in meant(unknown, reference.patients).items():
        raise InputError(
            f"{name}: {scan!r} is not in the scan list, but {listed!r} is, so its rows would not "
            f"count. Spell them alike. {_ALLOW}"
        )


def check_unlisted_lesions(reference: Reference, known: Collection[str], *, complete: bool) -> None:
    """Refuse lesions on a few scans that nothing else names, as their own would look healthy.

    Many are what one fold of a larger set looks like, unless the list is a `complete` one.
    """
    annotated = dict.fromkeys(reference.lesions.scan_ids.tolist())
    stray = [scan for scan in annotated if scan not in reference.patients and scan not in known]
    if stray and (complete or len(stray) <= max(FEW, len(annotated) / 3)):
        raise InputError(
            f"{stray[0]!r} has annotated lesions but is not in the scan list, so they would not "
            f"count. Scans like that: {len(stray):,}. Correct the ids, or add the scans to the "
            f"list. {_ALLOW}"
        )


def check_exclusions(reference: Reference) -> list[str]:
    """Refuse excluded findings that are the lesions over again: the right file is then missing."""
    lesions, excluded = reference.lesions, reference.excluded
    fact = "the excluded findings are the lesions themselves"
    if len(excluded) and _share_on(excluded, lesions, SAME_PLACE_MM) >= 0.9:
        remedy = "Give the file of findings that are to count as nothing, or none."
        if len(excluded) >= FEW:
            raise InputError(f"{fact}. {remedy}")
        return [f"It seems that {fact}. {remedy}"]
    if len(excluded) and _share_on(lesions, excluded, SAME_POINT_MM) >= 0.5:
        return [f"Some of {fact}. Those count as lesions. Check that the file is right."]
    return []


def check_independence(marks: Marks, reference: Reference, name: str) -> list[str]:
    """Say if the reference was made from these very marks, as one from a review is."""
    tables = {"lesions": reference.lesions, "excluded findings": reference.excluded}
    notes = []
    for kind, table in tables.items():
        listed = table.take([scan in reference.patients for scan in table.scan_ids] or slice(0))
        if len(listed) >= FEW and _share_on(listed, marks, SAME_POINT_MM) >= 0.5:
            notes.append(
                f"{name}: most {kind} lie exactly on one of these marks. If they were taken from "
                "this detector's output, the figures are too high."
            )
    return notes


def _share_on(points: Marks, others: Marks, within_mm: float) -> float:
    """The share of the points that have one of the others in their place."""
    sample, others_of = (
        points.take(slice(None, None, len(points) // SAMPLE + 1)),
        others.rows_by_scan(),
    )
    found = sum(
        int(hits(part, others.take(others_of[scan]), within_mm).any(axis=1).sum())
        for scan, part in sample.by_scan().items()
        if scan in others_of
    )
    return found / len(sample)
