"""Where a scan shows nothing: the padding around its field of view, and the empty room."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.scan import Mask
from ctsieve.geometry.masks import parts_at_border, run_ends

EMPTY_BELOW_HU = -985


def emptiness(hu: NDArray[np.int16]) -> Mask:
    """Padding of any value, and the pure air that each row begins and ends with."""
    # Padding that is not air shows by being the same in every slice, and the same as a corner.
    corners = hu[0, [0, 0, -1, -1], [0, -1, 0, -1]]
    same = (hu.min(axis=0) == hu.max(axis=0)) & np.isin(hu[0], corners)
    return run_ends((hu < EMPTY_BELOW_HU) | parts_at_border(same[None]), 2)
