"""From scored marks to findings: merged, ranked, outlined and measured."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ctsieve.candidates.merge import merged
from ctsieve.core.findings import Findings, Outline
from ctsieve.core.scan import Floats, Scan
from ctsieve.measure.columns import MEASURED_NUMBERS, MEASURED_WORDS
from ctsieve.measure.measurement import Measurement

# A point and a rough diameter give what is measured there.
Measurer = Callable[[Floats, float], Measurement]

MOST_FINDINGS = 100  # LUNA16's limit for one scan
ALWAYS_MEASURED = 3


def ranked_findings(
    scan: Scan, scored: Findings, measure: Measurer, *, measured_from: float, limit: int
) -> Findings:
    """Marks of at least `measured_from`, and the best few, are measured.

    A mark inside the outline of a better one is the same lesion, and is dropped.
    """
    marks = merged(scored, limit=limit)
    kept: list[int] = []
    measurements: dict[int, Measurement] = {}
    outlines: dict[int, Outline] = {}
    for row, centre in enumerate(marks.centres_mm):
        if any(outline.contains(centre) for outline in outlines.values()):
            continue
        if len(kept) < ALWAYS_MEASURED or marks.probabilities[row] >= measured_from:
            result = measure(centre, float(marks.diameters_mm[row]))
            measurements[len(kept)] = result
            if result.outline is not None:
                outlines[len(kept)] = result.outline
        kept.append(row)
    marks = marks.take(np.array(kept, int))

    columns = {name: np.full(len(marks), np.nan) for name in MEASURED_NUMBERS}
    columns |= {name: np.full(len(marks), "", object) for name in MEASURED_WORDS}
    diameters = marks.diameters_mm.copy()
    for row, result in measurements.items():
        for name, values in columns.items():
            values[row] = getattr(result, name)
        if row in outlines:
            diameters[row] = result.diameter_mm
    return Findings(
        marks.scan_ids,
        marks.centres_mm,
        diameters,
        marks.probabilities,
        {**marks.columns, **columns},
        scored.limits,
        outlines,
        scored.seconds,
    )
