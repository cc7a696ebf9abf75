"""A lesion's rough surface, from rays cast outwards from its centre.

A ray that runs into a vessel or a wall ends late or never. A smooth surface fitted to the other
rays stands in for it, so the envelope cuts attachments off where they meet the lesion.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from ctsieve.anatomy.region import Region
from ctsieve.core.scan import Floats, Scan
from ctsieve.geometry.kernel import render
from ctsieve.measure.surface import sphere
from ctsieve.measure.thresholds import SOFT_TISSUE_HU, Levels, find_levels

RAYS, STEPS = 256, 48
REACH = 2.0  # radii
CORE = 0.8  # radii
MIN_FREE_SHARE = 0.3  # of the rays must end, or the lesion has no surface of its own
LOBE = 1.4  # how far beyond the smooth surface a ray may end and still be the lesion's
STIFFNESS = (0.08, 0.04)  # against shifting and against stretching the smooth surface
CAVITY_WALL_HU, CAVITY_SHARE = -400.0, 0.85
MASS_RADIUS_MM = 10.0  # the rays of a larger lesion can cross the chest wall
LATITUDES = 32


@dataclass(frozen=True, eq=False)
class Envelope:
    """A radius for each ray about `centre_mm`. `free` marks the rays that ended on an edge."""

    centre_mm: Floats
    radii_mm: Floats
    free: NDArray[np.bool_]
    levels: Levels

    @property
    def radius_mm(self) -> float:
        """The radius of a ball of the same volume."""
        return float(np.cbrt(np.mean(self.radii_mm**3)))

    @property
    def points_mm(self) -> Floats:
        return self.centre_mm + sphere(RAYS) * self.radii_mm[:, None]

    def depth(self, x: Floats, y: Floats, z: Floats) -> Floats:
        """Offsets from the centre as fractions of the way to the envelope: 1 is on it."""
        table = (_map_weights() @ self.radii_mm).astype(np.float32)
        across = np.sqrt(x * x + y * y)
        scale = np.float32(LATITUDES / np.pi * (1 - 1e-6))
        row = (np.arctan2(across, z) * scale).astype(np.intp)
        column = ((np.arctan2(y, x) + np.float32(np.pi)) * scale).astype(np.intp)
        return np.sqrt(across * across + z * z) / table[row * 2 * LATITUDES + column]


@dataclass(frozen=True)
class Guess:
    """What a search starts from. `trust` weighs the radius against all the rays together."""

    region: str
    lungs: Region | None
    radius_mm: float
    trust: float = 0.0
    densest_hu: float = SOFT_TISSUE_HU


def sampled(scan: Scan, points_mm: Floats) -> Floats:
    return render(scan.hu, np.linalg.inv(scan.affine)[None, :3], points_mm)[0].astype(np.float64)


def cast(scan: Scan, centre_mm: Floats, radius_mm: float, guess: Guess) -> Envelope | None:
    """The envelope about a point, taking the lesion to be about `radius_mm` in size."""
    step_mm = (REACH * radius_mm + 3) / STEPS
    along_mm = (np.arange(STEPS) + 0.5) * step_mm
    points = centre_mm + sphere(RAYS)[:, None] * along_mm[:, None]
    hu, seen = sampled(scan, points), scan.contains(points)
    core = seen & (along_mm < max(CORE * radius_mm, 1.5)) & (along_mm > 0.2 * radius_mm)
    around = seen & (along_mm > 1.3 * radius_mm + 1)
    levels = find_levels(hu[core], hu[around], guess.region, guess.densest_hu)
    hollow = False
    if levels is None and guess.region == "lung":
        # A cavitary nodule has air for a core, and a wall on every side.
        wall_hu = hu[:, along_mm < 1.3 * radius_mm].max(axis=1)
        if hollow := bool(np.mean(wall_hu > CAVITY_WALL_HU) > CAVITY_SHARE):
            levels = find_levels(wall_hu, hu[around], guess.region, guess.densest_hu)
    if levels is None:
        return None
    # A ray ends where its tally of lesion over background peaks, which carries it across noise,
    # a bronchus or a cavity. Beyond the expected radius a gap counts for more: it ends the lesion.
    inside = levels.holds(hu) & seen
    gap_cost = np.where(along_mm < 0.7 * radius_mm, 0.3, 6.0)
    if hollow:
        inside |= (np.cumsum(inside, axis=1) == 0) & inside.any(axis=1, keepdims=True)
    tally = np.cumsum(np.where(inside, 1.0, -gap_cost), axis=1)
    last = tally.argmax(axis=1)
    cut_off = ~seen[np.arange(RAYS), np.minimum(last + 1, STEPS - 1)]  # by the scan's end
    ended = (last < STEPS - 2) & (tally.max(axis=1) > 0) & ~cut_off
    lengths = (last + 1) * step_mm
    if guess.lungs is not None and radius_mm > MASS_RADIUS_MM:
        beyond_mm = lengths[:, None, None] + np.array([[2.0], [5.0], [8.0]])
        ended &= guess.lungs.in_mask(centre_mm + sphere(RAYS)[:, None] * beyond_mm).any(axis=1)
    if ended.sum() <= MIN_FREE_SHARE * max((~cut_off).sum(), RAYS / 4):
        return None
    smooth = _smooth_surface(lengths, ended, guess.radius_mm, guess.trust)
    free = ended & (lengths < LOBE * smooth + 0.3)
    radii = np.where(free, lengths, smooth)
    return Envelope(centre_mm, np.median(radii[_neighbours()], axis=1), free, levels)


def _smooth_surface(
    lengths_mm: Floats, ended: NDArray[np.bool_], prior_mm: float, trust: float
) -> Floats:
    """Fit the log radius with harmonics up to order two, giving long rays less and less say."""
    basis, target = _harmonics(), np.log(lengths_mm)
    ridge = RAYS * np.array([trust, *[STIFFNESS[0]] * 3, *[STIFFNESS[1]] * 5])
    pull = np.eye(9)[0] * ridge[0] * np.log(prior_mm)
    fit = np.full(RAYS, np.percentile(target[ended], 40))
    for _ in range(5):
        excess = target - fit
        weights = ended / (1 + (excess / np.where(excess > 0, np.log(LOBE), 0.6)) ** 4)
        normal = basis.T @ (basis * weights[:, None]) + np.diag(ridge + 1e-9)
        fit = basis @ np.linalg.solve(normal, basis.T @ (weights * target) + pull)
    return np.exp(fit)


@cache
def _neighbours() -> NDArray[np.intp]:
    return np.argsort(-sphere(RAYS) @ sphere(RAYS).T, axis=1)[:, :7]


@cache
def _harmonics() -> Floats:
    x, y, z = sphere(RAYS).T
    basis = np.stack([x**0, x, y, z, x * y, x * z, y * z, x * x - y * y, 3 * z * z - 1], axis=1)
    return basis / np.sqrt(np.mean(basis**2, axis=0))


@cache
def _map_weights() -> Floats:
    """Weights that carry the rays' values to a grid of latitudes and longitudes."""
    angles = (np.arange(2 * LATITUDES) + 0.5) * np.pi / LATITUDES
    polar, turn = np.meshgrid(angles[:LATITUDES], angles - np.pi, indexing="ij")
    cells = np.stack([np.sin(polar) * np.cos(turn), np.sin(polar) * np.sin(turn), np.cos(polar)])
    weights = np.exp(RAYS / 4 * (cells.reshape(3, -1).T @ sphere(RAYS).T - 1))
    return weights / weights.sum(axis=1, keepdims=True)
