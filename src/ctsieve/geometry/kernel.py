"""The sampling kernel: one interpolation, straight from the scan."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from ctsieve.core.errors import InputError
from ctsieve.core.scan import AIR_HU, MAX_HU
from ctsieve.workers.threads import map_threads, spans

F32 = np.float32
SAMPLES_PER_THREAD = 200_000  # below this, starting a thread costs more than it saves
FARTHEST = 1e15  # the kernel checks no bounds, so its products must stay finite
RUN = 512  # samples per pass; the scratch arrays then stay in the first-level cache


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
    if not all(np.abs(array).max(initial=0) < FARTHEST for array in (poses, points)):
        raise InputError("a point to sample is not finite, or absurdly far from the scan.")
    voxels = np.ascontiguousarray(hu).view()
    voxels.flags.writeable = False  # one compiled form serves arrays and memory maps
    everything = (-MAX_HU - 1, MAX_HU)
    levels: tuple[float, ...]  # the voxels' range, the origin, the gain and the result's range
    if window_hu is None:
        levels = (*everything, 0, 1, *everything)
    else:
        low, high = window_hu
        levels = (*(window_hu if window_first else everything), low, 1 / (high - low), 0, 1)
    mapping, flat = np.array((*levels, fill), F32), voxels.reshape(-1)
    count = points.shape[1]
    out = np.empty((len(poses), count), F32)

    def work(span: slice) -> None:
        scratch = np.empty(RUN, np.uint64), np.empty(4 * RUN, F32), np.empty(8 * RUN, np.int16)
        _linear(flat, voxels.shape, poses[span], points, mapping, *scratch, out[span])

    map_threads(work, spans(len(poses), max(1, SAMPLES_PER_THREAD // max(1, count))))
    return out.reshape(len(poses), *grid.shape[:-1])


@njit(cache=True, nogil=True, fastmath={"contract", "nnan", "nsz"}, error_model="numpy")
def _linear(
    hu: Any,
    shape: Any,
    poses: Any,
    points: Any,
    mapping: Any,
    corners: Any,
    weights: Any,
    values: Any,
    out: Any,
) -> None:
    """Three passes over each run of samples, so that all but the memory reads are vectorised.

    Indices are unsigned, which spares the test for negative ones.
    """
    nz, ny, nx = F32(shape[0]), F32(shape[1]), F32(shape[2])
    row, plane = np.uint32(shape[2]), np.uint32(shape[1] * shape[2])
    dz, dy, dx = np.uint64(plane * (nz > 1)), np.uint64(row * (ny > 1)), np.uint64(nx > 1)
    zero, half, one, two = F32(0), F32(0.5), F32(1), F32(2)
    low, high, origin, gain = mapping[0], mapping[1], mapping[2], mapping[3]
    floor, ceiling, fill = mapping[4], mapping[5], mapping[6]
    for p in range(len(poses)):
        za, zb, zc, z0 = poses[p, 0, 0], poses[p, 0, 1], poses[p, 0, 2], poses[p, 0, 3]
        ya, yb, yc, y0 = poses[p, 1, 0], poses[p, 1, 1], poses[p, 1, 2], poses[p, 1, 3]
        xa, xb, xc, x0 = poses[p, 2, 0], poses[p, 2, 1], poses[p, 2, 2], poses[p, 2, 3]
        for first in range(0, points.shape[1], RUN):
            count = min(RUN, points.shape[1] - first)
            for n in range(count):
                at = np.uint64(first + n)
                a, b, c = points[0, at], points[1, at], points[2, at]
                z = za * a + zb * b + zc * c + z0
                y = ya * a + yb * b + yc * c + y0
                x = xa * a + xb * b + xc * c + x0
                inside = (min(z, y, x) >= -half) & (max(z - nz, y - ny, x - nx) < -half)
                z = max(zero, min(z, nz - one))
                y = max(zero, min(y, ny - one))
                x = max(zero, min(x, nx - one))
                k = np.int32(max(zero, min(z, nz - two)))
                j = np.int32(max(zero, min(y, ny - two)))
                i = np.int32(max(zero, min(x, nx - two)))
                corners[n] = np.uint32(k) * plane + np.uint32(j) * row + np.uint32(i)
                weights[n], weights[RUN + n] = z - F32(k), y - F32(j)
                weights[2 * RUN + n], weights[3 * RUN + n] = x - F32(i), one if inside else zero
            for n in range(count):
                near = corners[n]
                far = near + dz
                values[n], values[RUN + n] = hu[near], hu[near + dx]
                values[2 * RUN + n], values[3 * RUN + n] = hu[near + dy], hu[near + dy + dx]
                values[4 * RUN + n], values[5 * RUN + n] = hu[far], hu[far + dx]
                values[6 * RUN + n], values[7 * RUN + n] = hu[far + dy], hu[far + dy + dx]
            for n in range(count):
                w, v, u = weights[n], weights[RUN + n], weights[2 * RUN + n]
                a = min(max(F32(values[n]), low), high)
                b = min(max(F32(values[2 * RUN + n]), low), high)
                c = min(max(F32(values[4 * RUN + n]), low), high)
                d = min(max(F32(values[6 * RUN + n]), low), high)
                a += (min(max(F32(values[RUN + n]), low), high) - a) * u
                b += (min(max(F32(values[3 * RUN + n]), low), high) - b) * u
                c += (min(max(F32(values[5 * RUN + n]), low), high) - c) * u
                d += (min(max(F32(values[7 * RUN + n]), low), high) - d) * u
                a += (b - a) * v
                c += (d - c) * v
                a = a + (c - a) * w if weights[3 * RUN + n] else fill
                out[p, np.uint64(first + n)] = min(max((a - origin) * gain, floor), ceiling)
