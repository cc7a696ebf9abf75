"""The lumen of an inflated colon, as a search region that takes in its wall."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctsieve.candidates.body import body_mask, large_parts, voxel_ml
from ctsieve.candidates.lung import lung_region
from ctsieve.candidates.region import Region
from ctsieve.scan import Scan

Mask = NDArray[np.bool_]

GAS_BELOW_HU = -700
TAGGED_ABOVE_HU = 200
MARGIN_MM = 7.5
SMALLEST_PART_ML = 5.0
DEEPEST_POOL_VOXELS = 16
INFLATED_FROM_ML = 300.0


def colon_region(coarse: Scan) -> Region:
    """Bowel gas and the tagged fluid under it, from a 2.5 mm scan.

    Gas in the stomach and the small bowel is taken too: collapsed stretches cut a colon into
    pieces, so keeping only the largest would lose parts of it.
    """
    gas = (coarse.hu < GAS_BELOW_HU) & body_mask(coarse)
    gas &= ~ndimage.binary_dilation(lung_region(coarse).mask)
    gas = large_parts(gas, SMALLEST_PART_ML / voxel_ml(coarse))
    lumen = gas | _pools(gas, coarse.hu > TAGGED_ABOVE_HU)
    volume_ml = lumen.sum() * voxel_ml(coarse)
    limits = (
        f"No inflated colon is in this scan ({volume_ml:.0f} mL of bowel gas), "
        "so it says nothing about polyps.",
    )
    return Region(lumen, coarse.affine, MARGIN_MM, limits if volume_ml < INFLATED_FROM_ML else ())


def _pools(gas: Mask, tagged: Mask) -> Mask:
    """Dense fluid that has gas right above it, whether the patient lies supine or prone."""
    vertical = np.ones((1, 3, 1), bool)
    # One voxel at the surface is part gas and part fluid, and so is neither.
    surface = ndimage.binary_dilation(gas, vertical) & ndimage.binary_dilation(tagged, vertical)
    return surface | ndimage.binary_dilation(
        surface, vertical, DEEPEST_POOL_VOXELS, mask=tagged | surface
    )
