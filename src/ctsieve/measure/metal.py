"""Markers, clips and coils: metal is no lesion, but tissue around it is."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ctsieve.core.findings import Outline
from ctsieve.core.scan import Floats, Scan, transform
from ctsieve.geometry.masks import ROWS_AND_COLUMNS, bounding_box, dilate, parts_touching
from ctsieve.measure.axes import axial_axes_mm
from ctsieve.measure.density import METAL
from ctsieve.measure.lesion import OutlinedLesion, ball_diameter_mm, hu_in_box
from ctsieve.measure.outline import box_around, moved

METAL_HU = 2900.0  # scales of 12 bits end at 2,976 or 3,071, which calcium hardly reaches
# What is only a few slices tall is diluted by lung, be it metal or calcium.
DILUTED_SLICES, DILUTED_HU = (1.0, 3.5), 1100.0
BLOOM_HU = 400  # what is this dense and joins metal is its blur
AT_POINT_MM, BLOOM_MM = 2.0, 6.0
TISSUE_HU, EMBEDDED_SHARE = -500, 0.75
FAINTEST_HU = -750  # of ground glass
# Tissue that lies around metal, and tissue that only touches it, as a vessel may.
AROUND_SHARE, SMALLEST_AROUND_MM, SMALLEST_BESIDE_MM = 0.25, 3.0, 4.5


@dataclass(frozen=True, eq=False)
class Metal:
    """`bloom` is the metal with all the voxels that its blur has spoiled.

    In `cleared`, the scan, each of those has the value of the nearest unspoiled voxel. Metal
    that `is_embedded` has tissue nearly all round it.
    """

    outline: Outline
    bloom: Outline
    cleared: Scan
    is_embedded: bool

    def leaves_tissue(self, lesion: OutlinedLesion) -> bool:
        """Whether a lesion of the cleared scan joins the metal, and is more than was filled in."""
        points_mm = transform(lesion.outline.affine, np.argwhere(lesion.outline.mask))
        seen_share = float((~self.bloom.contains(points_mm)).mean())
        shell = dilate(self.bloom.mask) & ~self.bloom.mask
        shell_mm = transform(self.bloom.affine, np.argwhere(shell))
        joined = lesion.outline.contains(shell_mm) & (self.cleared.sample(shell_mm) > FAINTEST_HU)
        least_mm = SMALLEST_AROUND_MM if joined.mean() >= AROUND_SHARE else SMALLEST_BESIDE_MM
        return bool(joined.any()) and ball_diameter_mm(lesion.volume_mm3 * seen_share) >= least_mm

    def as_lesion(self, outlined: OutlinedLesion | None) -> OutlinedLesion:
        """What was `outlined` as calcium keeps its size, since the next scan may type it so."""
        if outlined is not None and outlined.type == "calcified":
            return replace(outlined, type=METAL)
        return OutlinedLesion.of_voxels(self.outline, METAL, axial_axes_mm(self.outline))


def metal_at(scan: Scan, point_mm: Floats, lesion: OutlinedLesion | None) -> Metal | None:
    """The metal at an LPS point or in the lesion there, if there is any."""
    corners_mm, level_hu = point_mm + AT_POINT_MM * np.array([[-1], [1]]), METAL_HU
    found = (scan.hu[box_around(scan, corners_mm)] >= METAL_HU).any()
    if lesion is not None:
        outline = lesion.outline
        if lesion.type == "calcified":
            slices = ball_diameter_mm(lesion.volume_mm3) / scan.spacing_mm.max()
            level_hu = float(np.interp(slices, DILUTED_SLICES, (DILUTED_HU, METAL_HU)))
        found |= (hu_in_box(scan, outline)[outline.mask] >= level_hu).any()
        corners_mm = np.r_[corners_mm, transform(outline.affine, [(0, 0, 0), outline.mask.shape])]
    if not found:
        return None
    reach_mm = BLOOM_MM + scan.spacing_mm.max()
    box = box_around(scan, np.r_[corners_mm - reach_mm, corners_mm + reach_mm])
    hu, affine = scan.hu[box], moved(scan.affine, box)
    metal = parts_touching(hu > BLOOM_HU, hu >= level_hu, in_plane=False)
    bloom = dilate(dilate(metal, 1, ROWS_AND_COLUMNS), 1, (0,))
    if bloom.all():
        return None
    nearest = ndimage.distance_transform_edt(
        bloom, scan.spacing_mm, return_distances=False, return_indices=True
    )
    cleared = scan.hu.copy()
    cleared[box] = hu[tuple(nearest)]
    tight = bounding_box(metal)
    return Metal(
        Outline(metal[tight], moved(affine, tight)),
        Outline(bloom, affine),
        replace(scan, hu=cleared),
        bool((hu[dilate(bloom) & ~bloom] > TISSUE_HU).mean() > EMBEDDED_SHARE),
    )
