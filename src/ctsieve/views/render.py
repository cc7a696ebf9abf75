"""Views of candidates, as the networks take them. Training and inference share this code."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.scan import Floats, Scan
from ctsieve.geometry.kernel import render
from ctsieve.recipe import Recipe
from ctsieve.views.grids import PLANE_COUNTS, grid, view_shape
from ctsieve.views.poses import Poses

SPACING_TOLERANCE_MM = 0.01  # slices 5 mm apart are often stored as 4.9999
HALF_VOXEL = 0.5 + 1e-6  # a centre midway between voxels rounds one way in every file format


def render_each(
    scan: Scan, centres_mm: Floats, poses: Poses, recipe: Recipe, *, zooms: Floats | None = None
) -> NDArray[np.float32]:
    """One view for each of P centres and its own pose, as (P, C, [D,] H, W).

    The window is mapped to 0..1. `zooms` (P,) multiply each pose's scale and shift.
    """
    layout = recipe.layout
    thickest = recipe.axial_from_mm
    if thickest is not None and scan.spacing_mm[0] >= thickest - SPACING_TOLERANCE_MM:
        poses = poses.flattened()
        layout = "axial" if layout in PLANE_COUNTS else layout
    zooms = np.ones(len(poses)) if zooms is None else zooms
    place = _in_native_pixels if recipe.native_pixels else _in_millimetres
    matrices = place(scan, centres_mm, poses.zoomed(zooms), recipe)
    offsets = grid(layout, recipe.view_pixels, recipe.native_pixels, recipe.fovea)
    window: dict[str, Any] = {"window_hu": recipe.window_hu, "window_first": recipe.window_first}
    if recipe.interpolation == "linear":
        views = render(scan.hu, matrices, offsets, **window)
    else:
        from ctsieve.geometry.bspline import render_bspline

        views = render_bspline(scan.hu, matrices, offsets, centres_mm, **window)
    return views if layout == recipe.layout else np.repeat(views, view_shape(recipe)[0], axis=1)


def _in_millimetres(scan: Scan, centres_mm: Floats, poses: Poses, recipe: Recipe) -> Floats:
    """(P, 3, 4) matrices from a grid's offsets to array indices."""
    pixel_mm = poses.scales_mm / recipe.view_pixels
    steps = np.linalg.inv(scan.affine[:3, :3]) @ poses.turns * pixel_mm[:, None, None]
    return np.dstack([steps, scan.to_index(centres_mm + poses.shifts_mm)])


def _in_native_pixels(scan: Scan, centres_mm: Floats, poses: Poses, recipe: Recipe) -> Floats:
    """The same, where a step is one voxel of the scan and the centre is the nearest voxel."""
    steps = poses.flattened().turns[:, ::-1].copy()
    steps[:, :, :2] *= (poses.scales_mm / recipe.scales_mm[0])[:, None, None]
    return np.dstack([steps, np.floor(scan.to_index(centres_mm + poses.shifts_mm) + HALF_VOXEL)])
