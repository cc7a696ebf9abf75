"""A lesion's surface: points on it, its voxels on other grids, and its longest axis."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.findings import Outline
from ctsieve.core.scan import Floats, transform
from ctsieve.geometry.masks import bounding_box
from ctsieve.geometry.resampling import regridded

DIRECTIONS = 400  # none is more than 7 degrees from any axis, which costs under 1% of its length
MOST_POINTS = 4000
# The faces of a mask's voxels stick out beyond the smooth surface that they stand for.
MASK_LEVEL = 0.7


@cache
def sphere(count: int) -> Floats:
    """Unit vectors that are spread evenly, as (count, 3): a Fibonacci lattice."""
    z = 1 - (2 * np.arange(count) + 1) / count
    turn = np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.stack([np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z], 1)


def surface_points(values: NDArray[Any], level: float, affine: Floats) -> Floats:
    """The (N, 3) LPS points at which `values` cross `level` between two voxels."""
    box = bounding_box(values >= level, 1)
    padded, points = np.pad(values[box].astype(np.float32), 1), []
    inside = padded >= level
    for step in np.eye(3, dtype=int):
        index = np.argwhere(np.diff(inside, axis=int(step.argmax())))
        near, far = padded[tuple(index.T)], padded[tuple((index + step).T)]
        points.append(index + ((level - near) / (far - near))[:, None] * step)
    index = np.concatenate(points) + [span.start - 1 for span in box]
    return transform(affine, index[:: 1 + len(index) // MOST_POINTS])


def outline_surface(outline: Outline) -> Floats:
    return surface_points(outline.mask, MASK_LEVEL, outline.affine)


def outline_shares(outline: Outline, affine: Floats, shape: tuple[int, ...]) -> NDArray[np.float32]:
    """The outline on another grid, as each voxel's share from 0 to 1."""
    padded = outline.affine.copy()
    padded[:3, 3] = transform(padded, (-1, -1, -1))
    return regridded(np.pad(outline.mask, 1).astype(np.int16), padded, affine, shape, fill=0)


def longest_axis_mm(points_mm: Floats) -> float:
    """The largest width of (N, 3) points in any direction: the Feret diameter."""
    half = sphere(DIRECTIONS)[: DIRECTIONS // 2].astype(np.float32)
    return float(np.ptp((points_mm - points_mm[0]).astype(np.float32) @ half.T, axis=0).max())
