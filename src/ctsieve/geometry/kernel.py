"""The sampling kernel: one interpolation, straight from the scan."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctsieve.core.errors import InputError
from ctsieve.core.scan import AIR_HU, MAX_HU
from ctsieve.geometry.compiler import Loops, clipped
from ctsieve.workers.threads import map_threads, spans

F32 = np.float32
ZERO, HALF, ONE, TWO = F32(0), F32(0.5), F32(1), F32(2)
SAMPLES_PER_THREAD = 200_000  # below this, starting a thread costs more than it saves
FARTHEST = 1e15  # the kernel checks no bounds, so its products must stay finite
# Samples per pass. The loops' scratch stays in the first-level cache, and NumPy needs few calls.
RUN, ARRAY_RUN = 512, 56_000


def render(
    hu: NDArray[np.int16],
    matrices: ArrayLike,
    offsets: ArrayLike,
    *,
    window_hu: tuple[float, float] | None = None,
    window_first: bool = False,
    fill: float = AIR_HU,
) -> NDArray[np.float32]:
    """HU at array index `matrix @ (offset, 1)`, for (P, 3, 4) matrices and (..., 3) offsets.

    The result is (P, ...). Interpolation is linear, and outside the scan is `fill`. `window_hu` is
    mapped to 0..1; `window_first` clips the voxels to it before they are interpolated.
    """
    poses = np.array(matrices, F32, order="C")
    grid = np.asarray(offsets)
    points = np.array(grid.reshape(-1, 3).T, F32, order="C")
    _check_finite(poses, points)
    flat = np.ascontiguousarray(hu).reshape(-1).view()
    flat.flags.writeable = False  # one compiled form serves arrays and memory maps
    everything = (-MAX_HU - 1, MAX_HU)
    levels: tuple[float, ...]  # the voxels' range, the origin, the gain and the result's range
    if window_hu is None:
        levels = (*everything, 0, 1, *everything)
    else:
        low, high = window_hu
        levels = (*(window_hu if window_first else everything), low, 1 / (high - low), 0, 1)
    mapping, sizes = tuple(np.array((*levels, fill), F32)), tuple(np.array(hu.shape, F32))
    strides = np.array((hu.shape[1] * hu.shape[2], hu.shape[2], 1)) * (np.array(hu.shape) > 1)
    steps = tuple(strides.astype(np.int32 if hu.size < 2**31 else np.int64))
    count = points.shape[1]
    out = np.empty((len(poses), count), F32)
    if loops := _LOOPS.compiled_for(out.size):
        map_threads(
            lambda span: loops(flat, sizes, steps, poses[span], points, mapping, out[span]),
            spans(len(poses), max(1, SAMPLES_PER_THREAD // max(1, count))),
        )
    else:  # on threads, NumPy's short calls would only wait for one another
        _by_arrays(flat, sizes, steps, poses, points, mapping, out)
    return out.reshape(len(poses), *grid.shape[:-1])


def render_upright(
    hu: NDArray[np.int16], places: Sequence[ArrayLike], *, fill: float = AIR_HU
) -> NDArray[np.float32]:
    """Like `render`, at every combination of three lists of array indices, one for each axis.

    Each axis is interpolated in its turn, which is far less work.
    """
    lines = [np.asarray(line, F32) for line in places]
    _check_finite(*lines)
    if not all(map(len, lines)):
        return np.empty(list(map(len, lines)), F32)
    axes = [_cell(line, F32(size), 1) for line, size in zip(lines, hu.shape, strict=True)]
    values: Any = hu[tuple(slice(cells.min(), cells.max() + 2) for cells, _, _ in axes)]
    for axis in sorted(range(3), key=lambda axis: len(lines[axis]) / values.shape[axis]):
        cells, weights, _ = axes[axis]
        near = cells - cells.min()
        ends = (near, np.minimum(near + 1, values.shape[axis] - 1))
        a, b = (_taken(values, end, axis).astype(F32, "C", copy=False) for end in ends)
        values = _between(a, b, weights.reshape(-1, *[1] * (2 - axis)))
    for axis, (_, _, inside) in enumerate(axes):
        np.moveaxis(values, axis, 0)[~inside] = fill
    return values


def _taken(values: NDArray[Any], indices: NDArray[np.int32], axis: int) -> NDArray[Any]:
    """`take` is the quicker, but it would first copy all of an array that is not contiguous."""
    if values.flags.c_contiguous:
        return values.take(indices, axis, mode="wrap")
    return values[(slice(None),) * axis + (indices,)]


def _check_finite(*arrays: NDArray[np.float32]) -> None:
    if not all(np.abs(array).max(initial=0) < FARTHEST for array in arrays):
        raise InputError("a point to sample is not finite, or absurdly far from the scan.")


# The formulas. They take arrays or single numbers, and may overwrite an array.


def _place(row: Any, a: Any, b: Any, c: Any) -> Any:
    at = row[0] * a
    at += row[1] * b
    at += row[2] * c
    at += row[3]
    return at


def _cell(at: Any, size: Any, step: Any) -> tuple[Any, Any, Any]:
    """Along one axis: the voxel below, the weight of the next, and whether `at` is in the scan."""
    inside = (at >= -HALF) & (at < size - HALF)
    at = clipped(at, ZERO, size - ONE)
    below = np.floor(clipped(at, ZERO, max(ZERO, size - TWO)))
    at -= below
    return np.int32(below) * step, at, inside


def _between(a: Any, b: Any, weight: Any) -> Any:
    b -= a
    b *= weight
    b += a
    return b


def _blended(corners: Any, w: Any, v: Any, u: Any) -> Any:
    a, b, c, d, e, f, g, h = corners
    near = _between(_between(a, b, u), _between(c, d, u), v)
    return _between(near, _between(_between(e, f, u), _between(g, h, u), v), w)


def _mapped(value: Any, mapping: Any) -> Any:
    value -= mapping[2]
    value *= mapping[3]
    return clipped(value, mapping[4], mapping[5])


# The two ways to run them.


def _by_arrays(
    hu: Any, sizes: Any, steps: Any, poses: Any, points: Any, mapping: Any, out: Any
) -> None:
    low, high, fill = mapping[0], mapping[1], mapping[6]
    shifted = [hu[sum(corner) :] for corner in product(*((0, step) for step in steps))]
    at_once = max(1, ARRAY_RUN // max(1, points.shape[1]))
    for p, n in product(range(0, len(poses), at_once), range(0, points.shape[1], ARRAY_RUN)):
        rows = np.moveaxis(poses[p : p + at_once], 0, -1)[..., None]
        (k, w, in_z), (j, v, in_y), (i, u, in_x) = (
            _cell(_place(row, *points[:, n : n + ARRAY_RUN]), size, step)
            for row, size, step in zip(rows, sizes, steps, strict=True)
        )
        first = (k + j + i).astype(np.intp)
        corners = [voxels.take(first, mode="wrap").astype(F32) for voxels in shifted]
        if high - low <= 2 * MAX_HU:
            corners = [clipped(corner, low, high) for corner in corners]
        values = _blended(corners, w, v, u)
        values[~(in_z & in_y & in_x)] = fill
        out[p : p + at_once, n : n + ARRAY_RUN] = _mapped(values, mapping)


def _by_loops(
    hu: Any, sizes: Any, steps: Any, poses: Any, points: Any, mapping: Any, out: Any
) -> None:
    """Three passes over each run of samples, so that all but the memory reads are vectorised.

    Indices are unsigned, which spares the test for negative ones.
    """
    firsts, weights = np.empty(RUN, np.uint64), np.empty(4 * RUN, F32)
    values = np.empty(8 * RUN, np.int16)
    dz, dy, dx = np.uint64(steps[0]), np.uint64(steps[1]), np.uint64(steps[2])
    low, high, fill = mapping[0], mapping[1], mapping[6]
    for p in range(len(poses)):
        zs = poses[p, 0, 0], poses[p, 0, 1], poses[p, 0, 2], poses[p, 0, 3]
        ys = poses[p, 1, 0], poses[p, 1, 1], poses[p, 1, 2], poses[p, 1, 3]
        xs = poses[p, 2, 0], poses[p, 2, 1], poses[p, 2, 2], poses[p, 2, 3]
        for start in range(0, points.shape[1], RUN):
            count = min(RUN, points.shape[1] - start)
            for n in range(count):
                at = np.uint64(start + n)
                a, b, c = points[0, at], points[1, at], points[2, at]
                k, weights[n], in_z = _cell(_place(zs, a, b, c), sizes[0], steps[0])
                j, weights[RUN + n], in_y = _cell(_place(ys, a, b, c), sizes[1], steps[1])
                i, weights[2 * RUN + n], in_x = _cell(_place(xs, a, b, c), sizes[2], steps[2])
                firsts[n], weights[3 * RUN + n] = k + j + i, ONE if in_z & in_y & in_x else ZERO
            for n in range(count):
                near = firsts[n]
                far = near + dz
                values[n], values[RUN + n] = hu[near], hu[near + dx]
                values[2 * RUN + n], values[3 * RUN + n] = hu[near + dy], hu[near + dy + dx]
                values[4 * RUN + n], values[5 * RUN + n] = hu[far], hu[far + dx]
                values[6 * RUN + n], values[7 * RUN + n] = hu[far + dy], hu[far + dy + dx]
            for n in range(count):
                corners = (
                    clipped(F32(values[n]), low, high),
                    clipped(F32(values[RUN + n]), low, high),
                    clipped(F32(values[2 * RUN + n]), low, high),
                    clipped(F32(values[3 * RUN + n]), low, high),
                    clipped(F32(values[4 * RUN + n]), low, high),
                    clipped(F32(values[5 * RUN + n]), low, high),
                    clipped(F32(values[6 * RUN + n]), low, high),
                    clipped(F32(values[7 * RUN + n]), low, high),
                )
                value = _blended(corners, weights[n], weights[RUN + n], weights[2 * RUN + n])
                value = value if weights[3 * RUN + n] else fill
                out[p, np.uint64(start + n)] = _mapped(value, mapping)


_LOOPS = Loops(_by_loops, _place, _cell, _between, _blended, _mapped)
