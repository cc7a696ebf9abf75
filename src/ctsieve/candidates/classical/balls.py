"""The largest balls that fit into a mask: what is left by openings from large to small."""

from __future__ import annotations

from itertools import product

import numpy as np
from scipy import ndimage

from ctsieve.candidates.classical.grid import Mask, points_mm
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Floats, Scan

_NEIGHBOURS = np.array([step for step in product((-1, 0, 1), repeat=3) if any(step)], np.float64)
DIRECTIONS = _NEIGHBOURS / np.linalg.norm(_NEIGHBOURS, axis=1, keepdims=True)


def balls(grid: Scan, mask: Mask, least_diameter_mm: float) -> Marks:
    """A mark at each local maximum of the depth below the mask's surface, without a score."""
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


def shell_hu(grid: Scan, centres_mm: Floats, radii_mm: Floats) -> Floats:
    """(N, 26) HU on a sphere around each centre. Beyond the scan, its edge carries on."""
    points = centres_mm[:, None] + radii_mm[:, None, None] * DIRECTIONS
    index = np.moveaxis(grid.to_index(points), -1, 0)
    return ndimage.map_coordinates(grid.hu, index, np.float64, order=1, mode="nearest")
