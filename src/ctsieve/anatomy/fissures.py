"""Where a fissure of one lung may lie, as probabilities.

In each sagittal slab the fissure is a parabola. A parabola is the likelier the more it runs along
a thin bright line, and through a band without vessels, which shows even in thick slices. The slabs
form a Markov chain, so that one with a clear fissure lends its certainty to those beside it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import ndimage
from scipy.special import ndtr

from ctsieve.core.scan import Floats, Mask, Scan, to_index, transform
from ctsieve.geometry.resampling import regridded

Values = NDArray[np.float32]

SLAB_MM, STRIP_MM, LEVEL_MM = 8.0, 8.0, 2.5  # a cell: from side to side, along and across
SAMPLES = (2, 4, 2)  # in a cell, along the same axes
ARM_MM = 80.0  # a tilt and a bend are how far they move the parabola this far from its middle
TILTS_MM, BENDS_MM = np.arange(-48.0, 49, 6), np.arange(-30.0, 31, 6)
DRIFT_MM = (4.0, 5.0, 3.0)  # of tilt, bend and height, from one slab to the next
ROUGH_HU, LINE_HU = 120.0, 30.0  # where each sign saturates
GAP_WEIGHT, LINE_WEIGHT = 6.0, 1.5
SLABS_ALIKE = 2  # so many neighbours count as one against the expected place
STRAY_MM = (12.0, 3.0)  # of a faint and of a clear fissure, from its parabola
END_STRAY_MM = 4.0  # more at the ends of the arms, where the lung has few vessels to go by


@dataclass(frozen=True)
class Expected:
    """Where a fissure usually lies. Height, tilt and bend are a mean and a standard deviation."""

    degrees: float  # by which it rises towards the back
    reach_mm: float  # how far to either side it is sought
    height_mm: tuple[float, float]  # above the lung's centre
    tilt_mm: tuple[float, float]
    bend_mm: tuple[float, float]
    odds: tuple[float, float]  # a slab's log odds where the fissure is faint, and clear


@dataclass(frozen=True, eq=False)
class Fissure:
    """`affine` takes a cell's (slab, strip, level) to LPS.

    `chances` is by slab, tilt, bend and level, and `arms` is each strip's place on the parabola.
    """

    affine: Floats
    arms: Floats
    chances: Floats
    stray_mm: float

    def chance_above(self, points_mm: Floats) -> Floats:
        """The probability that each of (N, 3) LPS points lies on the head's side."""
        chances = []
        for slab, strip, level in to_index(self.affine, points_mm):
            arm = np.interp(strip, np.arange(len(self.arms)), self.arms)
            levels = _rises(np.array([arm])) + np.arange(self.chances.shape[-1])
            nearest = self.chances[int(np.clip(round(slab), 0, len(self.chances) - 1))]
            stray_mm = np.hypot(self.stray_mm, END_STRAY_MM * arm**2)
            chances.append((nearest * ndtr((level - levels) * LEVEL_MM / stray_mm)).sum())
        return np.array(chances)

    @cached_property
    def _mean_levels(self) -> Floats:
        """The mean surface, by slab and strip."""
        heights = self.chances.sum(axis=(1, 2)) @ np.arange(self.chances.shape[-1])
        return heights[:, None] + np.tensordot(self.chances.sum(axis=3), _rises(self.arms))

    def height_mm(self, points_mm: Floats) -> Floats:
        """How far each of (..., 3) LPS points lies on the head's side of the mean surface."""
        *cells, level = np.moveaxis(to_index(self.affine, points_mm), -1, 0)
        surface = ndimage.map_coordinates(self._mean_levels, cells, order=1, mode="nearest")
        return np.asarray((level - surface) * LEVEL_MM)

    def is_above(self, points_mm: Floats) -> Mask:
        return self.height_mm(points_mm) > 0


def find_fissure(
    scan: Scan, lung_mm: Floats, expected: Expected, within: Callable[[Floats], Mask]
) -> Fissure:
    """`lung_mm` is (N, 3) points that fill the lung. Signs count only at points `within`."""
    affine, arms, shape = _cells(lung_mm, expected)
    inside = within(transform(affine, np.moveaxis(np.indices(shape), 0, -1)))
    signs = _signs(scan, affine, inside)
    rises = np.rint(_rises(arms)).astype(int)
    pad = int(np.abs(rises).max())
    shifted = sliding_window_view(np.pad(signs, ((0, 0), (0, 0), (pad, pad))), shape[2], axis=2)
    scores = np.zeros((shape[0], *rises.shape[:2], shape[2]))
    for strip in range(shape[1]):
        scores += shifted[:, strip, pad + rises[..., strip]]
    heights_mm = expected.height_mm[0] + (np.arange(shape[2]) - (shape[2] - 1) / 2) * LEVEL_MM
    grid = np.ix_(TILTS_MM, BENDS_MM, heights_mm)
    usual = (expected.tilt_mm, expected.bend_mm, expected.height_mm)
    surprise = sum(((x - mean) / sd) ** 2 / 2 for x, (mean, sd) in zip(grid, usual, strict=True))
    chances = _chained(scores - surprise / SLABS_ALIKE)
    odds = (chances * scores).sum() / len(scores)
    return Fissure(affine, arms, chances, float(np.interp(odds, expected.odds, STRAY_MM)))


