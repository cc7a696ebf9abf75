"""Grids: where the pixels of a view lie, before it is posed."""

from __future__ import annotations

from functools import cache

import numpy as np

from ctsieve.core.scan import Floats
from ctsieve.recipe.tier_two import Layout, ViewFields

X, Y, Z = np.eye(3)
_HALF = np.sqrt(0.5)

# Each plane's directions down its rows and along its columns: axial, sagittal, coronal, and then
# the six diagonal planes of symmetry of a cube.
PLANES = (
    (Y, X),
    (Z, Y),
    (Z, X),
    *(
        (a, (b + sign * c) * _HALF)
        for a, b, c in ((Z, X, Y), (Y, X, Z), (X, Y, Z))
        for sign in (1, -1)
    ),
)
PLANE_COUNTS = {"axial": 1, "2.5d": 3, "nine-plane": 9}


def view_shape(recipe: ViewFields) -> tuple[int, ...]:
    """(C, H, W), or (C, D, H, W) for a cube."""
    return grid(recipe.layout, recipe.view_pixels, recipe.native_pixels).shape[:-1]


@cache
def grid(layout: Layout, pixels: int, whole_steps: bool = False, fovea: float = 0.0) -> Floats:
    """Read-only (C, [D,] H, W, 3) offsets along x, y and z, in pixels from the view's centre.

    With `whole_steps` the centre is a pixel, so that native pixels are copied and not blended.
    With a `fovea`, the pixels at the centre are smaller by that share, and the outer ones larger.
    """
    steps = np.arange(pixels) - (pixels // 2 if whole_steps else (pixels - 1) / 2)
    if fovea:
        steps = steps * (1 - fovea + fovea * (2 * steps / pixels) ** 2)
    planes = np.array([steps[:, None, None] * down + steps[:, None] * on for down, on in PLANES])
    if layout == "3d":
        points = (planes[0] + steps[:, None, None, None] * Z)[None]
    elif layout == "three-slice":
        points = np.array([planes[0] - Z, planes[0], planes[0] + Z])
    else:
        points = planes[: PLANE_COUNTS[layout]]
    points.flags.writeable = False
    return points
