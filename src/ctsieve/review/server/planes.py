"""A whole scan as the page sees it: slices and outlines on a grid that runs along LPS."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.errors import InputError
from ctsieve.core.findings import Outline
from ctsieve.core.scan import Scan, transform
from ctsieve.geometry.resampling import regridded
from ctsieve.review.page.pictures import PictureGrid

UPRIGHT_WITHIN_VOXELS = 0.1  # the furthest that ignoring a scan's slant may move a voxel
MOST_SLAB_SLICES = 128


@dataclass(frozen=True, eq=False)
class ViewerPlanes:
    """An upright scan is shown in its own voxels. A tilted one is resampled slice by slice."""

    scan: Scan

    @cached_property
    def is_upright(self) -> bool:
        scan = self.scan
        slant_mm = np.abs(scan.affine[:3, :3] - np.diag(scan.spacing_mm)[::-1]) @ scan.hu.shape
        return bool((slant_mm < UPRIGHT_WITHIN_VOXELS * scan.spacing_mm[::-1]).all())

    @cached_property
    def grid(self) -> PictureGrid:
        step = self.scan.spacing_mm[::-1]
        if self.is_upright:
            return PictureGrid(self.scan.affine[:3, 3], step, np.array(self.scan.hu.shape[::-1]))
        low, high = self.scan.bounds_mm
        return PictureGrid(low, step, np.ceil((high - low) / step - 1e-3).astype(np.intp) + 1)

    def described(self) -> dict[str, Any]:
        """A plane through a tilted scan cuts many of its images, and so has no number."""
        grid, numbers = self.grid, []
        if self.is_upright:
            middle = (grid.size - 1) / 2
            index = [(middle[0], middle[1], z) for z in range(grid.size[2])]
            numbers = self.scan.image_number_at(transform(grid.affine, index)).tolist()
        return grid.placed() | {"imageNumbers": [f"{n:.0f}" if n == n else "" for n in numbers]}

    def slab(self, axis: int, first: int, last: int) -> NDArray[np.int16]:
        """The highest HU of some slices across x, y or z. Rows run along z, or else along y."""
        size = self.grid.size
        if axis not in range(3) or not 0 <= first <= last < min(
            size[axis], first + MOST_SLAB_SLICES
        ):
            raise InputError(f"{self.scan.id} has no slab from {first} to {last} on axis {axis}.")
        if self.is_upright:
            return np.moveaxis(self.scan.hu, 2 - axis, 0)[first : last + 1].max(axis=0)
        down, across = (other for other in (2, 1, 0) if other != axis)
        affine = self.grid.affine[:, [axis, down, across, 3]]
        affine[:, 3] += first * affine[:, 0]
        shape = (last - first + 1, size[down], size[across])
        return regridded(self.scan.hu, self.scan.affine, affine, shape, dtype=np.int16).max(axis=0)

    def shape_of(self, outline: Outline) -> dict[str, Any]:
        """An outline, in the part of the grid that holds it."""
        grid = self.grid
        corners = transform(outline.affine, list(product(*((-1, n) for n in outline.mask.shape))))
        index = (corners - grid.origin_mm) / grid.step_mm
        low = np.floor(index.min(axis=0)).clip(0, grid.size - 1).astype(np.intp)
        high = np.ceil(index.max(axis=0)).clip(0, grid.size - 1).astype(np.intp)
        box = PictureGrid(grid.origin_mm + low * grid.step_mm, grid.step_mm, high - low + 1)
        return box.placed() | {"outline": box.run_lengths(outline)}
