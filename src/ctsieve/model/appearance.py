"""What a place in a scan looks like, as statistics of the shells around it.

They depend on no network, so every model can use them, and they see densities beyond the experts'
window. They do not change when the place is turned about z, and no picture can be made from them.
"""

from __future__ import annotations

from functools import cache

import numpy as np
from numpy.polynomial.legendre import Legendre
from numpy.typing import NDArray

from ctsieve.core.scan import Floats, Scan

# Models store these statistics. To change them is to change the format of a model.
RADII_MM = (0.8, 1.6, 2.5, 3.5, 5.0, 7.0, 10.0, 14.0)
DIRECTIONS = 96
DEGREES = (1, 2, 3, 4)  # of the spherical harmonics: lopsided, long or flat, and finer shapes
QUANTILES = (0.1, 0.5, 0.9)
DENSE_FROM_HU, DENSE_UNIT_HU = 150.0, 300.0
SIZE = len(RADII_MM) * (len(QUANTILES) + len(DEGREES) + 5)
AT_ONCE = 500


def appearances(scan: Scan, centres_mm: Floats, window_hu: tuple[float, float]) -> Floats:
    """(N, SIZE) numbers for (N, 3) LPS points. Each is roughly a share of the window."""
    parts = np.split(centres_mm, range(AT_ONCE, len(centres_mm), AT_ONCE))
    shells_mm = np.multiply.outer(RADII_MM, _directions())
    return np.concatenate(
        [_statistics(scan.sample(part[:, None, None] + shells_mm), window_hu) for part in parts]
    )


def _statistics(hu: Floats, window_hu: tuple[float, float]) -> Floats:
    """From HU of shape (N, shells, directions)."""
    low, high = window_hu
    values = ((hu - low) / (high - low)).clip(0, 1)
    dense = np.log1p((hu - DENSE_FROM_HU).clip(0) / DENSE_UNIT_HU)
    mean = values.mean(axis=2)
    varying = values - mean[..., None]
    # By the addition theorem, this is the amplitude of each degree, whatever the orientation.
    shapes = [np.sqrt(((varying @ k) * varying).sum(axis=2).clip(0)) for k in _kernels()]
    upright = varying @ Legendre.basis(2)(_directions()[:, 2]) * np.sqrt(5) / DIRECTIONS
    quantiles = np.quantile(values, QUANTILES, axis=2)
    columns = [mean, *quantiles, *shapes, upright, varying.std(axis=2)]
    return np.stack([*columns, dense.mean(axis=2), dense.max(axis=2)], 2).reshape(-1, SIZE)


@cache
def _directions() -> Floats:
    """An even spread over the sphere: Fibonacci's lattice."""
    number = np.arange(DIRECTIONS) + 0.5
    z, angle = 1 - 2 * number / DIRECTIONS, np.pi * (1 + np.sqrt(5)) * number
    return np.column_stack(
        [np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z]
    )


@cache
def _kernels() -> list[NDArray[np.float64]]:
    cosines = _directions() @ _directions().T
    return [(2 * n + 1) * Legendre.basis(n)(cosines) / DIRECTIONS**2 for n in DEGREES]
