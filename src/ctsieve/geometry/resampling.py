"""A volume or a mask on another grid."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctsieve.core.scan import AIR_HU, Floats, Mask, Scan
from ctsieve.geometry.kernel import render, render_upright
from ctsieve.workers.threads import map_threads

ALIGNED_WITHIN_MM = 0.01  # the furthest that ignoring a grid's slant may move a voxel
UPRIGHT_WITHIN_VOXELS = 1e-8  # for each step; the kernel's own rounding is larger
SLICES_AT_ONCE = 32  # bounds the memory of a result that is kept as integers
BANDS = (16, 8, 32)  # new voxels in one product, by axis; a wider band multiplies more zeros

Band = tuple[slice, slice, NDArray[np.float32]]  # new voxels, old voxels, and (new, old) weights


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
    planes = _planes(voxels, change, shape[1:], fill)
    result = np.empty(shape, dtype)
    for first in range(0, shape[0], SLICES_AT_ONCE):
        some = depths[first * samples_per_slice : (first + SLICES_AT_ONCE) * samples_per_slice]
        values = planes(some)
        if samples_per_slice > 1:
            values = values.reshape(-1, samples_per_slice, *shape[1:]).mean(axis=1)
        result[first : first + SLICES_AT_ONCE] = values if dtype is np.float32 else np.rint(values)
    return result


def _planes(
    voxels: NDArray[np.int16], change: Floats, shape: tuple[int, ...], fill: float
) -> Callable[[Floats], NDArray[np.float32]]:
    """What samples whole planes of the new grid, given their places along its first axis."""
    steps = np.diag(change)
    if np.abs(change[:, :3] - np.diag(steps)).max() < UPRIGHT_WITHIN_VOXELS:
        rows, columns = (np.arange(shape[n - 1]) * steps[n] + change[n, 3] for n in (1, 2))
        return lambda depths: render_upright(
            voxels, (depths * steps[0] + change[0, 3], rows, columns), fill=fill
        )
    plane = np.moveaxis(np.indices((1, *shape), np.float32), 0, -1)[0]

    def slanted(depths: Floats) -> NDArray[np.float32]:
        matrices = np.tile(change, (len(depths), 1, 1))
        matrices[:, :, 3] += depths[:, None] * change[:, 0]
        return render(voxels, matrices, plane, fill=fill)

    return slanted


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
    z, y, x = map(_bands, sizes, counts, firsts, steps, BANDS)
    hu = np.empty(counts, np.int16)
    map_threads(lambda band: _filter(scan.hu[band[1]], band[2], y, x, hu[band[0]]), z)
    change = np.diag([*steps, 1.0])
    change[:3, 3] = firsts
    return replace(scan, hu=hu, affine=scan.affine @ change)


def _bands(size: int, count: int, first: float, step: float, band: int) -> list[Band]:
    """Which old voxels the new ones overlap along an axis, and by what share."""
    width = max(step, 1.0)
    low = (first + np.arange(count) * step - width / 2)[:, None]
    old = np.floor(low + 0.5) + np.arange(int(np.ceil(width)) + 1)
    shares = (np.minimum(old + 0.5, low + width) - np.maximum(old - 0.5, low)).clip(0) / width
    old = old.clip(0, size - 1).astype(int)
    bands = []
    for start in range(0, count, band):
        new = slice(start, start + band)
        used = old[new] - old[start, 0]
        weights = np.zeros((len(used), used.max() + 1), np.float32)
        np.add.at(weights, (np.arange(len(used))[:, None], used), shares[new])
        bands.append((new, slice(old[start, 0], old[new].max() + 1), weights))
    return bands


def _filter(
    hu: NDArray[np.int16], z: NDArray[np.float32], y: list[Band], x: list[Band], out: Any
) -> None:
    """Fill one band of slices, by a matrix product along each axis in turn.

    Each product is kept small, so that the BLAS library does not start threads beside ours.
    """
    across = [(new, old, np.ascontiguousarray(weights.T)) for new, old, weights in x]
    for rows, old_rows, down in y:
        block = down @ hu[:, old_rows].astype(np.float32)
        block = (z @ block.swapaxes(0, 1)).reshape(-1, hu.shape[2])
        result = np.empty((len(block), out.shape[2]), np.float32)
        for new, old, weights in across:
            np.matmul(block[:, old], weights, out=result[:, new])
        np.rint(
            result.reshape(len(down), len(out), -1),
            out=out[:, rows].swapaxes(0, 1),
            casting="unsafe",
        )
