"""Three detectors of lung nodules and their union, after those behind LUNA16's candidates."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ctsieve.candidates.classical.balls import balls, shell_hu
from ctsieve.candidates.classical.caps import CapRule, caps
from ctsieve.candidates.classical.grid import grid_around, on_grid, smoothed, widened
from ctsieve.candidates.classical.merge import merged
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Scan
from ctsieve.geometry.organ import Region
from ctsieve.geometry.resampling import rescaled
from ctsieve.workers.threads import map_threads

MOST_SOLID, MOST_SUBSOLID, MOST_LARGE = 450, 170, 80
MOST = MOST_SOLID + MOST_SUBSOLID + MOST_LARGE

SOFT_TISSUE_HU = 100  # anything denser is cut to this, or ribs and calcium would rank first
NODULE = CapRule(surface_hu=(-820, -100), seed_shape=0.9, grow_shape=0.78)
SUBSOLID_HU = (-750, -150)  # up to -300 would leave a hole where a nodule is part-solid
SOLID_ABOVE_HU = -300
SUBSOLID_FROM_MM = 4.0  # a ball of 34 mm^3
LARGE_FROM_MM = 8.0
CLOSING_MM = 15.0


def union(scan: Scan, region: Region) -> Marks:
    return Marks.concatenate(map_threads(lambda find: find(scan, region), (solid, subsolid, large)))


def solid(scan: Scan, region: Region) -> Marks:
    """Murphy et al. (2009): caps by shape index and curvedness, here at three scales."""
    fine = grid_around(scan, region, 1.0)
    fine = replace(fine, hu=np.minimum(fine.hu, SOFT_TISSUE_HU))
    grids = (fine, rescaled(fine, 2.0), rescaled(fine, 4.0))
    found = [caps(grid, widened(region, grid), NODULE) for grid in grids]
    return merged(Marks.concatenate(found), MOST_SOLID)


def subsolid(scan: Scan, region: Region) -> Marks:
    """Jacobs et al. (2014): ground glass by a double threshold, opened to drop vessels' rims."""
    grid = grid_around(scan, region, 1.5)
    field = smoothed(grid.hu, 0.4)
    hazy = (field > SUBSOLID_HU[0]) & (field < SUBSOLID_HU[1])
    found = balls(grid, hazy & on_grid(region.mask, region.affine, grid), SUBSOLID_FROM_MM)
    radii_mm = found.diameters_mm / 2
    inside_hu = np.quantile(shell_hu(grid, found.centres_mm, radii_mm / 2), 0.25, axis=1)
    darker = shell_hu(grid, found.centres_mm, 1.5 * radii_mm + 2) < inside_hu[:, None] - 50
    scores = np.sqrt(darker.mean(axis=1)) * radii_mm
    scored = replace(found, probabilities=scores / (scores + 10))
    return merged(scored.take(scores > 0), MOST_SUBSOLID, within_radius=True)


def large(scan: Scan, region: Region) -> Marks:
    """Setio et al. (2015): solid tissue in a lung that is closed over its pleural nodules."""
    grid = grid_around(scan, region, 1.5)
    reach = CLOSING_MM / float(np.linalg.norm(region.affine[:3, 0]))
    near = np.pad(ndimage.distance_transform_edt(~region.mask) <= reach, 1, mode="edge")
    closed = (ndimage.distance_transform_edt(near) > reach - 1)[1:-1, 1:-1, 1:-1]
    dense = (grid.hu > SOLID_ABOVE_HU) & on_grid(closed, region.affine, grid)
    found = balls(grid, dense, LARGE_FROM_MM)
    radii_mm = found.diameters_mm / 2
    in_lung = (shell_hu(grid, found.centres_mm, 1.5 * radii_mm + 2) < SOLID_ABOVE_HU).mean(axis=1)
    scores = in_lung**3 * radii_mm
    scored = replace(found, probabilities=scores / (scores + 3))
    return merged(scored.take(in_lung > 0.25), MOST_LARGE, within_radius=True)
