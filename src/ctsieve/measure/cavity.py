"""Air that a lesion encloses, as in a cavity or a cyst."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ctsieve.core.findings import Outline
from ctsieve.core.scan import Scan
from ctsieve.geometry.masks import IN_PLANE, ROWS_AND_COLUMNS, dilate, filled
from ctsieve.measure.axes import axial_axes_mm
from ctsieve.measure.lesion import first_voxel

MARGIN_MM = 3.0  # an outline may hold only a part of a thin wall
AIR_BELOW_HU = -700.0
WALL_LEVELS_HU = (-200.0, -400.0, -550.0, -700.0)  # densest first
LEAST_DEPTH_HU = 200.0  # of the air below its wall, which noise in ground glass does not reach
OWN_WALL_SHARE = 0.6  # with less, it is lung between the lesion and its neighbours
SMALLEST_MM = 2.0
SMOOTHED_MM = 0.5


@dataclass(frozen=True)
class Cavity:
    """`wall_hu` is a density that the wall exceeds all the way round."""

    width_mm: float
    wall_hu: float


def widest_cavity(scan: Scan, outline: Outline) -> Cavity | None:
    """The widest air space that the lesion surrounds in an axial slice, if there is one."""
    first = first_voxel(scan, outline)
    margin = np.r_[0, np.ceil(MARGIN_MM / scan.spacing_mm[1:])].astype(int)
    low = np.maximum(first - margin, 0)
    hu = scan.hu[tuple(map(slice, low, first + outline.mask.shape + margin))].astype(np.float32)
    own = np.zeros(hu.shape, bool)
    own[tuple(map(slice, first - low, first - low + outline.mask.shape))] = outline.mask
    own = dilate(own, 1, ROWS_AND_COLUMNS)
    hu = ndimage.gaussian_filter(hu, (0, *(SMOOTHED_MM / scan.spacing_mm[1:])), truncate=2)
    widest = None
    for level in WALL_LEVELS_HU:
        wall = hu > level
        holes = filled(wall) & ~wall
        deep = holes & (hu < min(AIR_BELOW_HU, level - LEAST_DEPTH_HU))
        if not deep.any():
            continue
        labels, _ = ndimage.label(holes, IN_PLANE)
        for label in np.unique(labels[deep]):
            k = int((labels == label).any(axis=(1, 2)).argmax())
            hole, plane = labels[k : k + 1] == label, hu[k : k + 1]
            near = dilate(hole, 2, ROWS_AND_COLUMNS)
            if own[k : k + 1][dilate(hole, 1, ROWS_AND_COLUMNS) & ~hole].mean() < OWN_WALL_SHARE:
                continue
            # The edge lies half-way between the air and its wall.
            edge_hu = (plane[hole].min() + np.percentile(plane[near & ~hole], 75)) / 2
            width_mm = axial_axes_mm(Outline(hole & (plane < edge_hu), scan.affine))[0]
            if width_mm >= SMALLEST_MM and (widest is None or width_mm > widest.width_mm + 1):
                widest = Cavity(width_mm, level)
    return widest
