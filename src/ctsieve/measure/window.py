"""What the outliner sees and says: a small cube that is scaled to the lesion.

The network takes (n, 3, 24, 24, 24): the lung window, calcium, and the voxels' size. It gives
(n, 2 * 24**3 + 4): each voxel's share of lesion and of solid part, then each type's probability.
The solid part's shares only inform the type.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.scan import AIR_HU, Floats, Scan
from ctsieve.geometry.kernel import render

Values = NDArray[np.float32]
Network = Callable[[Values], Values]

SIZE = 24
WIDTHS, MARGIN_MM = 2.0, 8.0  # a window is so many lesions wide, and this much more
LUNG_HU, CALCIUM_HU = (-1024.0, 200.0), (100.0, 900.0)
LARGEST_TOLD_MM = 2.0  # above this voxel size all lesions look alike, so nodules teach masses
MOST_SAMPLES = 3  # along each edge of a voxel


def window_at(centre_mm: Floats, size_mm: float) -> Floats:
    """The affine of the window for a lesion of about this size. Its axes run to S, P and L."""
    affine = np.eye(4)
    affine[:3, :3] = (WIDTHS * size_mm + MARGIN_MM) / SIZE * np.eye(3)[::-1]
    affine[:3, 3] = centre_mm - affine[:3, :3].sum(axis=1) * (SIZE - 1) / 2
    return affine


def step_mm(window: Floats) -> float:
    return float(np.cbrt(abs(np.linalg.det(window[:3, :3]))))


def seen_through(window: Floats, scan: Scan, *, fill: float = AIR_HU) -> Values:
    """The scan's values in a window. A large voxel is a mean, lest noise and vessels alias."""
    change = (np.linalg.inv(scan.affine) @ window)[:3]
    counts = np.ceil(np.linalg.norm(change[:, :3], axis=0) / 1.6).clip(1, MOST_SAMPLES).astype(int)
    offsets = (np.indices(counts).reshape(3, -1).T + 0.5) / counts - 0.5
    matrices = np.tile(change, (len(offsets), 1, 1))
    matrices[:, :, 3] += offsets @ change[:, :3].T
    return render(scan.hu, matrices, voxel_indices(), fill=fill).mean(axis=0)


def channels(hu: Values, voxel_mm: float) -> Values:
    """The network's input for one window."""
    given = np.empty((3, *hu.shape), np.float32)
    given[0] = 2 * ((hu - LUNG_HU[0]) / (LUNG_HU[1] - LUNG_HU[0])).clip(0, 1) - 1
    given[1] = 2 * ((hu - CALCIUM_HU[0]) / (CALCIUM_HU[1] - CALCIUM_HU[0])).clip(0, 1)
    given[2] = np.log(min(voxel_mm, LARGEST_TOLD_MM))
    return given


def parts_of(output: Values) -> tuple[Values, Values]:
    """The network's output as (n, 2, 24, 24, 24) shares and (n, 4) probabilities of types."""
    return output[:, : 2 * SIZE**3].reshape(-1, 2, SIZE, SIZE, SIZE), output[:, 2 * SIZE**3 :]


@cache
def voxel_indices() -> Values:
    return np.moveaxis(np.indices((SIZE,) * 3, np.float32), 0, -1)


def centre_and_size(points_mm: Floats, shares: NDArray[Any]) -> tuple[Floats, float]:
    """A lesion's centroid, and the diameter of a ball that is as spread out as it is."""
    weights = shares / shares.sum(dtype=np.float64)
    centre_mm = weights @ points_mm
    spread = weights @ ((points_mm - centre_mm) ** 2).sum(axis=1)
    return centre_mm, float(np.sqrt(spread * 20 / 3))
