"""The patient without the table, as the search region of last resort."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from ctsieve.anatomy.region import Region
from ctsieve.core.limits import LimitKind
from ctsieve.core.scan import Mask, Scan
from ctsieve.geometry.masks import filled, main_parts

TISSUE_ABOVE_HU = -400
MARGIN_MM = 5.0
NO_BODY_BELOW_ML = 10.0
SMALLEST_SHARE = 0.05  # of the largest part: keeps an arm or a second leg, and drops a cushion


def body_region(coarse: Scan) -> Region:
    """Everything under the skin, lungs and gas included, from a 2.5 mm scan."""
    body = body_mask(coarse)
    # A lung that the field of view cuts open is no hole, but it has tissue before and behind it.
    body |= np.maximum.accumulate(body, 1) & np.maximum.accumulate(body[:, ::-1], 1)[:, ::-1]
    empty = body.sum() * voxel_ml(coarse) < NO_BODY_BELOW_ML
    limits = (
        LimitKind.NO_ORGAN.saying(
            "Little or no tissue is in this scan, so it says nothing about lesions."
        ),
    )
    return Region(body, coarse.affine, MARGIN_MM, limits if empty else ())


def body_mask(coarse: Scan) -> Mask:
    """The patient's tissue and all that it encloses in a slice."""
    tissue = coarse.hu > TISSUE_ABOVE_HU
    # The table's shell, blankets and cables are thinner than any part of a patient.
    thick = ndimage.minimum_filter(tissue, (1, 5, 5), mode="nearest")
    kept = main_parts(thick, SMALLEST_SHARE)
    return filled(ndimage.maximum_filter(kept, (1, 9, 9)) & tissue)


def voxel_ml(scan: Scan) -> float:
    return float(np.prod(scan.spacing_mm)) / 1000
