"""Cubic B-spline sampling, as in Roth et al.'s lymph-node pipeline."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.scan import AIR_HU, Floats
from ctsieve.geometry.compiler import Loops, clipped
from ctsieve.geometry.kernel import ARRAY_RUN, F32
from ctsieve.workers.threads import map_threads

LINEAR_SAMPLES = 8  # that take as long as one cubic sample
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
    sample = _LOOPS.compiled_for(out.size * LINEAR_SAMPLES) or _by_arrays

    def work(rows: NDArray[np.intp]) -> None:
        index = matrices[rows, :, :3] @ points
        index += matrices[rows, :, 3:]
        first = np.floor(index.min(axis=(0, 2)).clip(0, last)).astype(int) - 2
        stop = np.floor(index.max(axis=(0, 2)).clip(0, last)).astype(int) + 3
        box = _coefficients(hu, first, stop, window_hu if window_first else None)
        axes = tuple(zip(first, last, np.array(box.strides) // box.itemsize, strict=True))
        sample(box.ravel(), axes, index, out[rows[0] : rows[-1] + 1])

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
    return np.ascontiguousarray(y @ np.tensordot(z, box, 1) @ x.T)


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


def _weights(at: Any, axis: Any) -> tuple[Any, tuple[Any, Any, Any, Any], Any]:
    """The first of four coefficients along an axis, their weights, and whether `at` is inside."""
    first, last, step = axis
    inside = (at >= -0.5) & (at < last + 0.5)
    at = clipped(at, -0.5, last + 0.5)
    cell = np.floor(at)
    t = F32(at - cell)
    s, sixth, half, most = F32(1) - t, F32(1 / 6), F32(1 / 2), F32(2 / 3)
    inner = (t * half - F32(1)) * t * t + most, (s * half - F32(1)) * s * s + most
    weights = s * s * s * sixth, inner[0], inner[1], t * t * t * sixth
    return (np.intp(cell) - (first + 1)) * step, weights, inside


def _cubic(box: Any, axes: Any, z: Any, y: Any, x: Any) -> Any:
    """The spline of a flattened box of coefficients, at arrays of places or at a single one."""
    k, ws, in_z = _weights(z, axes[0])
    j, vs, in_y = _weights(y, axes[1])
    i, us, in_x = _weights(x, axes[2])
    first, total = k + j + i, ws[0] * F32(0)
    for a in range(4):
        for b in range(4):
            at = first + (a * axes[0][2] + b * axes[1][2])
            line = box[at] * us[0] + box[at + 1] * us[1] + box[at + 2] * us[2] + box[at + 3] * us[3]
            total += line * (ws[a] * vs[b])
    inside = F32(in_z & in_y & in_x)
    return total * inside + (F32(1) - inside) * F32(AIR_HU)


def _by_arrays(box: Any, axes: Any, index: Any, out: Any) -> None:
    at_once = max(1, ARRAY_RUN // out.shape[1])
    for start in range(0, len(out), at_once):
        some = slice(start, start + at_once)
        out[some] = _cubic(box, axes, *np.moveaxis(index[some], 1, 0))


def _by_loops(box: Any, axes: Any, index: Any, out: Any) -> None:
    for p in range(out.shape[0]):
        for n in range(out.shape[1]):
            out[p, n] = _cubic(box, axes, index[p, 0, n], index[p, 1, n], index[p, 2, n])


_LOOPS = Loops(_by_loops, _weights, _cubic)
