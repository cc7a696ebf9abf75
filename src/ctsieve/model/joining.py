"""Whether two outlines are of one lesion."""

from __future__ import annotations

import numpy as np

from ctsieve.core.findings import Outline
from ctsieve.core.scan import Floats, transform
from ctsieve.measure.measurement import Measurement
from ctsieve.measure.window import centre_and_size
from ctsieve.model.measuring import Measurer

SAME_SHARE = 0.5  # of an outline must lie in another for it to be a part of that one
TOUCHING_MM = 1.5
MOST_POINTS = 3000


def as_one(
    better: Measurement, other: Measurement, measurer: Measurer | None
) -> Measurement | None:
    """The one lesion that both measurements are of, or None if they are of two.

    With a `measurer`, outlines that touch are tried as the lobes of one mass. They are so if an
    outline that starts from both of them holds both.
    """
    if better.outline is None or other.outline is None:
        return None
    apart_mm = np.linalg.norm(better.outline.affine[:3, 3] - other.outline.affine[:3, 3])
    if apart_mm > 4 * max(better.diameter_mm, other.diameter_mm):
        return None
    first, second = _points_mm(better.outline), _points_mm(other.outline)
    if _holds(better, second):
        return better
    steps_mm = TOUCHING_MM * np.r_[np.eye(3), -np.eye(3)]
    if measurer is None or not better.outline.contains(second[:, None] + steps_mm).any():
        return None
    volumes = np.repeat(
        [better.volume_mm3 / len(first), other.volume_mm3 / len(second)], [len(first), len(second)]
    )
    whole = measurer.at(*centre_and_size(np.r_[first, second], volumes))
    if _holds(whole, first) and _holds(whole, second):
        return whole
    return better if _holds(other, first) else None


def _holds(found: Measurement, points_mm: Floats) -> bool:
    return found.outline is not None and bool(found.outline.contains(points_mm).mean() > SAME_SHARE)


def _points_mm(outline: Outline) -> Floats:
    """The centres of an outline's voxels, or of an even sample of them."""
    index = np.argwhere(outline.mask)
    return transform(outline.affine, index[:: 1 + len(index) // MOST_POINTS])
