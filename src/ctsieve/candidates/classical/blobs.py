"""Bright blobs at several scales, from the Hessian's eigenvalues: lymph nodes and sclerosis.

The two detectors stand in for Roth et al.'s voxel forest and their committee of SVMs.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctsieve.anatomy.region import Region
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
from ctsieve.geometry.resampling import rescaled
from ctsieve.workers.threads import map_threads

SIGMA_VOXELS = 1.5
DIAMETER_SIGMAS = 2 * 3**0.5  # of the ball that a Gaussian of this width answers most
BALL_RESPONSE = 0.25  # of such a ball, per HU of contrast; 0.31 in theory, less on so coarse a grid

MOST_NODES = 300
# How like a node each density is. Enhanced vessels and bone bound a node just as fat does.
NODE_LIKENESS = ((-70, 50, 120, 190), (0, 130, 130, 0))
NODE_HU = (-10, 160)
NODE_DIAMETERS_MM = (9.0, 11.5, 14.5, 18.5, 23.5, 30.0)
NODE_CONTRAST = 5.0
NODE_EDGES = (0.45, 0.6, 0.75, 0.9)  # diameters from the centre, where an edge is looked for
NODE_NOISE_HU = 15.0
GAS_BELOW_HU = -400

MOST_SCLEROSES = 200
BONE_WINDOW_HU = (100, 900)
SCLEROSIS_ABOVE_HU = 220
MARROW_ABOVE_HU = 90
MARROW_NOISE_HU = 30.0
SCLEROSIS_DIAMETERS_MM = (6.0, 8.0, 11.0, 15.0, 20.0)
SCLEROSIS_CONTRAST_HU = 25.0


def nodes(scan: Scan, region: Region) -> Marks:
    """Lymph nodes as blobs of soft tissue between fat and enhanced vessels."""
    grid = grid_around(scan, region, 1.5)
    densities_hu, levels = NODE_LIKENESS
    top, low, high = max(levels), densities_hu[0], densities_hu[-1]
    table = np.interp(np.arange(low, high + 1), *NODE_LIKENESS).round().astype(np.int16)
    likeness = replace(grid, hu=table[grid.hu.clip(low, high) - low])
    found = blobs(likeness, region, (0, top), NODE_DIAMETERS_MM, NODE_CONTRAST)
    core_hu = _core_hu(grid, found)
    rim_hu = np.stack(
        [shell_hu(grid, found.centres_mm, n * found.diameters_mm) for n in NODE_EDGES]
    )
    filled = np.interp(core_hu, *NODE_LIKENESS).mean(axis=1) / top
    # A thin plane of fat is edge enough, so each ray counts by its least node-like point.
    edges = (filled[:, None] - np.interp(rim_hu, *NODE_LIKENESS).min(axis=0) / top).clip(0)
    out_of_gas = (rim_hu.min(axis=0) > GAS_BELOW_HU).mean(axis=1)  # unlike a lung's vessel
    even = NODE_NOISE_HU / (NODE_NOISE_HU + core_hu.std(axis=1))  # unlike a loop of bowel
    size = found.diameters_mm / NODE_DIAMETERS_MM[-1]
    scores = found.probabilities * filled**2 * edges.mean(axis=1) * out_of_gas * even * size
    middle_hu = np.median(core_hu, axis=1)
    kept = (middle_hu > NODE_HU[0]) & (middle_hu < NODE_HU[1]) & (scores > 0)
    return thinned(replace(found, probabilities=np.cbrt(scores)).take(kept), limit=MOST_NODES)


def scleroses(scan: Scan, region: Region) -> Marks:
    """Sclerotic lesions as dense spots in the spine."""
    grid = grid_around(scan, region, 1.0)
    found = blobs(grid, region, BONE_WINDOW_HU, SCLEROSIS_DIAMETERS_MM, SCLEROSIS_CONTRAST_HU)
    # Pedicles, facets and spurs are dense blobs too, but even marrow does not surround them.
    around_hu = shell_hu(grid, found.centres_mm, 0.7 * found.diameters_mm)
    in_bone = (around_hu > MARROW_ABOVE_HU).mean(axis=1)
    even = MARROW_NOISE_HU / (MARROW_NOISE_HU + around_hu.std(axis=1))
    size = found.diameters_mm / SCLEROSIS_DIAMETERS_MM[-1]  # a mottled lesion outranks its spots
    scored = replace(found, probabilities=np.sqrt(found.probabilities * in_bone**2 * even * size))
    dense = np.median(_core_hu(grid, found), axis=1) > SCLEROSIS_ABOVE_HU
    return thinned(scored.take(dense), limit=MOST_SCLEROSES)


def _core_hu(grid: Scan, found: Marks) -> Floats:
    return shell_hu(grid, found.centres_mm, found.diameters_mm / 5)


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
