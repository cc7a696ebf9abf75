"""A volume or a mask on another grid."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from ctsieve.core.scan import AIR_HU, Floats, Mask, Scan
from ctsieve.geometry.kernel import render
from ctsieve.workers.threads import map_threads, spans

ALIGNED_WITHIN_MM = 0.01  # the furthest that ignoring a grid's slant may move a voxel
SLICES_AT_ONCE = 32  # bounds the memory of a result that is kept as integers


def resampled(scan: Scan, spacing_mm: float) -> Scan:
    """The whole scan in cubic voxels whose axes run exactly towards S, P and L."""
    coarse = rescaled(scan, spacing_mm)
    affine = np.eye(4)
    affine[:3, :3] = spacing_mm * np.eye(3)[::-1]
    slant_mm = np.abs(coarse.affine[:3, :3] - affine[:3, :3]) @ coarse.hu.shape
    if slant_mm.max() < ALIGNED_WITHIN_MM:
        return coarse
    low, high = coarse.bounds_mm
    affine[:3, 3] = low
    shape = np.ceil((high - low)[::-1] / spacing_mm).astype(int) + 1
    hu = regridded(coarse.hu, coarse.affine, affine, tuple(shape), dtype=np.int16)
    return replace(scan, hu=hu, affine=affine)


def regridded(
    voxels: NDArray[np.int16],
    affine: Floats,
    new_affine: Floats,
    shape: tuple[int, ...],
    *,
    fill: float = AIR_HU,
    samples_per_slice: int = 1,
    dtype: type[np.float32 | np.int16] = np.float32,
) -> NDArray[Any]:
    """A volume on any other grid, interpolated linearly. Both affines lead into the same space.

    Outside the volume is `fill`. A new slice is the mean of `samples_per_slice` planes that are
    spread through its thickness, as a scanner with thicker slices would see it.
    """
    change = (np.linalg.inv(affine) @ new_affine)[:3]
    depths = (np.arange(shape[0] * samples_per_slice) + 0.5) / samples_per_slice - 0.5
    matrices = np.tile(change, (len(depths), 1, 1))
    matrices[:, :, 3] += depths[:, None] * change[:, 0]
    plane = np.moveaxis(np.indices((1, *shape[1:]), np.float32), 0, -1)[0]
    result = np.empty(shape, dtype)
    for first in range(0, shape[0], SLICES_AT_ONCE):
        some = matrices[first * samples_per_slice : (first + SLICES_AT_ONCE) * samples_per_slice]
        values = render(voxels, some, plane, fill=fill)
        if samples_per_slice > 1:
            values = values.reshape(-1, samples_per_slice, *shape[1:]).mean(axis=1)
        result[first : first + SLICES_AT_ONCE] = values if dtype is np.float32 else np.rint(values)
    return result


def regridded_mask(mask: Mask, affine: Floats, grid: Scan) -> Mask:
    """The nearest voxel of a mask at each of `grid`'s. Both must have come through `resampled`.

    Their axes then correspond, so each is picked by itself. Beyond the mask, its edge carries on.
    """
    change = np.linalg.inv(affine) @ grid.affine
    for axis, size in enumerate(grid.hu.shape):
        nearest = np.rint(change[axis, axis] * np.arange(size) + change[axis, 3]).astype(int)
        mask = mask.take(nearest, axis, mode="clip")
    return mask


def rescaled(scan: Scan, spacing_mm: ArrayLike) -> Scan:
    """The scan with other spacings along its own axes, about the same centre.

    A new voxel is the mean of what it covers, which keeps noise and fine vessels from aliasing.
    Along an axis that becomes finer, this is linear interpolation.
    """
    steps = np.asarray(spacing_mm, np.float64) / scan.spacing_mm
    sizes = np.array(scan.hu.shape)
    # The odd fraction keeps the count off a rounding edge, so that a spacing stored with fewer
    # digits gives the same grid.
    counts = np.maximum(1, (sizes / steps + 0.4321).astype(int))
    firsts = ((sizes - 1) - (counts - 1) * steps) / 2
    z, y, x = (_taps(*axis) for axis in zip(sizes, counts, firsts, steps, strict=True))
    voxels = np.asarray(scan.hu).view()
    voxels.flags.writeable = False
    hu = np.empty(counts, np.int16)
    map_threads(lambda s: _filter(voxels, z[0][s], z[1][s], *y, *x, hu[s]), spans(len(hu), 8))
    change = np.diag([*steps, 1.0])
    change[:3, 3] = firsts
    return replace(scan, hu=hu, affine=scan.affine @ change)


def _taps(
    size: int, count: int, first: float, step: float
) -> tuple[NDArray[np.uint32], NDArray[np.float32]]:
    """Which old voxels each new one overlaps along an axis, and by what share."""
    width = max(step, 1.0)
    low = (first + np.arange(count) * step - width / 2)[:, None]
    old = np.floor(low + 0.5) + np.arange(int(np.ceil(width)) + 1)
    overlap = (np.minimum(old + 0.5, low + width) - np.maximum(old - 0.5, low)).clip(0)
    return old.clip(0, size - 1).astype(np.uint32), (overlap / width).astype(np.float32)


@njit(cache=True, nogil=True, fastmath=True)
def _filter(hu: Any, zi: Any, zw: Any, yi: Any, yw: Any, xi: Any, xw: Any, out: Any) -> None:
    row = np.empty(hu.shape[2], np.float32)
    for k in range(len(zi)):
        for j in range(len(yi)):
            for i in range(len(row)):
                row[i] = 0
            for a in range(zi.shape[1]):
                for b in range(yi.shape[1]):
                    weight = zw[k, a] * yw[j, b]
                    if weight > 0:
                        source = hu[zi[k, a], yi[j, b]]
                        for i in range(len(row)):
                            row[i] += weight * np.float32(source[i])
            for i in range(len(xi)):
                total = np.float32(0)
                for c in range(xi.shape[1]):
                    total += xw[i, c] * row[xi[i, c]]
                out[k, j, i] = np.rint(total)
