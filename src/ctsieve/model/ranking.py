"""From scored marks to findings: merged, ranked, outlined and measured."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctsieve.candidates.merge import NEAREST_MM, merged
from ctsieve.core.findings import FINDING, Findings
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Floats, Mask
from ctsieve.measure.columns import MEASURED_NUMBERS, MEASURED_WORDS, SizeNote
from ctsieve.measure.measurement import Measurement
from ctsieve.model.joining import as_one
from ctsieve.model.measuring import Measurer
from ctsieve.workers.threads import thread_count

MOST_FINDINGS = 100  # in one scan, unless more than that can be flagged
ALWAYS_MEASURED = 3
NEAR_MM, MASS_MM = 1.5, 20.0
AHEAD = 4  # marks that each further thread outlines before it is known that they are needed
PEER_SCORE = 0.25  # times a finding's probability; a less likely mark never changes its outline


class Sifted(NamedTuple):
    """The findings, and the marks in their own order with the number of each one's `finding`.

    Of the marks on one lesion, only the best is still flagged.
    """

    findings: Findings
    marks: Findings


def sifted(scored: Findings, measurer: Measurer, *, measured_from: float, limit: int) -> Sifted:
    """Marks of at least `measured_from`, and the best few, are measured. `limit` cuts only others.

    The outlines decide which marks are one lesion, and it has the probability of its best mark.
    """
    inside = np.flatnonzero(measurer.scan.contains(scored.centres_mm))
    in_scan = replace(scored.take(inside), columns={"row": inside})
    numbered = _contenders(in_scan, measured_from, limit)
    rows = numbered.columns["row"]
    kept, measured, lesion_of = _lesions(numbered, measurer, measured_from)
    kept = kept[: max(limit, len(measured))]
    lesion_of[lesion_of >= len(kept)] = -1
    marks = scored.take(rows[np.array(kept, int)])
    centres, diameters = marks.centres_mm.copy(), marks.diameters_mm.copy()
    outlines = {row: found.outline for row, found in enumerate(measured) if found.outline}
    for row in outlines:
        if measurer.outliner and _is_better_placed(measured[row], centres[row], diameters[row]):
            centres[row] = measured[row].centre_mm
        diameters[row] = measured[row].diameter_mm

    columns = {name: np.full(len(marks), np.nan) for name in MEASURED_NUMBERS}
    columns |= {name: np.full(len(marks), "", object) for name in MEASURED_WORDS}
    columns["image_number"][:] = measurer.image_numbers(centres)
    for row, found in enumerate(measurer.placed(measured, centres[: len(measured)])):
        for name, values in columns.items():
            values[row] = getattr(found, name)
    findings = Findings(
        marks.scan_ids,
        centres,
        diameters,
        marks.probabilities,
        {**marks.columns, **columns},
        scored.limits,
        outlines,
        scored.seconds,
    )
    numbers = np.zeros(len(scored), int)
    numbers[inside] = _finding_numbers(scored.take(inside), numbered, kept, lesion_of)
    numbers[rows] = lesion_of + 1
    told = {**scored.columns, FINDING: numbers}
    if "flagged" in told:
        told["flagged"] = scored.flagged & (numbers == 0)
        told["flagged"][rows[np.array(kept, int)]] = findings.flagged
    return Sifted(findings, replace(scored, columns=told))


def _contenders(marks: Marks, measured_from: float, limit: int) -> Marks:
    """The ranked marks that may become findings.

    A likely one stays even within a better one's radius, which may hold a far smaller lesion.
    """
    marks = marks.ranked()
    likely = marks.take(marks.probabilities >= measured_from)
    apart = merged(likely, limit=len(likely), within_radius=False)
    best = merged(marks, limit=limit)
    return marks.take(np.isin(marks.columns["row"], [*apart.columns["row"], *best.columns["row"]]))


def _is_at(centres_mm: Floats, marks: Marks, row: int, most_mm: float = np.inf) -> Mask:
    """Which points are in a mark's place, as in `merged`, with a radius of at most `most_mm`."""
    reach_mm = np.fmax(NEAREST_MM, np.minimum(marks.diameters_mm[row] / 2, most_mm))
    return np.asarray(np.linalg.norm(centres_mm - marks.centres_mm[row], axis=1) < reach_mm)


def _finding_numbers(
    marks: Marks, best: Marks, kept: list[int], lesion_of: NDArray[np.int_]
) -> NDArray[np.int_]:
    """Each mark goes with the first of `best` whose place it is in. The `kept` rows come first."""
    numbers = np.zeros(len(marks), int)
    for row in reversed([*kept, *np.setdiff1d(np.arange(len(best)), kept)]):
        numbers[_is_at(marks.centres_mm, best, row)] = lesion_of[row] + 1
    return numbers


def _lesions(
    marks: Marks, measurer: Measurer, measured_from: float
) -> tuple[list[int], list[Measurement], NDArray[np.int_]]:
    """Each lesion's best row, the first lesions' measurements, and each mark's lesion."""
    kept: list[int] = []
    measured: list[Measurement] = []
    lesion_of = np.full(len(marks), -1)
    likely = (marks.probabilities >= measured_from) | (np.arange(len(marks)) < ALWAYS_MEASURED)
    ahead = AHEAD * ((measurer.threads or thread_count()) - 1)
    ready: dict[int, Measurement] = {}
    for row, probability in enumerate(marks.probabilities):
        if lesion_of[row] >= 0:  # a finding has taken it
            continue
        lesion_of[row] = len(kept)
        if len(kept) >= ALWAYS_MEASURED and not probability >= measured_from:
            kept.append(row)
            continue
        if row not in ready:
            rows = [row, *np.flatnonzero(likely & (lesion_of < 0))[:ahead].tolist()]
            outlined = measurer.at_each(marks.centres_mm[rows], marks.diameters_mm[rows])
            ready = dict(zip(rows, outlined, strict=True))
        found = ready[row]
        for number, better in enumerate(measured):
            is_peer = probability >= PEER_SCORE * marks.probabilities[kept[number]]
            if whole := as_one(better, found, measurer if is_peer else None):
                measured[number] = found = whole
                lesion_of[row] = number
                break
        else:
            kept.append(row)
            measured.append(found)
            most_mm = found.diameter_mm if found.outline else np.inf
            near = _is_at(marks.centres_mm, marks, row, most_mm)
            lesion_of[(lesion_of < 0) & near] = lesion_of[row]
        if found.outline:
            lesion_of[(lesion_of < 0) & found.outline.contains(marks.centres_mm)] = lesion_of[row]
    return kept, measured, lesion_of


def _is_better_placed(found: Measurement, mark_mm: Floats, width_mm: float) -> bool:
    """Whether a learned outline's centroid should stand for the mark.

    It is the steadier of the two. But far from a nodule's mark, it has taken in a neighbour.
    A mark that is much wider than the outline says only that the lesion lies somewhere in it.
    """
    if found.centre_mm is None or SizeNote.LEAKED in found.size_notes:
        return False
    near_mm = np.fmax(NEAR_MM, width_mm / 2 - found.diameter_mm)
    return found.diameter_mm >= MASS_MM or bool(np.linalg.norm(found.centre_mm - mark_mm) < near_mm)
