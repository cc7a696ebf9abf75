"""The cubic grid around a search region on which a detector works, and derivatives on it."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctsieve.core.scan import Floats, Scan, transform
from ctsieve.geometry.organ import Region
from ctsieve.geometry.resampling import resampled

Mask = NDArray[np.bool_]
Field = NDArray[np.float32]

CONTEXT_MM = 15.0


def grid_around(scan: Scan, region: Region, spacing_mm: float) -> Scan:
    """The region's bounding box with some context, in cubic voxels aligned with LPS."""
    whole = resampled(scan, spacing_mm)
    (box,) = ndimage.find_objects(region.mask.view(np.uint8))
    ends = np.array([(part.start, part.stop - 1) for part in box]).T
    index = whole.to_index(transform(region.affine, ends))
    low = np.maximum(index[0] - CONTEXT_MM / spacing_mm, 0).astype(int)
    high = (index[1] + CONTEXT_MM / spacing_mm).astype(int) + 1
    affine = whole.affine.copy()
    affine[:3, 3] = whole.to_mm(low)
    return replace(whole, hu=whole.hu[tuple(map(slice, low, high))].copy(), affine=affine)


def on_grid(mask: Mask, affine: Floats, grid: Scan) -> Mask:
    """A region's mask at the voxels of `grid`. Both are aligned with LPS, so axes correspond."""
    change = np.linalg.inv(affine) @ grid.affine
    for axis, size in enumerate(grid.hu.shape):
        nearest = np.rint(change[axis, axis] * np.arange(size) + change[axis, 3]).astype(int)
        mask = mask.take(nearest, axis, mode="clip")
    return mask


def widened(region: Region, grid: Scan) -> Mask:
    """The region and its margin at the voxels of `grid`."""
    steps = round(region.margin_mm / np.linalg.norm(region.affine[:3, 0]))
    return on_grid(ndimage.binary_dilation(region.mask, iterations=steps), region.affine, grid)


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
