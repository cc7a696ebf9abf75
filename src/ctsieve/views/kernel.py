"""The sampling kernel: one interpolation, straight from the scan."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from ctsieve.scan import AIR_HU
from ctsieve.threads import map_threads, spans

SAMPLES_PER_THREAD = 200_000  # below this, starting a thread costs more than it saves


def render(hu: NDArray[np.int16], matrices: ArrayLike, offsets: ArrayLike) -> NDArray[np.float32]:
    """HU at array index `matrix @ (offset, 1)`, for (P, 3, 4) matrices and (..., 3) offsets.

    The result is (P, ...). Interpolation is linear, and outside the scan is air.
    """
    poses = np.ascontiguousarray(matrices, np.float64)
    grid = np.asarray(offsets, np.float64)
    points = np.ascontiguousarray(grid.reshape(-1, 3))
    voxels = np.asarray(hu).view()
    voxels.flags.writeable = False  # one compiled form serves arrays and memory maps
    out = np.empty((len(poses), len(points)), np.float32)
    smallest = max(1, SAMPLES_PER_THREAD // max(1, len(points)))
    map_threads(lambda s: _linear(voxels, poses[s], points, out[s]), spans(len(poses), smallest))
    return out.reshape(len(poses), *grid.shape[:-1])


@njit(cache=True, nogil=True, fastmath=True)
def _linear(hu: Any, poses: Any, points: Any, out: Any) -> None:
    nz, ny, nx = hu.shape
    for p in range(len(poses)):
        m = poses[p]
        for n in range(len(points)):
            a, b, c = points[n, 0], points[n, 1], points[n, 2]
            z = m[0, 0] * a + m[0, 1] * b + m[0, 2] * c + m[0, 3]
            y = m[1, 0] * a + m[1, 1] * b + m[1, 2] * c + m[1, 3]
            x = m[2, 0] * a + m[2, 1] * b + m[2, 2] * c + m[2, 3]
            if not (-0.5 <= z < nz - 0.5 and -0.5 <= y < ny - 0.5 and -0.5 <= x < nx - 0.5):
                out[p, n] = AIR_HU
                continue
            z, y, x = max(z, 0.0), max(y, 0.0), max(x, 0.0)
            k, j, i = int(z), int(y), int(x)
            k1, j1, i1 = min(k + 1, nz - 1), min(j + 1, ny - 1), min(i + 1, nx - 1)
            w, v, u = z - k, y - j, x - i
            low = (hu[k, j, i] * (1 - u) + hu[k, j, i1] * u) * (1 - v) + (
                hu[k, j1, i] * (1 - u) + hu[k, j1, i1] * u
            ) * v
            high = (hu[k1, j, i] * (1 - u) + hu[k1, j, i1] * u) * (1 - v) + (
                hu[k1, j1, i] * (1 - u) + hu[k1, j1, i1] * u
            ) * v
            out[p, n] = low + (high - low) * w
