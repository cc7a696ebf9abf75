"""How far the voxels bear out that a lesion, of any kind, lies at a point."""

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.scan import Floats, Scan

UNKNOWN_DIAMETERS_MM = (6.0, 12.0, 24.0)
NOISE_HU = 20.0
AIR_HU = -800.0  # even a ground-glass nodule is denser
CHANCE_POINTS = 1500
# The log of how much likelier a lesion is than a chance point to be among the given share of
# points that stand out most. These average to a ratio of 1 over chance points, so a wrong frame
# can gather much evidence only by a rare accident.
SHARES = (0.002, 0.03, 0.2)
EVIDENCE = (5.5, 2.4, -0.5, -2.3)
IN_AIR, OUTSIDE = -5.0, -8.0

_STEPS = np.array([step for step in np.ndindex(3, 3, 3) if step != (1, 1, 1)]) - 1.0
_DIRECTIONS = _STEPS / np.linalg.norm(_STEPS, axis=1, keepdims=True)
_CORE = np.vstack([np.zeros(3), _DIRECTIONS[np.abs(_STEPS).sum(axis=1) == 3]])
_GRID = np.indices((11, 11, 11)).reshape(3, -1).T / 5 - 1
_BALL = _GRID[np.linalg.norm(_GRID, axis=1) <= 1]


def evidence(scan: Scan, points_mm: Floats, diameter_mm: float) -> Floats:
    """For each of (N, 3) points, the log odds that it marks a lesion and is no chance point.

    Each is ranked among chance points of the same scan, so no density is assumed of a lesion.
    """
    inside = scan.contains(points_mm)
    result = np.full(len(points_mm), OUTSIDE)
    if inside.any():
        middle = np.random.default_rng(0).uniform(
            (0, 0.15, 0.15), (1, 0.85, 0.85), (CHANCE_POINTS, 3)
        )
        chance = contrast(scan, scan.to_mm(middle * (np.array(scan.hu.shape) - 1)), diameter_mm)
        found = contrast(scan, points_mm[inside], diameter_mm)
        share = (chance >= found[:, None]).mean(axis=1)
        ranked = np.array(EVIDENCE)[np.digitize(share, SHARES, right=True)]
        result[inside] = np.where(in_air(scan, points_mm[inside], diameter_mm), IN_AIR, ranked)
    return result


def contrast(scan: Scan, points_mm: Floats, diameter_mm: float) -> Floats:
    """From 0 to 1, how evenly a ball at each point is denser, or less dense, than all round it."""
    return np.max([_contrast(scan, points_mm, size_mm) for size_mm in _sizes(diameter_mm)], axis=0)


def in_air(scan: Scan, points_mm: Floats, diameter_mm: float) -> NDArray[np.bool_]:
    """Whether there is no tissue at each point, nor a wall round it as a cavity has."""
    size_mm = _sizes(diameter_mm)[0]
    core = scan.sample(points_mm[:, None] + _CORE * 0.2 * size_mm).mean(axis=1)
    wall = np.median(scan.sample(points_mm[:, None] + _DIRECTIONS * 0.4 * size_mm), axis=1)
    return np.asarray(np.maximum(core, wall) < AIR_HU)


def centroid_mm(scan: Scan, point_mm: Floats, diameter_mm: float) -> Floats:
    """The middle of what stands out at a point."""
    size_mm = max(_sizes(diameter_mm), key=lambda size: _contrast(scan, point_mm[None], size)[0])
    core, ring = _densities(scan, point_mm[None], size_mm)
    inner, outer = core.mean(), np.median(ring)
    for _ in range(3):
        points_mm = point_mm + _BALL * (0.6 * size_mm + 1.5)
        weights = ((scan.sample(points_mm) - outer) / (inner - outer or 1.0)).clip(0, 1) ** 2
        point_mm = np.average(points_mm, axis=0, weights=weights + 1e-9)
    return point_mm


def _sizes(diameter_mm: float) -> tuple[float, ...]:
    return (diameter_mm,) if diameter_mm > 0 else UNKNOWN_DIAMETERS_MM


def _densities(scan: Scan, points_mm: Floats, size_mm: float) -> tuple[Floats, Floats]:
    """HU well inside a ball at each point, and just outside it. The scan's edge is no contrast."""
    offsets_mm = np.vstack([_CORE * 0.2 * size_mm, _DIRECTIONS * (0.75 * size_mm + 2)])
    values = scan.sample((points_mm[:, None] + offsets_mm).clip(*scan.bounds_mm))
    return values[:, : len(_CORE)], values[:, len(_CORE) :]


def _contrast(scan: Scan, points_mm: Floats, size_mm: float) -> Floats:
    core, ring = _densities(scan, points_mm, size_mm)
    step = core.mean(axis=1, keepdims=True) - ring
    # A core that varies lies on an edge, and needs a larger step to count as much.
    scale = core.std(axis=1, keepdims=True) + 2 * NOISE_HU
    signed = (step / (np.abs(step) + scale)).mean(axis=1)
    # Dark lesions lie in organs and bones. What is dark among air is an airway or the lung.
    return np.where(core.mean(axis=1) > -200, np.abs(signed), signed.clip(0))
