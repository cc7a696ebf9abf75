"""One outline for all of a mass, where an outline from one point holds only a lobe of it."""

from __future__ import annotations

from itertools import product

import numpy as np

from ctsieve.anatomy.airless import TISSUE_ABOVE_HU, AirlessPart, MissingLung
from ctsieve.core.findings import Outline
from ctsieve.core.scan import Floats, Scan, transform
from ctsieve.geometry.masks import bounding_box, filled, largest_part
from ctsieve.geometry.resampling import regridded
from ctsieve.measure.axes import axial_axes_mm
from ctsieve.measure.lesion import OutlinedLesion, first_voxel
from ctsieve.measure.outline import box_around, moved

SMALLEST_ML = 14.0  # a ball of 30 mm
LOBE_SHARE = 0.15  # of a part, in an outline that is one of its lobes


def whole_mass(
    scan: Scan, point_mm: Floats, lesion: OutlinedLesion | None, missing: MissingLung
) -> OutlinedLesion | None:
    """The lesion, grown to the piece of missing lung that it is a part of, if there is one."""
    for piece in (*missing.masses, *missing.parts):
        if piece.volume_ml < SMALLEST_ML or not piece.is_mass_like:
            continue
        left = len(piece.points_beyond([lesion.outline] if lesion else [])) / len(piece.points_mm)
        is_in_mass = piece in missing.masses and bool(piece.outline.contains(point_mm))
        if (is_in_mass or left < 1 - LOBE_SHARE) and not piece.is_explained(left):
            lesion = _joined(scan, piece, lesion) or lesion
    return lesion


def _joined(scan: Scan, piece: AirlessPart, lesion: OutlinedLesion | None) -> OutlinedLesion | None:
    """The piece's tissue and the lesion. Where it borders on other tissue, its edge is a guess."""
    outlines = [piece.outline, *([lesion.outline] if lesion else [])]
    corners_mm = [
        transform(each.affine, list(product(*((-1, size) for size in each.mask.shape))))
        for each in outlines
    ]
    box = box_around(scan, np.concatenate(corners_mm))
    hu, affine = scan.hu[box], moved(scan.affine, box)
    padded = piece.outline.affine.copy()
    padded[:3, 3] = transform(padded, (-1, -1, -1))
    coarse = np.pad(piece.outline.mask, 1).astype(np.int16)
    # Reaching past the coarse voxels lets the scan's own densities draw the edge against lung.
    mask = (regridded(coarse, padded, affine, hu.shape, fill=0) > 0.2) & (hu > TISSUE_ABOVE_HU)
    if lesion:
        first = first_voxel(scan, lesion.outline) - [span.start for span in box]
        mask[tuple(map(slice, first, first + lesion.outline.mask.shape))] |= lesion.outline.mask
    if not mask.any():
        return None
    mask = filled(largest_part(mask))
    tight = bounding_box(mask)
    outline = Outline(mask[tight], moved(affine, tight))
    return OutlinedLesion.of_voxels(outline, "solid", axial_axes_mm(outline), leaked=True)
