"""Bright blobs at several scales, from the Hessian's eigenvalues: lymph nodes and sclerosis."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctsieve.candidates.classical.grid import Field, hessians, interior, smoothed, widened
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Floats, Scan
from ctsieve.geometry.organ import Region
from ctsieve.geometry.resampling import rescaled
from ctsieve.workers.threads import map_threads

SIGMA_VOXELS = 1.5
DIAMETER_SIGMAS = 2 * 3**0.5  # of the ball that a Gaussian of this width answers most
BALL_RESPONSE = 0.25  # of such a ball, per HU of contrast; 0.31 in theory, less on so coarse a grid


def blobs(
    grid: Scan,
    region: Region,
    window_hu: tuple[int, int],
    diameters_mm: Sequence[float],
    least_contrast_hu: float,
) -> Marks:
    """The local maxima of blobness at each scale, unmerged.

    Blobness is the smallest eigenvalue squared over the largest, where all three are negative. It
    is scaled to a ball's contrast, and `probability` is its share of the window.
    """
    windowed = replace(grid, hu=grid.hu.clip(*window_hu))

    def at_scale(diameter_mm: float) -> Marks:
        level = rescaled(windowed, diameter_mm / DIAMETER_SIGMAS / SIGMA_VOXELS)
        field = smoothed(level.hu, SIGMA_VOXELS)
        gain = SIGMA_VOXELS**2 / BALL_RESPONSE
        # Blobness is at most the mean eigenvalue, so this spares most voxels the decomposition.
        bright = ndimage.laplace(field, mode="nearest") * (-gain / 3) > least_contrast_hu
        at = interior(bright & widened(region, level))
        second = -gain * hessians(field, at)
        peaked = (second[0, 0] > 0) & (second[0, 0] * second[1, 1] > second[0, 1] ** 2)
        least, _, most = np.linalg.eigvalsh(second[:, :, peaked].T).T
        blobness = np.zeros(field.shape, np.float32)
        blobness.flat[at[peaked]] = np.maximum(least, 0) ** 2 / most
        peaks = (blobness > least_contrast_hu) & (blobness == ndimage.maximum_filter(blobness, 3))
        contrasts = blobness[peaks].astype(np.float64)
        return Marks.of(
            grid.id,
            level.to_mm(_centres(blobness, np.argwhere(peaks))),
            diameters_mm=diameter_mm,
            probabilities=np.minimum(contrasts / (window_hu[1] - window_hu[0]), 1),
        )

    return Marks.concatenate(map_threads(at_scale, diameters_mm))


def _centres(blobness: Field, peaks: NDArray[np.intp]) -> Floats:
    """The centre of mass around each of (N, 3) peaks, since a coarse level's voxels are wide."""
    around = peaks[:, None] + np.argwhere(np.ones((3, 3, 3))) - 1
    weights = blobness[tuple(np.moveaxis(around, -1, 0))][..., None].astype(np.float64)
    return (weights * around).sum(axis=1) / weights.sum(axis=1)
