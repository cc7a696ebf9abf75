"""A scan on a coarser, isotropic grid that is aligned with LPS."""

from __future__ import annotations

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from ctsieve.core.scan import Floats, Scan
from ctsieve.geometry.kernel import render
from ctsieve.workers.threads import map_threads, spans

ALIGNED_WITHIN_MM = 0.01  # the furthest that ignoring a grid's slant may move a voxel


def resampled(scan: Scan, spacing_mm: float) -> Scan:
    """The whole scan in cubic voxels whose axes run exactly towards S, P and L."""
    coarse = rescaled(scan, spacing_mm)
    affine = np.eye(4)
    affine[:3, :3] = spacing_mm * np.eye(3)[::-1]
    slant_mm = np.abs(coarse.affine[:3, :3] - affine[:3, :3]) @ coarse.hu.shape
    if slant_mm.max() < ALIGNED_WITHIN_MM:
        return coarse
    corners = coarse.to_mm(list(product(*((0, size - 1) for size in coarse.hu.shape))))
    affine[:3, 3] = corners.min(axis=0)
    shape = np.ceil(np.ptp(corners, axis=0)[::-1] / spacing_mm).astype(int) + 1
    return replace(scan, hu=regridded(coarse, affine, tuple(shape)), affine=affine)


def regridded(scan: Scan, affine: Floats, shape: tuple[int, ...]) -> NDArray[np.int16]:
    """HU on any other grid, interpolated linearly."""
    matrices = np.tile((np.linalg.inv(scan.affine) @ affine)[:3], (shape[0], 1, 1))
    matrices[:, :, 3] += np.arange(shape[0])[:, None] * matrices[:, :, 0]
    plane = np.moveaxis(np.indices((1, *shape[1:]), np.float64), 0, -1)[0]
    hu = np.empty(shape, np.int16)
    for first in range(0, shape[0], 32):
        hu[first : first + 32] = np.rint(render(scan.hu, matrices[first : first + 32], plane))
    return hu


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
