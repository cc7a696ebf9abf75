"""From scored marks to findings: merged, ranked, outlined and measured."""

from __future__ import annotations

import numpy as np

from ctsieve.candidates.merge import merged
from ctsieve.core.findings import Findings
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Floats
from ctsieve.measure.columns import LEAKED, MEASURED_NUMBERS, MEASURED_WORDS
from ctsieve.measure.measurement import Measurement
from ctsieve.model.joining import as_one
from ctsieve.model.measuring import Measurer

MOST_FINDINGS = 100  # LUNA16's limit for one scan
ALWAYS_MEASURED = 3
NEAR_MM, MASS_MM = 1.5, 20.0
PEER_SCORE = 0.25  # times a finding's probability; a less likely mark never changes its outline


def ranked_findings(
    scored: Findings, measurer: Measurer, *, measured_from: float, limit: int
) -> Findings:
    """Marks of at least `measured_from`, and the best few, are measured.

    The outlines decide which marks are one lesion, and it has the probability of its best mark.
    """
    marks = merged(scored, limit=limit)
    kept, measured = _lesions(marks, measurer, measured_from)
    marks = marks.take(np.array(kept, int))
    centres, diameters = marks.centres_mm.copy(), marks.diameters_mm.copy()
    outlines = {row: found.outline for row, found in enumerate(measured) if found.outline}
    for row in outlines:
        diameters[row] = measured[row].diameter_mm
        if measurer.outliner and _is_better_placed(measured[row], centres[row]):
            centres[row] = measured[row].centre_mm

    columns = {name: np.full(len(marks), np.nan) for name in MEASURED_NUMBERS}
    columns |= {name: np.full(len(marks), "", object) for name in MEASURED_WORDS}
    columns["image_number"][:] = measurer.image_numbers(centres)
    for row, found in enumerate(measurer.placed(measured, centres[: len(measured)])):
        for name, values in columns.items():
            values[row] = getattr(found, name)
    return Findings(
        marks.scan_ids,
        centres,
        diameters,
        marks.probabilities,
        {**marks.columns, **columns},
        scored.limits,
        outlines,
        scored.seconds,
    )


def _lesions(
    marks: Marks, measurer: Measurer, measured_from: float
) -> tuple[list[int], list[Measurement]]:
    """The row of each lesion's best mark, and the measurements of the first so many lesions."""
    kept: list[int] = []
    measured: list[Measurement] = []
    taken = np.zeros(len(marks), bool)  # by an outline
    for row, probability in enumerate(marks.probabilities):
        if taken[row]:
            continue
        if len(kept) >= ALWAYS_MEASURED and not probability >= measured_from:
            kept.append(row)
            continue
        found = measurer.at(marks.centres_mm[row], float(marks.diameters_mm[row]))
        for number, better in enumerate(measured):
            is_peer = probability >= PEER_SCORE * marks.probabilities[kept[number]]
            if whole := as_one(better, found, measurer if is_peer else None):
                measured[number] = found = whole
                break
        else:
            kept.append(row)
            measured.append(found)
        if found.outline:
            taken |= found.outline.contains(marks.centres_mm)
    return kept, measured


def _is_better_placed(found: Measurement, mark_mm: Floats) -> bool:
    """Whether a learned outline's centroid should stand for the mark.

    It is the steadier of the two. But far from a nodule's mark, it has taken in a neighbour.
    """
    if found.centre_mm is None or LEAKED in found.size_note:
        return False
    return found.diameter_mm >= MASS_MM or bool(np.linalg.norm(found.centre_mm - mark_mm) < NEAR_MM)
