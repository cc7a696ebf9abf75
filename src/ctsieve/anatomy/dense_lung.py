"""Lung that lies in the search region, but is so dense that a nodule stands out less there."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctsieve.anatomy.body import voxel_ml
from ctsieve.core.limits import Limit, LimitKind
from ctsieve.core.scan import Mask, Scan
from ctsieve.geometry.masks import bounding_box, dilate, erode

HAZY_HU, HAZY_ABOVE_ML = (-500, -150), 100.0
SOLID_ABOVE_HU, BULKY_VOXELS = -300, 2  # tissue that reaches so far each way is no small vessel
# Vessels fill a few hundredths of the lung around a point, and patches of consolidation more.
PATCH_ABOVE_HU, PATCHY_SHARE, PATCHY_ABOVE_ML = -250, 0.13, 80.0
AROUND = 7  # of every other voxel, along each axis
MOSTLY = 0.85

Halves = dict[str, tuple[slice, slice, slice]]


def without_bulky_tissue(lung: Mask, coarse: Scan) -> Mask:
    """A mass or a dome of the diaphragm that lung encloses in a slice is no air either."""
    air, box = lung.copy(), bounding_box(lung, BULKY_VOXELS)
    air[box] &= ~dilate(erode(coarse.hu[box] > SOLID_ABOVE_HU, BULKY_VOXELS), BULKY_VOXELS)
    return air if air.any() else lung


def dense_lung_limits(lung: Mask, halves: Halves, coarse: Scan) -> Iterator[Limit]:
    """At most one sentence for each side: on an even haze, or on patches with air between them."""
    hazy = erode(lung & (coarse.hu > HAZY_HU[0]) & (coarse.hu < HAZY_HU[1]))
    air = without_bulky_tissue(lung, coarse)
    for side, half in halves.items():
        hu = coarse.hu[half]
        if (volume_ml := np.count_nonzero(hazy[half]) * voxel_ml(coarse)) > HAZY_ABOVE_ML:
            median_hu = np.median(hu[hazy[half]]).round(-1)
            yield LimitKind.DENSE_LUNG.saying(
                f"The {_named(hazy[half], lung[half], side)} is too dense (about {median_hu:.0f} "
                f"HU) to be searched reliably; {volume_ml:,.0f} mL of it can hide nodules."
            )
            continue
        sample = air[half][::2, ::2, ::2]
        patchy = _patchy(sample, hu[::2, ::2, ::2])
        if (volume_ml := 8 * np.count_nonzero(patchy) * voxel_ml(coarse)) > PATCHY_ABOVE_ML:
            yield LimitKind.DENSE_LUNG.saying(
                f"The {_named(patchy, sample, side)} is too dense to be searched reliably; patches "
                f"like consolidation run through {volume_ml:,.0f} mL of it, and can hide nodules."
            )


def _patchy(air: Mask, hu: NDArray[np.int16]) -> Mask:
    patches, around = (
        ndimage.uniform_filter(each.astype(np.float32), AROUND, mode="constant")
        for each in (air & (hu > PATCH_ABOVE_HU), air)
    )
    # A thin recess is mostly edge, where partial volume passes for a patch.
    return np.asarray(air & (patches > PATCHY_SHARE * np.maximum(around, 0.5)))


def _named(part: Mask, lung: Mask, side: str) -> str:
    upper = np.mean(np.nonzero(part)[0] > np.nonzero(lung)[0].mean())
    end = "upper" if upper > MOSTLY else "lower" if upper < 1 - MOSTLY else ""
    return f"{end} part of the {side} lung" if end else f"{side} lung"
