"""One lesion, one mark."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ctsieve.core.marks import Marks

NEAREST_MM = 4.0  # marks closer than this are one, whatever their size
ENCLOSER_SIZE = 1.5  # times the diameter of the mark that it takes in
ENCLOSER_SCORE = 0.5  # times that mark's probability


def merged(marks: Marks, *, limit: int, grow: bool = True) -> Marks:
    """One scan's best `limit` marks, ranked, without those that lie within a better one.

    With `grow`, a mark inside a much larger one that is nearly as probable takes that one's centre
    and size, so that a mass is reported whole and not as its densest corner.
    """
    marks = marks.ranked()
    centres, diameters = marks.centres_mm.copy(), marks.diameters_mm.copy()
    radii = np.nan_to_num(diameters) / 2
    free = np.ones(len(marks), bool)
    kept: list[int] = []
    while len(kept) < limit and free.any():
        row = shape = int(free.argmax())
        distances = np.linalg.norm(marks.centres_mm - marks.centres_mm[row], axis=1)
        if grow:
            enclosers = free & (distances < radii) & (radii > ENCLOSER_SIZE * radii[row])
            enclosers &= marks.probabilities >= ENCLOSER_SCORE * marks.probabilities[row]
            if enclosers.any():
                shape = int(np.where(enclosers, radii, 0).argmax())
                centres[row], diameters[row] = centres[shape], diameters[shape]
                distances = np.linalg.norm(marks.centres_mm - centres[row], axis=1)
        free &= distances >= max(NEAREST_MM, radii[shape])
        free[row] = False
        kept.append(row)
    return replace(marks, centres_mm=centres, diameters_mm=diameters).take(np.array(kept, int))
