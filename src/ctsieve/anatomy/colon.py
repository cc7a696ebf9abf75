"""The lumen of an inflated colon, as a search region that takes in its wall."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from ctsieve.anatomy.body import body_mask, voxel_ml
from ctsieve.anatomy.region import Region
from ctsieve.core.limits import CUT_AT, Limit, LimitKind
from ctsieve.core.scan import Mask, Scan
from ctsieve.geometry.masks import large_parts

GAS_BELOW_HU = -700
LUNG_ABOVE_HU = -940  # a quarter of any lung is denser than this; the core of bowel gas is not
TAGGED_ABOVE_HU = 200
MARGIN_MM = 7.5
SMALLEST_PART_ML = 5.0
SURFACE_MM = 2.5
DEEPEST_POOL_MM = 40.0
INFLATED_FROM_ML = 300.0
CUT_ABOVE_CM2 = 8.0  # of lumen in the first or last slice


def colon_region(coarse: Scan) -> Region:
    """Bowel gas and the tagged fluid under it, from a 2.5 mm scan.

    Gas in the stomach and the small bowel is taken too: collapsed stretches cut a colon into
    pieces, so keeping only the largest would lose parts of it.
    """
    gas = large_parts(
        (coarse.hu < GAS_BELOW_HU) & body_mask(coarse), SMALLEST_PART_ML / voxel_ml(coarse)
    )
    labels, _ = ndimage.label(gas)
    for label, box in enumerate(ndimage.find_objects(labels), start=1):
        part = labels[box] == label
        core_hu = coarse.hu[box][ndimage.binary_erosion(part)]
        if not core_hu.size or np.percentile(core_hu, 75) > LUNG_ABOVE_HU:
            gas[box] &= ~part
    lumen = gas | pools(gas, coarse.hu > TAGGED_ABOVE_HU, float(coarse.spacing_mm[1]))
    return Region(lumen, coarse.affine, MARGIN_MM, _limits(lumen, coarse))


def pools(gas: Mask, tagged: Mask, step_mm: float) -> Mask:
    """Dense fluid that has gas right above it, whether the patient lies supine or prone."""
    vertical = np.ones((1, 3, 1), bool)
    # The voxels at the surface are part gas and part fluid, and so are neither.
    reach = (1, 2 * round(SURFACE_MM / step_mm) + 1, 1)
    surface = ndimage.maximum_filter(gas, reach) & ndimage.maximum_filter(tagged, reach)
    steps = round(DEEPEST_POOL_MM / step_mm)
    return ndimage.binary_dilation(surface, vertical, steps, mask=tagged)


def _limits(lumen: Mask, coarse: Scan) -> tuple[Limit, ...]:
    volume_ml = lumen.sum() * voxel_ml(coarse)
    if volume_ml < INFLATED_FROM_ML:
        return (
            LimitKind.NO_ORGAN.saying(
                f"No inflated colon is in this scan ({volume_ml:.0f} mL of bowel gas), "
                "so it says nothing about polyps."
            ),
        )
    areas_cm2 = lumen.sum(axis=(1, 2)) * float(np.prod(coarse.spacing_mm[1:])) / 100
    return tuple(
        CUT_AT[end].saying(
            f"The scan cuts off the {end} part of the colon; only what it shows was searched."
        )
        for end, area in (("lower", areas_cm2[0]), ("upper", areas_cm2[-1]))
        if area > CUT_ABOVE_CM2
    )
