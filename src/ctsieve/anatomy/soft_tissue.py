"""Where lymph nodes can lie: neck, axillae, mediastinum, abdomen and groin."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from ctsieve.anatomy.body import body_mask, voxel_ml
from ctsieve.anatomy.region import Region
from ctsieve.anatomy.spine import spine_region
from ctsieve.core.limits import LimitKind
from ctsieve.core.scan import Scan
from ctsieve.geometry.masks import filled, large_parts

SOFT_HU = (-200, 200)
SKIN_VOXELS = 3
MARGIN_MM = 5.0
SMALLEST_GAP_ML = 3.0  # anything smaller may be a node that is calcified or enhances strongly
TOO_LITTLE_BELOW_ML = 100.0


def soft_tissue_region(coarse: Scan) -> Region:
    """Fat and soft tissue below the skin, without lung, gas or bone, from a 2.5 mm scan."""
    width = 2 * SKIN_VOXELS + 1
    deep = ndimage.minimum_filter(body_mask(coarse), (1, width, width), mode="nearest")
    smallest = SMALLEST_GAP_ML / voxel_ml(coarse)
    gas = large_parts(coarse.hu < SOFT_HU[0], smallest)
    dense = large_parts(coarse.hu > SOFT_HU[1], smallest)
    dense |= filled(spine_region(coarse).mask)  # marrow, discs and the cord
    # The opening takes out the vessels of the lung, which are as dense as any soft tissue.
    soft = ndimage.binary_opening(deep & ~gas & ~dense, np.ones((1, 3, 3), bool))
    soft &= large_parts(soft | dense, 10 * smallest)  # a hilar node may touch only enhanced vessels
    limits = (
        LimitKind.NO_ORGAN.saying(
            "Little or no soft tissue is in this scan, so it says nothing about lymph nodes."
        ),
    )
    scant = soft.sum() * voxel_ml(coarse) < TOO_LITTLE_BELOW_ML
    return Region(soft, coarse.affine, MARGIN_MM, limits if scant else ())
