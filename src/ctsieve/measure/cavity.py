"""Air that a lesion encloses, as in a cavity or a cyst."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from ctsieve.core.findings import Outline
from ctsieve.core.scan import Mask, Scan
from ctsieve.geometry.masks import IN_PLANE, ROWS_AND_COLUMNS, dilate, filled
from ctsieve.measure.axes import axial_axes_mm
from ctsieve.measure.lesion import first_voxel
from ctsieve.measure.window import Values

MARGIN_MM = 3.0  # an outline may hold only a part of a thin wall
AIR_BELOW_HU = -700.0
WALL_LEVELS_HU = (-200.0, -400.0, -550.0, -625.0, -700.0)
LEAST_DEPTH_HU = 150.0  # of the air below its wall, which noise in ground glass does not reach
OWN_WALL_SHARE = 0.6  # with less, it is lung between the lesion and its neighbours
SMALLEST_MM = 2.0
SMOOTHED_MM = 0.5


def cavity_width_mm(scan: Scan, outline: Outline) -> float:
    """The long axis of the widest air space that the lesion encloses, or 0 if there is none."""
    first = first_voxel(scan, outline)
    margin = np.ceil(MARGIN_MM / scan.spacing_mm).astype(int)
    low = np.maximum(first - margin, 0)
    hu = scan.hu[tuple(map(slice, low, first + outline.mask.shape + margin))].astype(np.float32)
    own = np.zeros(hu.shape, bool)
    own[tuple(map(slice, first - low, first - low + outline.mask.shape))] = outline.mask
    own = dilate(own)
    hu = ndimage.gaussian_filter(hu, (0, *(SMOOTHED_MM / scan.spacing_mm[1:])), truncate=2)
    widths_mm = [0.0]
    for level in WALL_LEVELS_HU:
        wall = hu > level
        holes = filled(wall) & ~wall
        deep = holes & (hu < min(AIR_BELOW_HU, level - LEAST_DEPTH_HU))
        if deep.any():
            labels, _ = ndimage.label(holes, IN_PLANE)
            widths_mm += [_width_mm(labels == n, hu, own, scan) for n in np.unique(labels[deep])]
    return max(widths_mm)


def _width_mm(hole: Mask, hu: Values, own: Mask, scan: Scan) -> float:
    """Of a hole in one slice. It is 0 unless the lesion surrounds it, above and below as well."""
    k, j, i = np.argwhere(hole)[hu[hole].argmin()]
    air_hu, hole, plane = hu[k, j, i], hole[k : k + 1], hu[k : k + 1]
    rim = dilate(hole, 2, ROWS_AND_COLUMNS) & ~hole
    covers = own[:, j, i] & (hu[:, j, i] > air_hu + LEAST_DEPTH_HU)
    if own[k : k + 1][rim].mean() < OWN_WALL_SHARE or not (covers[:k].any() and covers[k:].any()):
        return 0.0
    edge_hu = (air_hu + np.percentile(plane[rim], 75)) / 2
    long_mm, short_mm = axial_axes_mm(Outline(hole & (plane < edge_hu), scan.affine))
    return long_mm if short_mm >= SMALLEST_MM else 0.0
