"""The part of a scan in which tier one searches."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctsieve.anatomy.airless import MissingLung
from ctsieve.anatomy.midline import dividing_column
from ctsieve.core.limits import Limit
from ctsieve.core.scan import Floats, Mask, to_index, transform

REGION_SPACING_MM = 2.5
FAR_MM = float(np.finfo(np.float32).max)  # from an empty mask
LONE_LUNG_LACKS_ML = 1000.0
FIRST_REACH = 2  # voxels
CORNERS = np.array(list(np.ndindex(2, 2, 2)))


@dataclass(frozen=True, eq=False)
class Region:
    """An organ's mask on a coarse grid. `affine` takes an index into `mask` to LPS millimetres.

    Lesions are sought up to `margin_mm` beyond the mask, which takes in the organ's wall. `limits`
    says, in sentences, why the scan shows too little of the organ to be called clear. Only the
    region of lungs that are mostly in view says what is `missing` from them.
    """

    mask: Mask
    affine: Floats
    margin_mm: float
    limits: tuple[Limit, ...] = ()
    missing: MissingLung | None = None

    @cached_property
    def volume_ml(self) -> float:
        return float(np.count_nonzero(self.mask) * abs(np.linalg.det(self.affine[:3, :3])) / 1000)

    @cached_property
    def midline_mm(self) -> float:
        """For a mask of the lungs, the x that divides the right one from the left."""
        # Bowel beside a lone lung can pass for the other, which the shape network sees through.
        if self.missing and self.missing.volume_ml > LONE_LUNG_LACKS_ML:
            return self.missing.shape.midline_mm
        return float(transform(self.affine, (0, 0, dividing_column(self.mask) - 0.5))[0])

    @property
    def _spacing_mm(self) -> Floats:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @cached_property
    def distances_mm(self) -> NDArray[np.float32]:
        """How far each voxel lies outside the mask."""
        if not self.mask.any():
            return np.full(self.mask.shape, FAR_MM, np.float32)
        return ndimage.distance_transform_edt(~self.mask, self._spacing_mm).astype(np.float32)

    @cached_property
    def _slices_away(self) -> NDArray[np.float32]:
        """For each voxel, how many slices above or below it the mask is."""
        away = np.where(self.mask, np.float32(0), np.float32(np.inf))
        for planes in (away, away[::-1]):
            for before, plane in pairwise(planes):
                np.minimum(plane, before + 1, out=plane)
        return away

    def _voxel_distances_mm(self, voxels: NDArray[np.intp], most_mm: Floats) -> NDArray[np.float32]:
        """`distances_mm` at (N, 3) voxels, though any beyond its `most_mm` may be too large.

        Looking around a few is far less work than all of it.
        """
        distances_mm, spacing_mm = np.zeros(len(voxels), np.float32), self._spacing_mm
        rows, reach = np.flatnonzero(~self.mask[tuple(voxels.T)]), FIRST_REACH
        while len(rows):
            k, j, i = voxels[rows].T[..., None, None]
            steps = np.arange(-reach, reach + 1)
            if "distances_mm" in vars(self) or len(rows) * len(steps) ** 2 > self.mask.size:
                distances_mm[rows] = self.distances_mm[k, j, i].ravel()
                break
            # Past the grid's edge this repeats the edge, which is nearer, and so changes nothing.
            _, last_j, last_i = np.array(self.mask.shape) - 1
            around = k, (j + steps[:, None]).clip(0, last_j), (i + steps).clip(0, last_i)
            squares = (self._slices_away[around] * spacing_mm[0]) ** 2
            squares += (steps[:, None] * spacing_mm[1]) ** 2 + (steps * spacing_mm[2]) ** 2
            distances_mm[rows] = found_mm = np.sqrt(squares.min(axis=(1, 2)))
            searched_mm = (reach + 1) * spacing_mm[1:].min()
            rows, reach = rows[np.minimum(found_mm, most_mm[rows]) > searched_mm], 2 * reach
        return distances_mm

    def distance_mm(self, points_mm: Floats, up_to_mm: Floats | float = np.inf) -> Floats:
        """How far each of (N, 3) LPS points lies outside the mask; 0 inside it.

        A distance beyond `up_to_mm` may come out too large, which spares searching far around.
        """
        last = np.array(self.mask.shape) - 1
        index = to_index(self.affine, points_mm).clip(0, last)[:, None]
        corners = np.floor(index).astype(np.intp) + CORNERS
        weights = (1 - np.abs(index - corners)).prod(axis=2)
        # The corners' distances differ by no more than a voxel's diagonal.
        most_mm = np.broadcast_to(up_to_mm + np.linalg.norm(self._spacing_mm), len(index))
        voxels = np.minimum(corners, last).reshape(-1, 3)
        distances_mm = self._voxel_distances_mm(voxels, most_mm.repeat(len(CORNERS)))
        distances_mm = np.minimum(distances_mm, FAR_MM)  # since a weight can be 0
        return np.asarray((weights * distances_mm.reshape(weights.shape)).sum(axis=1))

    def contains(self, points_mm: Floats) -> Mask:
        """Which of (N, 3) LPS points lie in the mask or its margin."""
        return self.distance_mm(points_mm, self.margin_mm) <= self.margin_mm

    def in_mask(self, points_mm: Floats) -> Mask:
        """Which of (..., 3) LPS points lie in the mask itself, without the margin."""
        index = np.moveaxis(to_index(self.affine, points_mm), -1, 0)
        return ndimage.map_coordinates(self.mask.view(np.uint8), index, order=0, mode="nearest") > 0

    def points_mm(self) -> Floats:
        """The LPS centres of the mask's voxels, as (N, 3)."""
        return transform(self.affine, np.argwhere(self.mask))
