"""The patient without the table, as the search region of last resort."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctsieve.core.scan import Scan
from ctsieve.geometry.organ import Region

Mask = NDArray[np.bool_]

TISSUE_ABOVE_HU = -400
MARGIN_MM = 5.0
NO_BODY_BELOW_ML = 10.0
SMALLEST_SHARE = 0.05  # of the largest part: keeps an arm or a second leg, and drops a cushion

IN_PLANE = np.zeros((3, 3, 3), bool)
IN_PLANE[1] = ndimage.generate_binary_structure(2, 1)


def body_region(coarse: Scan) -> Region:
    """Everything under the skin, lungs and gas included, from a 2.5 mm scan."""
    body = body_mask(coarse)
    # A lung that the field of view cuts open is no hole, but it has tissue before and behind it.
    body |= np.maximum.accumulate(body, 1) & np.maximum.accumulate(body[:, ::-1], 1)[:, ::-1]
    empty = body.sum() * voxel_ml(coarse) < NO_BODY_BELOW_ML
    limits = ("Little or no tissue is in this scan, so it says nothing about lesions.",)
    return Region(body, coarse.affine, MARGIN_MM, limits if empty else ())


def body_mask(coarse: Scan) -> Mask:
    """The patient's tissue and all that it encloses in a slice."""
    tissue = coarse.hu > TISSUE_ABOVE_HU
    # The table's shell, blankets and cables are thinner than any part of a patient.
    thick = ndimage.minimum_filter(tissue, (1, 5, 5), mode="nearest")
    labels, count = ndimage.label(thick)
    sizes = np.bincount(labels.ravel(), minlength=count + 1)
    sizes[0] = 0
    kept = (sizes > SMALLEST_SHARE * sizes.max())[labels]
    return filled(ndimage.maximum_filter(kept, (1, 9, 9)) & tissue)


def filled(mask: Mask) -> Mask:
    """`mask` with the holes of each axial slice closed."""
    labels, count = ndimage.label(~mask, IN_PLANE)
    outside = np.zeros(count + 1, bool)
    outside[labels[:, [0, -1]]] = outside[labels[:, :, [0, -1]]] = True
    outside[0] = False
    return ~outside[labels]


def large_parts(mask: Mask, smallest_voxels: float) -> Mask:
    """The connected parts of `mask` that have at least so many voxels."""
    labels, count = ndimage.label(mask)
    large = np.bincount(labels.ravel(), minlength=count + 1) >= smallest_voxels
    large[0] = False
    return large[labels]


def voxel_ml(scan: Scan) -> float:
    return float(np.prod(scan.spacing_mm)) / 1000
