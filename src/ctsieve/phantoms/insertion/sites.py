"""Where each kind of lesion grows, as a chance for each voxel of a 2.5 mm scan."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from ctsieve.anatomy.body import body_mask
from ctsieve.anatomy.region import Region
from ctsieve.core.scan import Scan
from ctsieve.geometry.masks import dilate, erode
from ctsieve.phantoms.insertion.pasting import Field

UNDER_SKIN_VOXELS = 10
CENTRAL_MM, CENTRAL_SHARE = 55.0, 0.8
BEHIND_CENTRE_MM = 35.0  # further back, fat lies between the muscles of the back
MARROW_HU = (110, 400)
MOST_MARROW_SPREAD_HU = 150


def deep_fat(coarse: Scan, region: Region) -> Field:
    """Mostly that of the mediastinum and around the aorta, but also axillae and mesentery.

    It does not depend on the search region, so a node can show where that falls short.
    """
    body = body_mask(coarse)
    width = 2 * UNDER_SKIN_VOXELS + 1
    fat = ndimage.minimum_filter(body, (1, width, width), mode="constant")
    fat &= (coarse.hu > -150) & (coarse.hu < -30) & ~dilate(coarse.hu < -400)
    _, row, column = ndimage.center_of_mass(body)
    rows, columns = np.ogrid[: body.shape[1], : body.shape[2]]
    y, x = (rows - row) * coarse.spacing_mm[1], (columns - column) * coarse.spacing_mm[2]
    fat &= y < BEHIND_CENTRE_MM
    central = fat & (np.hypot(x, y) < CENTRAL_MM)
    chances = central * CENTRAL_SHARE / max(1, central.sum())
    return np.asarray(chances + fat * (1 - CENTRAL_SHARE) / max(1, fat.sum()), np.float32)


def marrow(coarse: Scan, region: Region) -> Field:
    """The inside of the vertebrae. Most discs are less dense, and end plates less even."""
    low, high = ndimage.minimum_filter(coarse.hu, 3), ndimage.maximum_filter(coarse.hu, (3, 1, 1))
    even = (coarse.hu > MARROW_HU[0]) & (high < MARROW_HU[1]) & (high - low < MOST_MARROW_SPREAD_HU)
    return np.asarray(erode(region.mask) & even, np.float32)


def bowel_wall(coarse: Scan, region: Region) -> Field:
    """Where gas meets the wall or a fold."""
    return np.asarray(dilate(region.mask) & (abs(coarse.hu + 500) < 250), np.float32)