def _rises(arms: Floats) -> Floats:
    """The levels by which each parabola rises, as (tilts, bends, arms)."""
    return (TILTS_MM[:, None, None] * arms + BENDS_MM[:, None] * arms**2) / LEVEL_MM


def _cells(lung_mm: Floats, expected: Expected) -> tuple[Floats, Floats, tuple[int, int, int]]:
    cos, sin = np.cos(np.radians(expected.degrees)), np.sin(np.radians(expected.degrees))
    axes = np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])
    centre_mm = lung_mm.mean(axis=0)
    places = (lung_mm - centre_mm) @ axes
    low, high = places.min(axis=0), places.max(axis=0)
    low[2], high[2] = expected.height_mm[0] + np.array([-1, 1]) * expected.reach_mm
    steps = np.array([SLAB_MM, STRIP_MM, LEVEL_MM])
    counts = np.rint((high - low) / steps).astype(int) + 1
    first = (low + high - (counts - 1) * steps) / 2
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = axes * steps, centre_mm + axes @ first
    return affine, (first[1] + np.arange(counts[1]) * STRIP_MM) / ARM_MM, tuple(counts)


def _signs(scan: Scan, affine: Floats, inside: Mask) -> Values:
    """For each cell, the log odds that a fissure crosses it."""
    finer = np.diag([*(1 / np.array(SAMPLES)), 1])
    finer[:3, 3] = 0.5 / np.array(SAMPLES) - 0.5
    hu = regridded(scan.hu, scan.affine, affine @ finer, tuple(np.multiply(inside.shape, SAMPLES)))
    hu[:, 1:] += hu[:, :-1]
    hu /= 2

    def pooled(values: Values, axis: int, pick: np.ufunc = np.add) -> Values:
        count, values = SAMPLES[axis], np.moveaxis(values, axis, 0)
        result = pick.reduce([values[first::count] for first in range(count)])
        return np.moveaxis(result / count if pick is np.add else result, 0, axis)

    # Vessels make the lung uneven along the fissure's direction, and the fissure itself does not.
    rough = np.minimum(np.abs(hu - np.roll(hu, 2, axis=1)) / ROUGH_HU, 1)
    rough = pooled(pooled(pooled(rough, 0), 1), 2)
    rough = ndimage.uniform_filter1d(rough, 3, axis=2)
    wide = ndimage.uniform_filter1d(rough, 5, axis=2)
    gap = (np.roll(wide, 5, axis=2) + np.roll(wide, -5, axis=2)) / 2 - rough
    flanks = np.maximum(np.roll(hu, 2, axis=2), np.roll(hu, -2, axis=2))
    line = pooled(np.clip((hu - flanks) / LINE_HU, -1, 1), 1)
    line = pooled(pooled(line, 2, np.maximum), 0)
    line = ndimage.maximum_filter1d(line, 2, axis=2)
    deep = ndimage.minimum_filter1d(inside, 5, axis=2, mode="constant")
    flanked = ndimage.minimum_filter1d(inside, 11, axis=2, mode="constant")
    if not flanked.any():
        return np.zeros(inside.shape, np.float32)
    return GAP_WEIGHT * gap * flanked + LINE_WEIGHT * (line - line[deep].mean()) * deep


def _chained(scores: Floats) -> Floats:
    """Each slab's probabilities given the log odds of all slabs: the forward-backward algorithm."""
    odds = np.exp(scores - scores.max(axis=(1, 2, 3), keepdims=True), dtype=np.float64)
    tilts, bends, levels = (
        np.exp(-((np.subtract.outer(values, values) / drift) ** 2) / 2)
        for values, drift in zip(
            (TILTS_MM, BENDS_MM, np.arange(odds.shape[3]) * LEVEL_MM), DRIFT_MM, strict=True
        )
    )
    chances = odds.copy()
    for order in (range(len(odds)), range(len(odds))[::-1]):
        carried = np.ones(odds.shape[1:])
        for slab in order:
            chances[slab] *= carried
            carried = np.tensordot(tilts, bends @ (carried * odds[slab]) @ levels, 1)
            carried = carried / carried.max() + 1e-30
    return chances / chances.sum(axis=(1, 2, 3), keepdims=True)
