"""From scored marks to findings: merged, ranked, outlined and measured."""

from __future__ import annotations

import numpy as np

from ctsieve.candidates.merge import merged
from ctsieve.core.findings import Findings, Outline
from ctsieve.core.scan import Floats, Scan, transform
from ctsieve.geometry.organ import Region
from ctsieve.measure import Measurement, measure
from ctsieve.recipe import Recipe

MOST_FINDINGS = 100  # LUNA16's limit for one scan
ALWAYS_MEASURED = 3
NUMBERS = ("long_axis_mm", "short_axis_mm", "volume_mm3", "mean_hu")
WORDS = ("side", "type")


def ranked_findings(
    scan: Scan, scored: Findings, region: Region, recipe: Recipe, measured_from: float
) -> Findings:
    """Marks of at least `measured_from`, and the best few, are measured.

    A mark inside the outline of a better one is the same lesion, and is dropped.
    """
    marks = merged(scored, limit=MOST_FINDINGS)
    kept: list[int] = []
    measurements: dict[int, Measurement] = {}
    outlines: dict[int, Outline] = {}
    for row, centre in enumerate(marks.centres_mm):
        if any(_covers(outline, centre) for outline in outlines.values()):
            continue
        if len(kept) < ALWAYS_MEASURED or marks.probabilities[row] >= measured_from:
            result = measure(scan, centre, float(marks.diameters_mm[row]), region, recipe)
            measurements[len(kept)] = result
            if result.outline is not None:
                outlines[len(kept)] = result.outline
        kept.append(row)
    marks = marks.take(np.array(kept, int))

    columns = {name: np.full(len(marks), np.nan) for name in NUMBERS}
    columns |= {name: np.full(len(marks), "", object) for name in WORDS}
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


def _covers(outline: Outline, point_mm: Floats) -> bool:
    to_index = np.asarray(np.linalg.inv(outline.affine), np.float64)
    index = np.rint(transform(to_index, point_mm)).astype(int)
    inside = (index >= 0).all() and (index < outline.mask.shape).all()
    return bool(inside and outline.mask[tuple(index)])
