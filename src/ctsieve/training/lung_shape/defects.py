"""The ways in which a lung loses air. Each says which of a lung's points are lost."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.scan import Floats, Mask
from ctsieve.geometry.masks import erode
from ctsieve.training.lung_shape.hosts import RIGHT, VOXEL_MM, Labels, hilum_of

Points = NDArray[np.float32]

MASS_MM = (24.0, 115.0)
SITES = {"hilum": 0.3, "mediastinum": 0.15, "apex": 0.12, "base": 0.13, "wall": 0.2, "inside": 0.1}


@dataclass(frozen=True, eq=False)
class HostLung:
    """One lung of a host, as points in millimetres along the host's axes."""

    host: Labels
    side: int

    @cached_property
    def voxels(self) -> NDArray[np.intp]:
        """Indices into the flattened host."""
        return np.flatnonzero(self.host == self.side)

    @cached_property
    def points_mm(self) -> Points:
        return (np.array(np.unravel_index(self.voxels, self.host.shape), np.float32) * VOXEL_MM).T

    @cached_property
    def surface_mm(self) -> Points:
        return self.points_mm[~erode(self.host == self.side).ravel()[self.voxels]]

    @cached_property
    def hilum_mm(self) -> Floats:
        return hilum_of(self.points_mm, self.side)

    @property
    def inwards(self) -> int:
        return 1 if self.side == RIGHT else -1

    def offsets_mm(self, origin_mm: Floats) -> Points:
        return self.points_mm - origin_mm.astype(np.float32)


def mass(lung: HostLung, rng: np.random.Generator, centre_mm: Floats, diameter_mm: float) -> Mask:
    """A lobulated ellipsoid, at times with a ragged edge or with a cavity that holds air."""
    radii_mm = diameter_mm / 2 * rng.lognormal(0, 0.2, 3)
    axes = np.linalg.qr(rng.normal(size=(3, 3)))[0] / radii_mm
    local = lung.offsets_mm(centre_mm) @ axes.astype(np.float32)
    depth = np.sqrt(np.einsum("ij,ij->i", local, local))
    near = depth < 1.8
    depth[near] += _waves(local[near], rng, 2.5) * rng.uniform(0.03, 0.2)
    depth[near] += _waves(local[near], rng, diameter_mm / 5) * rng.uniform(0, 6) / diameter_mm
    cavity = rng.uniform(0.3, 0.7) if rng.random() < 0.08 else -np.inf
    return np.asarray((depth < 1) & (depth > cavity))


def mass_site(lung: HostLung, rng: np.random.Generator, site: str, diameter_mm: float) -> Floats:
    """A centre on the lung's surface or somewhat inside it."""
    if site == "inside":
        return np.asarray(rng.choice(lung.points_mm), np.float64)
    middle_mm = lung.points_mm[::7].mean(axis=0)
    if site == "hilum":
        start_mm = lung.hilum_mm + rng.normal(0, (20, 14, 5))
    else:
        # The furthest of a few surface points in the site's direction.
        towards = {"apex": (1, 0, 0), "base": (-1, 0, 0), "mediastinum": (0, 0, lung.inwards)}
        some = rng.choice(lung.surface_mm, {"wall": 1, "apex": 25}.get(site, 5))
        start_mm = some[np.argmax(some @ towards.get(site, (0, 0, 0)))]
    inwards = _unit(middle_mm - start_mm + rng.normal(0, 12, 3))
    return np.asarray(start_mm + inwards * diameter_mm * rng.uniform(-0.1, 0.45))


def infiltrate(lung: HostLung, rng: np.random.Generator) -> Mask:
    """A tumour that grows from the hilum along a bundle of bronchi, as a few thick branches."""
    root_mm = lung.hilum_mm + rng.normal(0, (15, 10, 4))
    towards = _unit(rng.choice(lung.surface_mm) - root_mm)
    offsets = lung.offsets_mm(root_mm)
    gaps_mm = np.full(len(offsets), np.inf)
    for _ in range(rng.integers(1, 5)):
        along = _unit(towards + rng.normal(0, 0.35, 3))
        branch = _outside_branch_mm(offsets, along, rng.uniform(40, 110), rng.uniform(11, 24))
        gaps_mm = np.minimum(gaps_mm, branch)
    return np.asarray(gaps_mm < _waves(offsets, rng, 0.15) * rng.uniform(1, 4))


def conglomerate(lung: HostLung, rng: np.random.Generator, site: str) -> Mask:
    """A chain of masses that have run together, so that the whole has no round edge."""
    diameter_mm = rng.uniform(24, 50)
    centre_mm, drift = mass_site(lung, rng, site, diameter_mm), rng.normal(0, (1.5, 1, 0.6))
    lost = np.zeros(len(lung.voxels), bool)
    for _ in range(rng.integers(2, 6)):
        lost |= mass(lung, rng, centre_mm, diameter_mm * rng.uniform(0.7, 1.2))
        centre_mm = centre_mm + 0.5 * diameter_mm * _unit(drift + rng.normal(0, 0.7, 3))
    return lost


def frayed(lung: HostLung, rng: np.random.Generator, lost: Mask) -> Mask:
    """A loss with air left in it, and at times with a strand of collapse that leads away."""
    middle_mm = lung.points_mm[lost].mean(axis=0, dtype=np.float64)
    offsets = lung.offsets_mm(middle_mm)
    lost = lost & (_waves(offsets, rng, rng.uniform(0.1, 0.3), 8) < rng.uniform(0.8, 2))
    if rng.random() < 0.5:
        along = _unit(rng.choice(lung.surface_mm) - middle_mm)
        normal = _unit(np.cross(along, rng.normal(size=3)))
        in_plate = np.abs(offsets @ normal) < rng.uniform(2, 5)
        lost |= in_plate & (_outside_branch_mm(offsets, along, 120, rng.uniform(12, 30)) < 0)
    return np.asarray(lost)


