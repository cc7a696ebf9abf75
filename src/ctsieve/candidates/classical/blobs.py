"""Bright blobs at several scales, from the Hessian's eigenvalues: lymph nodes and sclerosis.

The two detectors stand in for Roth et al.'s voxel forest and their committee of SVMs.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctsieve.candidates.classical.grid import (
    Field,
    grid_around,
    hessians,
    interior,
    shell_hu,
    smoothed,
    widened,
)
from ctsieve.candidates.merge import thinned
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Floats, Scan
from ctsieve.geometry.organ import Region
from ctsieve.geometry.resampling import rescaled
from ctsieve.workers.threads import map_threads

SIGMA_VOXELS = 1.5
DIAMETER_SIGMAS = 2 * 3**0.5  # of the ball that a Gaussian of this width answers most
BALL_RESPONSE = 0.25  # of such a ball, per HU of contrast; 0.31 in theory, less on so coarse a grid

MOST_NODES = 300
NODE_WINDOW_HU = (-100, 100)  # gas and lung become fat, and vessels no brighter than a node
NODE_HU = (-10, 160)
NODE_DIAMETERS_MM = (9.0, 11.5, 14.5, 18.5, 23.5, 30.0)
NODE_CONTRAST_HU = 15.0

MOST_SCLEROSES = 200
BONE_WINDOW_HU = (100, 900)
SCLEROSIS_ABOVE_HU = 220
MARROW_ABOVE_HU = 90
SCLEROSIS_DIAMETERS_MM = (6.0, 8.0, 11.0, 15.0, 20.0)
SCLEROSIS_CONTRAST_HU = 50.0


def nodes(scan: Scan, region: Region) -> Marks:
    """Lymph nodes as blobs of soft tissue in fat."""
    grid = grid_around(scan, region, 1.5)
    found = blobs(grid, region, NODE_WINDOW_HU, NODE_DIAMETERS_MM, NODE_CONTRAST_HU)
    core_hu = _core_hu(grid, found)
    return thinned(found.take((core_hu > NODE_HU[0]) & (core_hu < NODE_HU[1])), limit=MOST_NODES)


def scleroses(scan: Scan, region: Region) -> Marks:
    """Sclerotic lesions as dense spots in the spine."""
    grid = grid_around(scan, region, 1.0)
    found = blobs(grid, region, BONE_WINDOW_HU, SCLEROSIS_DIAMETERS_MM, SCLEROSIS_CONTRAST_HU)
    # Pedicles, processes and spurs are dense blobs too, but they stand in soft tissue.
    in_bone = (shell_hu(grid, found.centres_mm, 0.7 * found.diameters_mm) > MARROW_ABOVE_HU).mean(1)
    scored = replace(found, probabilities=found.probabilities * in_bone**2)
    return thinned(scored.take(_core_hu(grid, found) > SCLEROSIS_ABOVE_HU), limit=MOST_SCLEROSES)


def _core_hu(grid: Scan, found: Marks) -> Floats:
    return np.median(shell_hu(grid, found.centres_mm, found.diameters_mm / 5), axis=1)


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
