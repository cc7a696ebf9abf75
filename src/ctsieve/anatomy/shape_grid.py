"""The grid on which the shape network sees a pair of lungs, whatever their size."""

from __future__ import annotations

import numpy as np

from ctsieve.core.scan import Floats

SHAPE = (80, 64, 80)  # towards S, P and L. An adult's voxel is about 4 mm.
MAP_SHAPE = (40, 32, 40)  # of what the network puts out
FILL = 0.88  # the share of the grid that the lungs span, along the axis where they span most
MAPS = ("missing", "mass", "left")
TO_INPUT = np.array([[2, 0, 0, 0.5], [0, 2, 0, 0.5], [0, 0, 2, 0.5], [0, 0, 0, 1]])


def grid_around(points: Floats, fill: float) -> Floats:
    """The affine from the grid into the space of (N, 3) points, which lie in its middle."""
    low, high = points.min(axis=0), points.max(axis=0)
    step = ((high - low + 1) / SHAPE).max() / fill
    affine = np.diag([step, step, step, 1.0])
    affine[:3, 3] = (low + high - step * (np.array(SHAPE) - 1)) / 2
    return affine
