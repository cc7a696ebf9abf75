"""The densities inside an outline, and the type of lung nodule that they make."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctsieve.core.findings import Outline
from ctsieve.core.scan import Mask, Scan, transform
from ctsieve.geometry.masks import IN_PLANE, ROWS_AND_COLUMNS, erode, largest_part

TYPES = ("solid", "part-solid", "ground-glass", "calcified")
SUBSOLID = TYPES[1:3]
METAL = "metal"  # no type of nodule, and so not one that the outliner gives

CALCIUM_HU = 260.0
SOLID_HU = -190.0
GLASS_HU = -430.0
SMALLEST_PART_SOLID_MM = 6.0  # below this, a solid part cannot be told from the blur at the edge
# A slice thicker than this share of the diameter mixes lung into a nodule's every voxel.
THIN_SHARE, MIXING_HU = 0.2, 800.0
SOLID_PART_MM = 2.5
RIM_MM = 2.0
FAINTEST_SOLID_HU = -500.0  # a solid nodule's mean, rim and all
TOO_THICK_MM = 3.5  # thicker slices blur every size, and dilute even a solid nodule below that
SOLID_EDGE_HU, VESSEL_MM = -300.0, 2.0


def nodule_type(hu: NDArray[np.int16], outline: Outline, diameter_mm: float) -> str:
    """One of `TYPES`. `hu` holds the scan's voxels in the outline's box."""
    areas = outline.mask.sum(axis=(1, 2))
    inner = ndimage.binary_erosion(outline.mask, IN_PLANE)
    inner[areas < areas.max() / 2] = False
    values = hu[inner if inner.sum() >= 3 else outline.mask]
    faint, dense, densest = np.percentile(values, (25, 75, 95))
    if dense > CALCIUM_HU:
        return "calcified"
    slice_share = np.linalg.norm(outline.affine[:3, 0]) / diameter_mm
    lost_hu = MIXING_HU * np.clip(slice_share - THIN_SHARE, 0, 0.5)
    if densest + lost_hu < SOLID_HU:
        return "part-solid" if _has_solid_part(hu, outline, inner) else "ground-glass"
    if faint + lost_hu < GLASS_HU and diameter_mm >= SMALLEST_PART_SOLID_MM:
        return "part-solid"
    return "solid"


def consistent_type(kind: str, tissue_hu: float, slice_mm: float, *, has_solid_part: bool) -> str:
    """The type, unless the nodule's own figures contradict it.

    `tissue_hu` is its mean, rim and all, but without a cavity.
    """
    too_faint = tissue_hu < FAINTEST_SOLID_HU and slice_mm <= TOO_THICK_MM
    if kind == "part-solid" or (kind == "solid" and too_faint):
        return "part-solid" if has_solid_part else "ground-glass"
    return kind


def solid_part(hu: NDArray[np.int16], outline: Outline) -> Mask:
    """The largest dense part of a subsolid nodule that is wider than a small vessel, if any."""
    pixels = np.rint(VESSEL_MM / np.linalg.norm(outline.affine[:3, 1:3], axis=0)).astype(int)
    dense = outline.mask & (hu > SOLID_EDGE_HU)
    return largest_part(ndimage.binary_opening(dense, np.ones((1, *pixels.clip(2)), bool)))


def _has_solid_part(hu: NDArray[np.int16], outline: Outline, inner: NDArray[np.bool_]) -> bool:
    """Whether something solid in it is wider than the small vessels that cross ground glass."""
    pixels = np.rint(SOLID_PART_MM / np.linalg.norm(outline.affine[:3, 1:3], axis=0)).astype(int)
    solid = inner & (hu > SOLID_HU)
    return bool(ndimage.minimum_filter(solid, (1, *pixels.clip(2)), mode="constant").any())


def core_mean_hu(scan: Scan, outline: Outline) -> float:
    """The mean without the rim, whose voxels are partly lung and can make soft tissue read as fat.

    NaN if the lesion is all rim.
    """
    steps = np.ceil(RIM_MM / np.linalg.norm(outline.affine[:3, :3], axis=0)).astype(int)
    mask = np.pad(outline.mask, 1)
    inner = erode(mask, steps[0], (0,)) & erode(mask, steps[1:].max(), ROWS_AND_COLUMNS)
    core = np.argwhere(inner) - 1
    if len(core) == 0:
        return np.nan
    return float(scan.sample(transform(outline.affine, core[:: 1 + len(core) // 5000])).mean())
