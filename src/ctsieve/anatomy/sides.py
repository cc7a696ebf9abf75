"""Left and right by the anatomy. The scanner's origin says nothing of them."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from ctsieve.anatomy.region import Region
from ctsieve.core.scan import Floats, Scan, to_index, transform
from ctsieve.geometry.masks import largest_part
from ctsieve.geometry.resampling import regridded

STEP_MM = 3.0
SLAB_SLICES, SLAB_STEP_MM = 9, 12.0
MIN_WIDTH_MM = 120.0  # a narrower crop cannot show where the middle of the body is
MAX_WIDTH_MM = 900.0
BODY_HU, BONE_HU, CORTEX_HU = -500, 200, 500
BULKY_VOXELS, BULKY_WEIGHT = 5, 0.1
LUNG_CROSSES_MM = 45.0  # how far a lung may reach across the midline
SPINE_STRAYS_MM = 30.0  # further from the lungs' midline, the skeleton's is a cut field's error
PLAIN_LUNG_ML = 800.0
NEAR_LUNG_MM = 25.0


def lung_side(scan: Scan, point_mm: Floats, lungs: Region) -> str:
    """`left` or `right`, for the lung that a point lies in or on; in a sub-volume, nothing."""
    if lungs.mask.all():
        return ""
    x, middle = float(point_mm[0]), lungs.midline_mm
    # A little lung, such as one base, may not show its side by its shape.
    is_plain = lungs.volume_ml > PLAIN_LUNG_ML
    if is_plain and abs(x - middle) >= LUNG_CROSSES_MM + SPINE_STRAYS_MM:
        return "left" if x > middle else "right"
    lung_x = _middle_of_lung(lungs, point_mm)
    # Wherever the skeleton's midline lies, it cannot change the side of a lung that is clear of it.
    is_clear = np.sign(x - middle) * (lung_x - middle) >= SPINE_STRAYS_MM
    if not (is_plain and is_clear):
        skeleton = midline_mm(scan, point_mm)
        if skeleton is not None and (not is_plain or abs(skeleton - middle) < SPINE_STRAYS_MM):
            middle = skeleton
    if abs(x - middle) < LUNG_CROSSES_MM:
        x = lung_x
    return "left" if x > middle else "right"


def midline_mm(scan: Scan, point_mm: Floats) -> float | None:
    """The x about which the skeleton near a point is most symmetric; without bone, the body's."""
    low, high = scan.bounds_mm
    low = np.maximum(low, point_mm - MAX_WIDTH_MM / 2)
    high = np.minimum(high, point_mm + MAX_WIDTH_MM / 2)
    if (high - low)[:2].min() < MIN_WIDTH_MM:
        return None
    xs, ys = np.arange(low[0], high[0], STEP_MM), np.arange(low[1], high[1], STEP_MM)
    slab = np.diag([SLAB_STEP_MM, STEP_MM, STEP_MM, 1.0])[[2, 1, 0, 3]]
    slab[:3, 3] = xs[0], ys[0], point_mm[2] - SLAB_SLICES // 2 * SLAB_STEP_MM
    hu = regridded(scan.hu, scan.affine, slab, (SLAB_SLICES, len(ys), len(xs)))
    # The table is thin, and apart from the patient once a voxel is shaved off both.
    solid = hu > BODY_HU
    solid[:, 1:-1] &= solid[:, 2:] & solid[:, :-2]
    if not solid.any():
        return None
    body = largest_part(solid)
    bone = body & (hu > BONE_HU)
    if bone.sum() < 0.005 * body.sum():
        columns = np.flatnonzero(body.any(axis=(0, 1)))
        return float(xs[columns[[0, -1]]].mean())
    # Contrast makes the heart, the aorta or the stomach as dense as bone, and each is symmetric in
    # itself. But they are bulky, or paler than cortex.
    weights = bone * np.clip((hu - BONE_HU) / (CORTEX_HU - BONE_HU), 0, 1)
    weights[ndimage.grey_opening(bone, (1, BULKY_VOXELS, BULKY_VOXELS))] *= BULKY_WEIGHT
    # A row convolved with itself counts the mirrored pairs about each half-column.
    rows = weights[bone.any(axis=2)]
    pairs = np.fft.irfft((np.fft.rfft(rows, 2 * len(xs)) ** 2).sum(axis=0))
    return float(xs[0] + ndimage.gaussian_filter1d(pairs, 3).argmax() * STEP_MM / 2)


def _middle_of_lung(lungs: Region, point_mm: Floats) -> float:
    """The mean x of the lung that is nearest to a point, in the point's slice."""
    k = round(to_index(lungs.affine, point_mm)[0])
    k = int(np.clip(k, 0, len(lungs.mask) - 1))
    # Erosion parts the lungs where they touch in front, and removes the airways.
    cores = ndimage.binary_erosion(lungs.mask[k], iterations=3)
    labels = ndimage.label(cores)[0][cores]
    points = transform(lungs.affine, np.insert(np.argwhere(cores), 0, k, axis=1))
    distances_mm = np.linalg.norm(points - point_mm, axis=1)
    if distances_mm.min(initial=np.inf) > NEAR_LUNG_MM:  # deep in a mass, either may be nearest
        return float(point_mm[0])
    lung = points[labels == labels[distances_mm.argmin()], 0]
    still_joined = min(point_mm[0] - lung.min(), lung.max() - point_mm[0]) > LUNG_CROSSES_MM * 1.5
    return float(point_mm[0] if still_joined else lung.mean())
