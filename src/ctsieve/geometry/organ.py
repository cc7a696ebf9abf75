"""The part of a scan in which tier one searches."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctsieve.core.scan import Floats, Mask, to_index, transform
from ctsieve.geometry.midline import dividing_column

REGION_SPACING_MM = 2.5
FAR_MM = float(np.finfo(np.float32).max)  # from an empty mask
CORNERS = np.array(list(np.ndindex(2, 2, 2)))


@dataclass(frozen=True, eq=False)
class Region:
    """An organ's mask on a coarse grid. `affine` takes an index into `mask` to LPS millimetres.

    Lesions are sought up to `margin_mm` beyond the mask, which takes in the organ's wall. `limits`
    says, in sentences, why the scan shows too little of the organ to be called clear.
    """

    mask: Mask
    affine: Floats
    margin_mm: float
    limits: tuple[str, ...] = ()

    @cached_property
    def volume_ml(self) -> float:
        return float(np.count_nonzero(self.mask) * abs(np.linalg.det(self.affine[:3, :3])) / 1000)

    @cached_property
    def midline_mm(self) -> float:
        """For a mask of the lungs, the x that divides the right one from the left."""
        return float(transform(self.affine, (0, 0, dividing_column(self.mask) - 0.5))[0])

    @cached_property
    def _nearest(self) -> NDArray[np.int32]:
        """For each voxel, the index of the nearest one in the mask, as (3, ...)."""
        return ndimage.distance_transform_edt(
            ~self.mask, self._spacing_mm, return_distances=False, return_indices=True
        )

    @property
    def _spacing_mm(self) -> Floats:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    def _voxel_distances_mm(self, index: Sequence[NDArray[np.intp]]) -> Floats:
        if not self.mask.any():
            return np.full(np.broadcast(*index).shape, FAR_MM)
        steps = zip(self._nearest, index, self._spacing_mm, strict=True)
        return np.sqrt(sum(((near[tuple(index)] - at) * mm) ** 2 for near, at, mm in steps))

    @property
    def distances_mm(self) -> NDArray[np.float32]:
        """How far each voxel lies outside the mask."""
        return self._voxel_distances_mm(np.indices(self.mask.shape, sparse=True)).astype(np.float32)

    def distance_mm(self, points_mm: Floats) -> Floats:
        """How far each of (N, 3) LPS points lies outside the mask; 0 inside it."""
        last = np.array(self.mask.shape) - 1
        index = to_index(self.affine, points_mm).clip(0, last)[:, None]
        corners = np.floor(index).astype(np.intp) + CORNERS
        weights = (1 - np.abs(index - corners)).prod(axis=2)
        distances_mm = self._voxel_distances_mm(list(np.moveaxis(np.minimum(corners, last), 2, 0)))
        return np.asarray((weights * distances_mm).sum(axis=1))

    def contains(self, points_mm: Floats) -> Mask:
        """Which of (N, 3) LPS points lie in the mask or its margin."""
        return self.distance_mm(points_mm) <= self.margin_mm

    def in_mask(self, points_mm: Floats) -> Mask:
        """Which of (..., 3) LPS points lie in the mask itself, without the margin."""
        index = np.moveaxis(to_index(self.affine, points_mm), -1, 0)
        return ndimage.map_coordinates(self.mask.view(np.uint8), index, order=0, mode="nearest") > 0

    def points_mm(self) -> Floats:
        """The LPS centres of the mask's voxels, as (N, 3)."""
        return transform(self.affine, np.argwhere(self.mask))
