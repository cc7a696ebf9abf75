"""The sentence that says where lung is missing, and how much."""

from __future__ import annotations

import numpy as np

from ctsieve.anatomy.lung_shape import LungShape
from ctsieve.core.limits import Limit, LimitKind
from ctsieve.core.scan import Floats, to_index

UNSEARCHED = "absent, collapsed or too dense to be searched"
MOSTLY = 0.6
OFF_CENTRE = 0.64  # of its lung lies to one side of a part that is not in the middle


def airless_limit(shape: LungShape, points_mm: Floats, volume_ml: float) -> Limit:
    """For the part with these (N, 3) LPS points, placed within the lung that should be there."""
    index = np.rint(to_index(shape.affine, points_mm)).astype(int)
    is_left = shape.left[tuple(index.clip(0, np.array(shape.left.shape) - 1).T)].mean() > 0.5
    lung = np.argwhere((shape.air + shape.missing > 0.5) & ((shape.left > 0.5) == is_left))
    name = f"{'left' if is_left else 'right'} lung"
    if volume_ml > MOSTLY * len(lung) * abs(np.linalg.det(shape.affine[:3, :3])) / 1000:
        subject, where = f"Most of the {name}", ""
    else:
        # The shares of the lung that lie below the part's middle, in front of it and to its right.
        below, ahead, right = (lung < index.mean(axis=0)).mean(axis=0)
        inner = right if is_left else 1 - right
        height = _leading({"upper": below, "lower": 1 - below}) or "middle"
        subject = f"The {height} part of the {name}"
        where = _leading(
            {
                "at the back ": ahead,
                "in front ": 1 - ahead,
                "by the mediastinum ": 1 - inner,
                "by the side wall ": inner,
            }
        )
    x, y, z = points_mm.mean(axis=0)
    return LimitKind.MISSING_LUNG.saying(
        f"{subject} is {UNSEARCHED}: about {float(f'{volume_ml:.2g}'):,.0f} mL hold no air, "
        f"{where}around ({x:.0f}, {y:.0f}, {z:.0f}). Look for a mass, collapse, consolidation "
        "or an effusion."
    )


def _leading(shares: dict[str, float]) -> str:
    words = max(shares, key=lambda words: shares[words])
    return words if shares[words] > OFF_CENTRE else ""
