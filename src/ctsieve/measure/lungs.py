"""Each lung's aerated volume, and its share below -950 HU, the usual index of emphysema."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from ctsieve.anatomy.region import Region
from ctsieve.core.scan import Mask, Scan, transform
from ctsieve.geometry.masks import dilate, erode
from ctsieve.measure.columns import LungMeasures, LungNote

STRIDE = 2  # a sample every 5 mm gives some 40,000, and so shares to within 0.2 points
AERATED_BELOW_HU, EMPHYSEMA_BELOW_HU = -500, -950
CORE_STEPS, GROWTH_STEPS = 2, 6
ONE_SIDED_SHARE = 0.8  # of a core; one with less is both lungs, still joined
THICKEST_MM = 2.0
MOST_NOISE_HU = 20.0  # standard kernels at a usual dose stay below it, and sharp ones do not


def measure_lungs(
    scan: Scan, lungs: Region, *, noise_hu: float, is_limited: bool
) -> LungMeasures | None:
    """None if the scan shows no lungs, or is a sub-volume. `lungs` is its search region.

    Voxels are counted as they were scanned, since resampling would smooth the darkest away.
    """
    mask = lungs.mask[::STRIDE, ::STRIDE, ::STRIDE]
    if mask.all() or not mask.any():
        return None
    affine = lungs.affine @ np.diag([STRIDE, STRIDE, STRIDE, 1])
    # The coarse mask ends a little short of the lung's edge, which the voxels then draw.
    near = dilate(lungs.mask)[::STRIDE, ::STRIDE, ::STRIDE]
    columns_mm = affine[0, 3] + affine[0, 2] * np.arange(mask.shape[2])
    left = _left_lung(near, mask, columns_mm > lungs.midline_mm)
    points_mm = transform(affine, np.argwhere(near))
    inside = scan.contains(points_mm)
    voxels = np.rint(scan.to_index(points_mm[inside])).astype(int)
    hu, is_left = scan.hu[tuple(voxels.T)], left[near][inside]
    aerated, sample_ml = hu < AERATED_BELOW_HU, abs(np.linalg.det(affine[:3, :3])) / 1000
    sides = [hu[aerated & (is_left == wanted)] for wanted in (False, True)]
    right_ml, left_ml = (round(len(each) * float(sample_ml), 1) for each in sides)
    right_percent, left_percent = (
        round(100 * float((each < EMPHYSEMA_BELOW_HU).mean()), 2) if len(each) else None
        for each in sides
    )
    notes = {
        LungNote.LIMITED: is_limited,
        LungNote.THICK_SLICES: scan.spacing_mm.max() > THICKEST_MM + 0.01,
        LungNote.NOISY: noise_hu > MOST_NOISE_HU,
    }
    note = "; ".join(note for note, holds in notes.items() if holds)
    return LungMeasures(right_ml, left_ml, right_percent, left_percent, note)


def _left_lung(near: Mask, mask: Mask, left_columns: Mask) -> Mask:
    """Each lung grows from its core, so that one which crosses the midline keeps its side."""
    left_half = np.broadcast_to(left_columns, mask.shape)
    labels, _ = ndimage.label(cores := erode(mask, CORE_STEPS))
    sizes = np.bincount(labels[cores], minlength=1)
    shares = np.bincount(labels[cores], left_half[cores], minlength=1) / sizes.clip(1)
    left = cores & (shares >= ONE_SIDED_SHARE)[labels]
    right = cores & (shares <= 1 - ONE_SIDED_SHARE)[labels]
    for _ in range(GROWTH_STEPS):
        left, right = dilate(left) & near & ~right, dilate(right) & near & ~left
    return np.where(left == right, left_half, left)
