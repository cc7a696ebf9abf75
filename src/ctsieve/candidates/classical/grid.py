"""The cubic grid around a search region on which a detector works, and what it reads off it."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations, product

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctsieve.anatomy.region import Region
from ctsieve.core.scan import Floats, Mask, Scan, transform
from ctsieve.geometry.masks import bounding_box
from ctsieve.geometry.resampling import regridded_mask, resampled

Field = NDArray[np.float32]

CONTEXT_MM = 15.0

_NEIGHBOURS = np.array([step for step in product((-1, 0, 1), repeat=3) if any(step)], np.float64)
DIRECTIONS = _NEIGHBOURS / np.linalg.norm(_NEIGHBOURS, axis=1, keepdims=True)


def grid_around(scan: Scan, region: Region, spacing_mm: float) -> Scan:
    """The region's bounding box with some context, in cubic voxels aligned with LPS."""
    whole = resampled(scan, spacing_mm)
    ends = np.array([(part.start, part.stop - 1) for part in bounding_box(region.mask)]).T
    index = whole.to_index(transform(region.affine, ends))
    low = np.maximum(index[0] - CONTEXT_MM / spacing_mm, 0).astype(int)
    high = (index[1] + CONTEXT_MM / spacing_mm).astype(int) + 1
    affine = whole.affine.copy()
    affine[:3, 3] = whole.to_mm(low)
    return replace(whole, hu=whole.hu[tuple(map(slice, low, high))].copy(), affine=affine)


def widened(region: Region, grid: Scan) -> Mask:
    """The region and its margin at the voxels of `grid`."""
    steps = round(region.margin_mm / np.linalg.norm(region.affine[:3, 0]))
    return regridded_mask(
        ndimage.binary_dilation(region.mask, iterations=steps), region.affine, grid
    )


def smoothed(hu: NDArray[np.int16], sigma_voxels: float) -> Field:
    return ndimage.gaussian_filter(hu, sigma_voxels, output=np.float32, mode="nearest", truncate=3)


def interior(mask: Mask) -> NDArray[np.intp]:
    """The flat indices of the voxels of `mask` that have a neighbour on every side."""
    inner = np.zeros_like(mask)
    inner[1:-1, 1:-1, 1:-1] = mask[1:-1, 1:-1, 1:-1]
    return np.flatnonzero(inner)


def gradients(field: Field, at: NDArray[np.intp]) -> Field:
    """(3, N) first derivatives per voxel, at `interior` indices."""
    flat = field.ravel()
    return np.stack([(flat[at + step] - flat[at - step]) / 2 for step in _steps(field)])


def hessians(field: Field, at: NDArray[np.intp]) -> Field:
    """(3, 3, N) second derivatives per voxel, at `interior` indices."""
    flat, steps = field.ravel(), _steps(field)
    out = np.empty((3, 3, len(at)), np.float32)
    for axis, step in enumerate(steps):
        out[axis, axis] = flat[at + step] + flat[at - step] - 2 * flat[at]
    for (i, a), (j, b) in combinations(enumerate(steps), 2):
        mixed = flat[at + (a + b)] + flat[at - (a + b)] - flat[at + (a - b)] - flat[at - (a - b)]
        out[i, j] = out[j, i] = mixed / 4
    return out


def _steps(field: Field) -> tuple[int, int, int]:
    return field.shape[1] * field.shape[2], field.shape[2], 1


def points_mm(grid: Scan, at: NDArray[np.intp]) -> Floats:
    """The LPS centres of voxels given by flat index."""
    return grid.to_mm(np.stack(np.unravel_index(at, grid.hu.shape), axis=1))


def shell_hu(grid: Scan, centres_mm: Floats, radii_mm: Floats) -> Floats:
    """(N, 26) HU on a sphere around each centre. Beyond the scan, its edge carries on."""
    points = centres_mm[:, None] + radii_mm[:, None, None] * DIRECTIONS
    index = np.moveaxis(grid.to_index(points), -1, 0)
    return ndimage.map_coordinates(grid.hu, index, np.float64, order=1, mode="nearest")
