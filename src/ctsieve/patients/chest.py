"""What registration sees of a scan: the lungs' vessels and walls, and nothing outside them.

Ribs and skin are left out because the lung slides along them.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctsieve.anatomy.region import REGION_SPACING_MM
from ctsieve.candidates.regions import known_region
from ctsieve.core.scan import Floats, Mask, Scan
from ctsieve.geometry.masks import bounding_box
from ctsieve.geometry.resampling import resampled

GAIN = 1000  # patterns are kept as integers, which the sampling kernel takes
DENSE_HU = -400  # all that is denser counts alike, so contrast medium and bone do not matter
SOFT_TISSUE_HU = 50
QUIET_HU = 15.0  # variation below this is noise, and is not amplified
SURROUNDINGS = 5  # voxels over which the lung's own density and contrast are taken
WALL_WEIGHT = 3.0
MARGIN = 8  # voxels kept around the lungs


@dataclass(frozen=True, eq=False)
class Pattern:
    """Local contrast with a mean of zero, on a grid whose axes run towards S, P and L."""

    values: NDArray[np.int16]
    lung: Mask
    affine: Floats


@dataclass(frozen=True, eq=False)
class Chest:
    """`fine` has the vessels at 2.5 mm. `coarse` has them at 5 mm, together with the walls.

    `hu` is the scan on the grid of `fine`, with all that is denser than soft tissue cut to that.
    """

    fine: Pattern
    coarse: Pattern
    hu: NDArray[np.int16]

    @property
    def air_ml(self) -> float:
        """The air in the lungs, which tells a full breath from a shallow one."""
        shares = np.clip(self.hu[self.fine.lung] / -1000, 0, 1)
        return float(shares.sum()) * REGION_SPACING_MM**3 / 1000


def chest_of(scan: Scan) -> Chest | None:
    """None if the scan shows no lung."""
    small = resampled(scan, REGION_SPACING_MM)
    lung = known_region(
        scan, "lung", coarse=small, anew=True
    ).mask  # a detection's has another grid
    if not lung.any() or min(lung.shape) < 4:
        return None
    box = tuple(slice(max(0, s.start - MARGIN), s.stop + MARGIN) for s in bounding_box(lung))
    affine = small.affine.copy()
    affine[:3, 3] = small.to_mm([part.start for part in box])
    lung, hu = lung[box], np.minimum(small.hu[box], DENSE_HU).astype(np.float32)
    inner = ndimage.binary_erosion(lung, border_value=1).astype(np.float32)

    share, inner_share = _halved(lung.astype(np.float32)), _halved(inner)
    coarse = _contrast(_halved(hu * inner) / np.maximum(inner_share, 0.1), inner_share)
    coarse += WALL_WEIGHT * (share - _around(share))
    halving = np.diag([2.0, 2, 2, 1])
    halving[:3, 3] = 0.5
    return Chest(
        Pattern(_stored(_contrast(hu, inner)), lung, affine),
        Pattern(_stored(coarse), share > 0.5, affine @ halving),
        np.minimum(small.hu[box], SOFT_TISSUE_HU),
    )


def _contrast(hu: NDArray[Any], weight: NDArray[Any]) -> NDArray[Any]:
    """In local standard deviations, so that the depth of breath and the kernel drop out."""
    total = np.maximum(_around(weight), 1e-3)
    excess = (hu - _around(hu * weight) / total) * weight
    return excess / np.sqrt(np.abs(_around(excess**2)) / total + QUIET_HU**2)


def _around(values: NDArray[Any]) -> NDArray[Any]:
    return ndimage.uniform_filter(values, SURROUNDINGS, mode="nearest")


def _halved(values: NDArray[Any]) -> NDArray[Any]:
    even = values[tuple(slice(size // 2 * 2) for size in values.shape)]
    even = even[::2] + even[1::2]
    even = even[:, ::2] + even[:, 1::2]
    return (even[:, :, ::2] + even[:, :, 1::2]) / 8


def _stored(values: NDArray[Any]) -> NDArray[np.int16]:
    return np.rint(values.clip(-30, 30) * GAIN).astype(np.int16)