def collapse(lung: HostLung, rng: np.random.Generator, through_mm: Floats | None = None) -> Mask:
    """A segment or a lobe: a cone or a flat wedge from the hilum to the pleura."""
    tip_mm = lung.hilum_mm + rng.normal(0, 8, 3)
    along = _unit((rng.choice(lung.surface_mm) if through_mm is None else through_mm) - tip_mm)
    across = _unit(np.cross(along, rng.normal(size=3)))
    offsets = lung.offsets_mm(tip_mm - along * rng.uniform(0, 25))
    axes = np.array([along, across, np.cross(along, across)], np.float32)
    ahead, first, second = axes @ offsets.T
    slopes = np.tan(np.radians(rng.uniform((8, 15), (45, 70))))
    power = rng.uniform(1.5, 4)  # fissures are flat, so a lobe has edges
    spread = np.linalg.norm([first / slopes[0], second / slopes[1]], power, axis=0)
    return np.asarray(ahead + _roughness_mm(offsets, rng) > spread)


def effusion(lung: HostLung, rng: np.random.Generator) -> Mask:
    """A layer at the back that is deepest at the base, and climbs the wall as a meniscus."""
    offsets = lung.offsets_mm(lung.points_mm[::7].mean(axis=0))
    up, back, across = offsets.T
    level = back - up * rng.uniform(-0.05, 0.6) + across**2 * rng.uniform(-0.002, 0.008)
    level += across * rng.normal(0, 0.12) + _roughness_mm(offsets, rng) / 2
    return np.asarray(level > np.quantile(level[::7], 1 - _log_uniform(rng, 0.04, 0.6)))


def cap(lung: HostLung, rng: np.random.Generator) -> Mask:
    """All beyond a bent plane, as when a whole lobe or most of a lung is airless."""
    offsets = lung.offsets_mm(lung.points_mm[::7].mean(axis=0))
    normal = _unit(rng.normal(size=3) * (1.5, 1, 0.6))
    if normal[0] < -0.9:  # a level base is what a raised diaphragm or the scan's end leaves
        normal = _unit(normal + np.array([0, rng.choice((-0.6, 0.6)), 0]))
    level = offsets @ normal.astype(np.float32) + _roughness_mm(offsets, rng)
    level += np.einsum("ij,ij->i", offsets, offsets) * rng.normal(0, 0.0015)
    return np.asarray(level > np.quantile(level[::7], 1 - _log_uniform(rng, 0.05, 0.97)))


def consolidation(lung: HostLung, rng: np.random.Generator) -> Mask:
    """Patches that run together, with air left between them."""
    offsets = lung.offsets_mm(np.asarray(rng.choice(lung.surface_mm), np.float64))
    depth = np.linalg.norm(offsets, axis=1) / rng.uniform(35, 110)
    return np.asarray(depth + 0.35 * _waves(offsets, rng, rng.uniform(0.08, 0.25), 8) < 0.9)


def vessels(lung: HostLung, rng: np.random.Generator) -> Mask:
    """The large vessels at the hilum. They are sound, and some masks leave them out."""
    offsets = lung.offsets_mm(lung.hilum_mm)
    near = np.flatnonzero(np.einsum("ij,ij->i", offsets, offsets) < 65**2)
    lost = np.zeros(len(offsets), bool)
    for _ in range(rng.integers(2, 8)):
        along = _unit(rng.normal((-0.2, 0.1, -0.7 * lung.inwards), (1, 0.6, 0.3)))
        local = offsets[near] - rng.normal(0, (12, 7, 3)).astype(np.float32)
        lost[near] |= _outside_branch_mm(local, along, rng.uniform(20, 60), rng.uniform(3, 7.5)) < 0
    return lost


def mass_diameter_mm(rng: np.random.Generator) -> float:
    return _log_uniform(rng, *MASS_MM)


def _outside_branch_mm(
    offsets_mm: Points, along: Floats, length_mm: float, radius_mm: float
) -> Points:
    """How far points lie outside a tube that starts at the origin and tapers."""
    reach = offsets_mm @ along.astype(np.float32)
    ahead = reach.clip(-10, length_mm)
    squares = np.einsum("ij,ij->i", offsets_mm, offsets_mm) - 2 * ahead * reach + ahead**2
    return np.asarray(np.sqrt(squares.clip(0)) - radius_mm * (1 - 0.6 * ahead / length_mm))


def _roughness_mm(offsets_mm: Points, rng: np.random.Generator) -> Points:
    broad = _waves(offsets_mm, rng, 0.04, 3) * rng.uniform(0, 7)
    return broad + _waves(offsets_mm, rng, 0.25, 3) * rng.uniform(0, 3)


def _waves(points: Points, rng: np.random.Generator, frequency: float, count: int = 5) -> Points:
    """Smooth noise with a variance of 1."""
    directions = rng.normal(0, frequency, (count, 3)).astype(np.float32)
    phases = rng.uniform(0, 2 * np.pi, (count, 1)).astype(np.float32)
    return np.asarray(np.sin(directions @ points.T + phases).sum(axis=0) * (2 / count) ** 0.5)


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _unit(vector: Floats) -> Floats:
    return np.asarray(vector / (np.linalg.norm(vector) + 1e-9))
