"""One lesion, one mark."""

from __future__ import annotations

from functools import partial

import numpy as np

from ctsieve.core.marks import Marks

NEAREST_MM = 4.0  # marks closer than this are one, whatever their size


def merged(
    marks: Marks,
    *,
    limit: int,
    nearest_mm: float = NEAREST_MM,
    within_radius: bool = True,
) -> Marks:
    """One scan's best `limit` marks, ranked, without those that lie near a better one.

    Near is within `nearest_mm`, and with `within_radius` also anywhere inside the better one.
    """
    marks = marks.ranked()
    radii = np.nan_to_num(marks.diameters_mm) / 2
    left = np.arange(len(marks))
    kept: list[int] = []
    while len(kept) < limit and len(left):
        row, left = int(left[0]), left[1:]
        distances = np.linalg.norm(marks.centres_mm[left] - marks.centres_mm[row], axis=1)
        left = left[distances >= max(nearest_mm, radii[row] * within_radius)]
        kept.append(row)
    return marks.take(np.array(kept, int))


# The classical detectors' rule. Its 5 mm is that of LUNA16's candidates.
thinned = partial(merged, nearest_mm=5.0)
