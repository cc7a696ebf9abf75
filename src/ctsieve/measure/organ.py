"""What measuring needs of a search region."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctsieve.core.scan import Floats, transform


class Organ(Protocol):
    """A coarse mask, and the affine from its indices to LPS millimetres."""

    @property
    def mask(self) -> NDArray[np.bool_]: ...
    @property
    def affine(self) -> Floats: ...


def organ_index(organ: Organ, points_mm: Floats) -> Floats:
    return transform(np.asarray(np.linalg.inv(organ.affine), np.float64), points_mm)


def in_organ(organ: Organ, points_mm: Floats) -> NDArray[np.bool_]:
    """Which of (..., 3) LPS points lie in the mask."""
    index = np.moveaxis(organ_index(organ, points_mm), -1, 0)
    return ndimage.map_coordinates(organ.mask.view(np.uint8), index, order=0, mode="nearest") > 0
