"""Patches of a surface that curve like a ball's: solid nodules and polyps.

After Murphy et al. (2009): shape index and curvedness from Gaussian derivatives; strict thresholds
seed a cluster and looser ones grow it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctsieve.candidates.classical.grid import (
    Field,
    gradients,
    hessians,
    interior,
    points_mm,
    smoothed,
)
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Floats, Mask, Scan

SEED_RADIUS_VOXELS, GROW_RADIUS_VOXELS = 6.0, 9.0  # the inverse of the least curvedness
LEAST_SLOPE_HU = 12.0  # per voxel; a flatter place has the shape of its noise
LEAST_VOXELS = 4
WIDEST_SPREADS = 4.0  # a shallow cap's diameter, in standard deviations of its voxels
HALF_SCORE_HU = 200.0
CHUNK = 200_000


@dataclass(frozen=True)
class CapRule:
    """The smoothed HU of a surface, and the least shape indices: a ball has 1, a tube 0.5.

    A `shallow` cap may be all there is, like a flat polyp, whose centre of curvature lies beyond
    the wall. Its mark goes no deeper than the cap is wide.
    """

    surface_hu: tuple[float, float]
    seed_shape: float
    grow_shape: float
    shallow: bool = False


def caps(grid: Scan, where: Mask, rule: CapRule) -> Marks:
    """A mark at the centre of curvature of each cap.

    The score sums slope times Gaussian curvature over the cap. That is its contrast times the
    share of a whole ball that it spans, whatever its size.
    """
    field = smoothed(grid.hu, 1.0)
    at = interior(where & (field > rule.surface_hu[0]) & (field < rule.surface_hu[1]))
    parts = [_cap_voxels(field, part, rule) for part in np.array_split(at, len(at) // CHUNK + 1)]
    at, slopes, flatter, sharper = (np.concatenate(p, axis=-1) for p in zip(*parts, strict=True))
    grown = np.zeros(field.shape, bool)
    grown.flat[at] = True
    labels, count = ndimage.label(grown)
    cluster = labels.ravel()[at]

    def total(values: NDArray[np.generic]) -> NDArray[np.float64]:
        return np.bincount(cluster, values.astype(np.float64), count + 1).astype(np.float64)

    seeds = _is_cap(flatter, sharper, rule.seed_shape, SEED_RADIUS_VOXELS)
    kept = (total(seeds) > 0) & (total(np.ones(len(at))) >= LEAST_VOXELS)
    steepness = np.linalg.norm(slopes, axis=0)
    weights = steepness * flatter * sharper / (4 * np.pi)
    radii_mm = 2 / (flatter + sharper) * grid.spacing_mm[0]
    surface_mm = points_mm(grid, at).T
    scores = total(weights)[kept]

    def means(values: Floats) -> Floats:
        return np.stack([total(weights * axis)[kept] / scores for axis in values], axis=1)

    centres_mm = means(surface_mm + (slopes / steepness)[::-1] * radii_mm)
    diameters_mm = 2 * total(weights * radii_mm**2)[kept] / total(weights * radii_mm)[kept]
    if rule.shallow:
        middles_mm = means(surface_mm)
        spreads_mm = np.sqrt((means(surface_mm**2) - middles_mm**2).sum(axis=1))
        depths_mm = np.linalg.norm(centres_mm - middles_mm, axis=1).clip(1e-6)
        shares = np.minimum(1, spreads_mm / depths_mm)
        centres_mm = middles_mm + shares[:, None] * (centres_mm - middles_mm)
        diameters_mm = np.minimum(diameters_mm, WIDEST_SPREADS * spreads_mm)
    return Marks.of(
        grid.id,
        centres_mm,
        diameters_mm=diameters_mm,
        probabilities=scores / (scores + HALF_SCORE_HU),
    )


def _cap_voxels(
    field: Field, at: NDArray[np.intp], rule: CapRule
) -> tuple[NDArray[np.intp], Field, Field, Field]:
    """Those of `at` that pass the looser thresholds, with their slopes and two curvatures."""
    slopes = gradients(field, at)
    steep = (slopes**2).sum(axis=0) > LEAST_SLOPE_HU**2
    at, slopes = at[steep], slopes[:, steep]
    flatter, sharper = curvatures(slopes, hessians(field, at))
    cap = _is_cap(flatter, sharper, rule.grow_shape, GROW_RADIUS_VOXELS)
    return at[cap], slopes[:, cap], flatter[cap], sharper[cap]


def curvatures(slopes: Field, second: Field) -> tuple[Field, Field]:
    """The principal curvatures of the level surface, lesser first; positive on a bright ball."""
    steepness = np.sqrt((slopes**2).sum(axis=0))
    normal = slopes / steepness
    turned = np.einsum("ijn,jn->in", second, normal)
    along = (turned * normal).sum(axis=0)
    # The trace and the squared norm of the Hessian, once projected on the tangent plane.
    trace = np.trace(second) - along
    norm = np.einsum("ijn,ijn->n", second, second) - 2 * (turned**2).sum(axis=0) + along**2
    gap = np.sqrt(np.maximum(2 * norm - trace**2, 0))
    return (-trace - gap) / (2 * steepness), (-trace + gap) / (2 * steepness)


def _is_cap(flatter: Field, sharper: Field, least_shape: float, most_radius: float) -> Mask:
    shape_index = 2 / np.pi * np.arctan2(sharper + flatter, sharper - flatter)
    curvedness = np.sqrt((sharper**2 + flatter**2) / 2)
    return (shape_index > least_shape) & (curvedness > 1 / most_radius)
