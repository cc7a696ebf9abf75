"""Cubic B-spline sampling, as in Roth et al.'s lymph-node pipeline."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ctsieve.core.scan import AIR_HU, Floats
from ctsieve.workers.threads import map_threads

MARGIN_VOXELS = 8  # a voxel's pull on a coefficient falls to 0.27 per step: 3e-5 after eight


def render_bspline(
    hu: NDArray[np.int16],
    matrices: Floats,
    offsets: Floats,
    centres: Floats,
    *,
    window_hu: tuple[float, float],
    window_first: bool = False,
) -> NDArray[np.float32]:
    """Like `kernel.render`, through the cubic spline that meets every voxel.

    A whole scan's coefficients would take seconds and twice its memory. So they are found for a
    box around each run of poses that share one of the (P, 3) `centres`.
    """
    points = np.array(offsets.reshape(-1, 3).T, order="C")
    out = np.empty((len(matrices), points.shape[1]), np.float32)
    last = np.array(hu.shape) - 1

    def work(rows: NDArray[np.intp]) -> None:
        index = matrices[rows, :, :3] @ points + matrices[rows, :, 3:]
        first = np.floor(index.min(axis=(0, 2)).clip(0, last)).astype(int) - 2
        stop = np.floor(index.max(axis=(0, 2)).clip(0, last)).astype(int) + 3
        box = _coefficients(hu, first, stop, window_hu if window_first else None)
        _cubic(box, first, last, index, out[rows[0] : rows[-1] + 1])

    if len(matrices):
        starts = np.flatnonzero(np.diff(centres, axis=0).any(axis=1)) + 1
        map_threads(work, np.split(np.arange(len(matrices)), starts))
    out -= window_hu[0]
    out /= window_hu[1] - window_hu[0]
    return out.clip(0, 1, out=out).reshape(len(matrices), *offsets.shape[:-1])


def _coefficients(
    hu: NDArray[np.int16], first: Any, stop: Any, clip_hu: tuple[float, float] | None
) -> NDArray[np.float32]:
    """The spline's coefficients for indices `first` up to `stop`, mirrored past the scan's edge."""
    low, high = np.maximum(first - MARGIN_VOXELS, 0), np.minimum(stop + MARGIN_VOXELS, hu.shape)
    box = hu[low[0] : high[0], low[1] : high[1], low[2] : high[2]].astype(np.float32)
    if clip_hu is not None:
        box.clip(*clip_hu, out=box)
    z, y, x = (
        _prefilter(length)[_mirrored(np.arange(a, b), length)]
        for length, a, b in zip(box.shape, first - low, stop - low, strict=True)
    )
    return y @ np.tensordot(z, box, 1) @ x.T


@lru_cache(maxsize=256)
def _prefilter(length: int) -> NDArray[np.float32]:
    """The matrix that takes a line of voxels to its coefficients."""
    rows, spline = np.arange(length), np.zeros((length, length))
    for step, weight in ((-1, 1 / 6), (0, 4 / 6), (1, 1 / 6)):
        spline[rows, _mirrored(rows + step, length)] += weight
    inverse = np.linalg.inv(spline)
    return np.where(np.abs(inverse) < 1e-12, 0, inverse).astype(np.float32)  # denormals are slow


def _mirrored(indices: NDArray[Any], length: int) -> NDArray[Any]:
    period = max(1, 2 * length - 2)
    return np.minimum(indices % period, -indices % period)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _cubic(box: Any, first: Any, last: Any, index: Any, out: Any) -> None:
    weights, corner = np.empty((3, 4), np.float32), np.empty(3, np.uint32)
    for p in range(index.shape[0]):
        for n in range(index.shape[2]):
            inside = True
            for axis in range(3):
                at = index[p, axis, n]
                inside &= -0.5 <= at < last[axis] + 0.5
                cell = np.floor(at)
                corner[axis], t = cell - 1 - first[axis], at - cell
                s = 1 - t
                weights[axis, 0], weights[axis, 1] = s * s * s / 6, (t / 2 - 1) * t * t + 2 / 3
                weights[axis, 3], weights[axis, 2] = t * t * t / 6, (s / 2 - 1) * s * s + 2 / 3
            total = np.float32(0 if inside else AIR_HU)
            if inside:
                for k in range(4):
                    for j in range(4):
                        line = np.float32(0)
                        for i in range(4):
                            line += box[corner[0] + k, corner[1] + j, corner[2] + i] * weights[2, i]
                        total += line * weights[0, k] * weights[1, j]
            out[p, n] = total
