"""Three detectors of lung nodules and their union, after those behind LUNA16's candidates."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ctsieve.anatomy.region import Region
from ctsieve.candidates.classical.caps import CapRule, caps
from ctsieve.candidates.classical.grid import grid_around, points_mm, shell_hu, smoothed, widened
from ctsieve.candidates.merge import thinned
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Mask, Scan
from ctsieve.geometry.resampling import regridded_mask, rescaled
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
    return thinned(Marks.concatenate(found), limit=MOST_SOLID, within_radius=False)


def subsolid(scan: Scan, region: Region) -> Marks:
    """Jacobs et al. (2014): ground glass by a double threshold, opened to drop vessels' rims."""
    grid = grid_around(scan, region, 1.5)
    field = smoothed(grid.hu, 0.4)
    hazy = (field > SUBSOLID_HU[0]) & (field < SUBSOLID_HU[1])
    found = balls(grid, hazy & regridded_mask(region.mask, region.affine, grid), SUBSOLID_FROM_MM)
    radii_mm = found.diameters_mm / 2
    inside_hu = np.quantile(shell_hu(grid, found.centres_mm, radii_mm / 2), 0.25, axis=1)
    darker = shell_hu(grid, found.centres_mm, 1.5 * radii_mm + 2) < inside_hu[:, None] - 50
    scores = np.sqrt(darker.mean(axis=1)) * radii_mm
    scored = replace(found, probabilities=scores / (scores + 10))
    return thinned(scored.take(scores > 0), limit=MOST_SUBSOLID)


def large(scan: Scan, region: Region) -> Marks:
    """Setio et al. (2015): solid tissue in a lung that is closed over its pleural nodules."""
    grid = grid_around(scan, region, 1.5)
    reach = CLOSING_MM / float(np.linalg.norm(region.affine[:3, 0]))
    near = np.pad(ndimage.distance_transform_edt(~region.mask) <= reach, 1, mode="edge")
    closed = (ndimage.distance_transform_edt(near) > reach - 1)[1:-1, 1:-1, 1:-1]
    dense = (grid.hu > SOLID_ABOVE_HU) & regridded_mask(closed, region.affine, grid)
    found = balls(grid, dense, LARGE_FROM_MM)
    radii_mm = found.diameters_mm / 2
    in_lung = (shell_hu(grid, found.centres_mm, 1.5 * radii_mm + 2) < SOLID_ABOVE_HU).mean(axis=1)
    scores = in_lung**3 * radii_mm
    scored = replace(found, probabilities=scores / (scores + 3))
    return thinned(scored.take(in_lung > 0.25), limit=MOST_LARGE)


def balls(grid: Scan, mask: Mask, least_diameter_mm: float) -> Marks:
    """The largest balls that fit into a mask, at the local maxima of its depth, unscored."""
    if mask.all() or not mask.any():
        return Marks.empty()
    step_mm = grid.spacing_mm[0]
    depths_mm = ndimage.distance_transform_edt(mask).astype(np.float32) * np.float32(step_mm)
    # Depth comes in a few steps, so its plateaus are smoothed into single peaks.
    smooth = ndimage.uniform_filter(depths_mm, 3) + depths_mm / 4
    peaks = (2 * depths_mm >= least_diameter_mm) & (smooth == ndimage.maximum_filter(smooth, 3))
    return Marks.of(
        grid.id, points_mm(grid, np.flatnonzero(peaks)), diameters_mm=2 * depths_mm[peaks]
    )
