"""Find where small blocks of one volume lie in another, so that neighbours agree.

Each block's correlation is computed for every shift, and the shifts are then drawn towards those
of their neighbours, ever more firmly. That is the coupled convex scheme of Heinrich et al.,
"Non-parametric discrete registration with convex optimisation", WBIR 2014.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft, ndimage, sparse
from scipy.spatial import KDTree

from ctsieve.core.scan import Floats
from ctsieve.workers.threads import map_threads

NEIGHBOURS = 14
COUPLINGS = (0.002, 0.005, 0.012, 0.03)  # correlation given up per squared voxel of disagreement
FAINT = 0.02  # a block's mean square counts as at least this, so that an empty one matches nothing
BLOCKS_AT_ONCE = 32


def products(volume: NDArray[Any], pattern: NDArray[Any], *, overhang: bool = False) -> Any:
    """Their product's sum at each place of `pattern` in `volume`, or also across its edges.

    That is `scipy.signal.correlate`, whose import would take longer than a registration.
    """
    reach = np.subtract(pattern.shape, 1)
    ends = volume.shape + reach * overhang
    shape = [fft.next_fast_len(int(size), real=True) for size in ends]
    sums = fft.irfftn(fft.rfftn(volume, shape) * fft.rfftn(np.flip(pattern), shape), shape)
    return sums[tuple(map(slice, reach * (not overhang), ends))]


def correlations(
    fixed: NDArray[Any], moving: NDArray[Any], centres: NDArray[Any], half: int, reach: int
) -> NDArray[np.float32]:
    """For (N, 3) block centres, the correlation at each shift of up to `reach` voxels.

    Both volumes lie on one grid and have a local mean of zero. A block reaches `half` voxels from
    its centre, which must be `half + reach` from every edge. The result is (N, S, S, S).
    """
    side, span = 2 * half + 1, 2 * reach + 1
    shape, axes = (fft.next_fast_len(side + span - 1, real=True),) * 3, (1, 2, 3)
    power = np.maximum(ndimage.uniform_filter(moving**2, side), FAINT)
    result = np.empty((len(centres), span, span, span), np.float32)

    def fill(first: int) -> None:
        some = centres[first : first + BLOCKS_AT_ONCE]
        blocks = _cubes(fixed, some, half)
        spectra = fft.rfftn(_cubes(moving, some, half + reach), shape, axes)
        spectra *= fft.rfftn(blocks, shape, axes).conj()
        means = fft.irfftn(spectra, shape, axes)[:, :span, :span, :span] / side**3
        own = np.maximum((blocks**2).mean(axis=axes, keepdims=True), FAINT)
        result[first : first + len(some)] = means / np.sqrt(own * _cubes(power, some, reach))

    map_threads(fill, range(0, len(centres), BLOCKS_AT_ONCE))
    return result


def agreed_shifts(scores: NDArray[np.float32], centres: NDArray[Any]) -> tuple[Floats, Floats]:
    """Each block's (N, 3) shift in fractional voxels, and its correlation there."""
    count, span = scores.shape[:2]
    flat, rows = scores.reshape(count, -1), np.arange(count)
    shifts = (np.indices((span,) * 3).reshape(3, -1).T - span // 2).astype(np.float32)
    near = _neighbourhoods(centres)
    best = (near @ flat).argmax(axis=1)
    for coupling in COUPLINGS:
        trust = np.maximum(flat[rows, best], 0.01)[:, None] ** 2
        expected = (near @ (trust * shifts[best])) / (near @ trust)
        pull = 2 * expected @ shifts.T - (shifts**2).sum(axis=1)
        best = (flat + coupling * pull).argmax(axis=1)
    peak, found = flat[rows, best], shifts[best].astype(np.float64)
    for axis, stride in enumerate((span**2, span, 1)):  # the top of a parabola through three
        inside = np.abs(shifts[best, axis]) < span // 2
        below, above = flat[rows, best - stride * inside], flat[rows, best + stride * inside]
        bend = np.maximum(2 * peak - below - above, 1e-3)
        found[:, axis] += np.clip((above - below) / (2 * bend), -0.5, 0.5)
    return found, peak.astype(np.float64)


def _cubes(volume: NDArray[Any], centres: NDArray[Any], half: int) -> NDArray[Any]:
    return sliding_window_view(volume, (2 * half + 1,) * 3)[tuple((centres - half).T)]


def _neighbourhoods(centres: NDArray[Any]) -> Any:
    """A sparse (N, N) table with ones for each block's nearest, itself included."""
    count = min(NEIGHBOURS, len(centres))
    nearest = KDTree(centres).query(centres, count)[1].ravel()
    starts = np.arange(len(centres) + 1) * count
    return sparse.csr_array((np.ones(len(nearest), np.float32), nearest, starts))
