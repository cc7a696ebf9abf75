"""One lesion, one mark."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from ctsieve.core.marks import Marks

NEAREST_MM = 4.0  # marks closer than this are one, whatever their size
ENCLOSER_SIZE = 1.5  # times the diameter of the mark that it takes in
ENCLOSER_SCORE = 0.5  # times that mark's probability


def merged(
    marks: Marks,
    *,
    limit: int,
    grow: bool = True,
    nearest_mm: float = NEAREST_MM,
    within_radius: bool = True,
) -> Marks:
    """One scan's best `limit` marks, ranked, without those that lie near a better one.

    Near is within `nearest_mm`, and with `within_radius` also anywhere inside the better one.
    With `grow`, a mark inside a much larger one that is nearly as probable takes that one's centre
    and size, so that a mass is reported whole and not as its densest corner.
    """
    marks = marks.ranked()
    centres, diameters = marks.centres_mm.copy(), marks.diameters_mm.copy()
    radii = np.nan_to_num(diameters) / 2
    left = np.arange(len(marks))
    kept: list[int] = []
    while len(kept) < limit and len(left):
        row = shape = int(left[0])
        left = left[1:]
        distances = np.linalg.norm(marks.centres_mm[left] - centres[row], axis=1)
        if grow:
            encloses = (distances < radii[left]) & (radii[left] > ENCLOSER_SIZE * radii[row])
            encloses &= marks.probabilities[left] >= ENCLOSER_SCORE * marks.probabilities[row]
            if encloses.any():
                shape = int(left[np.where(encloses, radii[left], 0).argmax()])
                centres[row], diameters[row] = centres[shape], diameters[shape]
                distances = np.linalg.norm(marks.centres_mm[left] - centres[row], axis=1)
        left = left[distances >= max(nearest_mm, radii[shape] * within_radius)]
        kept.append(row)
    return replace(marks, centres_mm=centres, diameters_mm=diameters).take(np.array(kept, int))


# The classical detectors' rule. Its 5 mm is that of LUNA16's candidates.
thinned = partial(merged, grow=False, nearest_mm=5.0)
