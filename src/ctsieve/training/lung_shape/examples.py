"""What the shape network learns from: hosts with pieces cut out, on its grid."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ctsieve.anatomy.shape_grid import MAP_SHAPE, SHAPE, TO_INPUT, grid_around
from ctsieve.core.scan import Mask
from ctsieve.geometry.masks import bounding_box, dilate
from ctsieve.geometry.resampling import regridded
from ctsieve.training.lung_shape import defects
from ctsieve.training.lung_shape.defects import SITES, HostLung
from ctsieve.training.lung_shape.hosts import AIRWAY, LEFT, RIGHT, Labels, varied

KINDS = {
    "none": 0.2,
    "mass": 0.44,
    "mass with collapse": 0.07,
    "collapse": 0.09,
    "effusion": 0.07,
    "cap": 0.07,
    "consolidation": 0.04,
    "whole lung": 0.02,
}
# Trained on the kinds above alone, a network learns to look for the sharp rim of a cut.
IRREGULAR_KINDS = {
    "none": 0.17,
    "mass": 0.24,
    "infiltrate": 0.15,
    "conglomerate": 0.15,
    "mass with collapse": 0.07,
    "collapse": 0.07,
    "effusion": 0.07,
    "cap": 0.04,
    "consolidation": 0.03,
    "whole lung": 0.01,
}
ROOM = ((14, 2), (2, 2), (2, 2))  # voxels around a host; bowel lies below it


@dataclass(frozen=True, eq=False)
class DamagedLungs:
    """Masks on the grid of `host`. `shown` is the range of its slices that the scan covers."""

    host: Labels
    air: Mask
    missing: Mask
    mass: Mask
    shown: slice


def damaged(
    host: Labels,
    rng: np.random.Generator,
    kind: str,
    *,
    alone: bool = False,
    irregular: bool = False,
) -> DamagedLungs:
    """The host as our own lung region would show it, after a loss of this kind.

    Unless that is to be `alone`, some have a second loss, and some scans end within the lungs.
    An `irregular` loss may be frayed, and may taper off along the pleura.
    """
    host = np.pad(host, ROOM)
    air = (host == RIGHT) | (host == LEFT)
    missing, mass = np.zeros_like(air), np.zeros_like(air)
    lungs = [HostLung(host, side) for side in rng.permutation((RIGHT, LEFT))]
    losses = [(lungs[0], kind)]
    if kind == "effusion" and not alone and rng.random() < 0.4:
        losses.append((lungs[1], kind))
    elif kind != "none" and not alone and rng.random() < 0.2:
        losses.append(
            (lungs[rng.integers(2)], rng.choice(["mass", "mass", "effusion", "collapse"]))
        )
    for lung, each in losses:
        lost, solid = _lost(lung, rng, each)
        if irregular and lost.any() and each != "effusion" and rng.random() < 0.35:
            lost = defects.frayed(lung, rng, lost)
            solid &= lost
        missing.ravel()[lung.voxels[lost]] = True
        mass.ravel()[lung.voxels[solid]] = True
    if rng.random() < 0.7:
        for lung in lungs:
            air.ravel()[lung.voxels[defects.vessels(lung, rng)]] = False
    if irregular and missing.any() and rng.random() < 0.6:
        missing = _tapered(missing, air, rng)
        mass |= missing & dilate(mass, 2)
    air &= ~missing
    if rng.random() < 0.25:
        air |= host == AIRWAY
    if rng.random() < 0.08:
        air |= _bowel(host, rng)
    shown = slice(0, len(host)) if alone else _shown(host, rng)
    air[: shown.start] = air[shown.stop :] = False
    return DamagedLungs(host, air, missing, mass, shown)


def _lost(lung: HostLung, rng: np.random.Generator, kind: str) -> tuple[Mask, Mask]:
    """Which of the lung's points hold no air, and which of those are a mass."""
    nothing = np.zeros(len(lung.voxels), bool)
    if kind in ("none", "whole lung"):
        return nothing | (kind == "whole lung"), nothing
    if kind == "infiltrate":
        return (solid := defects.infiltrate(lung, rng)), solid.copy()
    if kind == "conglomerate":
        site = rng.choice(list(SITES), p=list(SITES.values()))
        return (solid := defects.conglomerate(lung, rng, site)), solid.copy()
    if not kind.startswith("mass"):
        return getattr(defects, kind)(lung, rng), nothing
    diameter_mm = defects.mass_diameter_mm(rng)
    site = rng.choice(list(SITES), p=list(SITES.values())) if kind == "mass" else "hilum"
    centre_mm = defects.mass_site(lung, rng, site, diameter_mm)
    solid = defects.mass(lung, rng, centre_mm, diameter_mm)
    if kind == "mass":
        return solid, solid
    behind_mm = centre_mm + rng.normal((0, 0, -10 * lung.inwards), 10)
    return solid | defects.collapse(lung, rng, behind_mm), solid


def _tapered(missing: Mask, air: Mask, rng: np.random.Generator) -> Mask:
    """With the thin wedges of lung that a cut leaves between itself and the pleura."""
    box = bounding_box(missing, 7)
    left = ndimage.gaussian_filter((air & ~missing)[box].astype(np.float32), rng.uniform(1, 2.5))
    wider = missing.copy()
    wider[box] |= air[box] & dilate(missing[box], 4) & (left < rng.uniform(0.4, 0.55))
    return wider


def _bowel(host: Labels, rng: np.random.Generator) -> Mask:
    """Pockets of gas under a diaphragm, which can pass for lung."""
    points = np.argwhere(host == (LEFT if rng.random() < 0.8 else RIGHT))
    centre = np.array([points[0, 0] + 4, *points[:, 1:].mean(axis=0)])
    gas = np.zeros(host.shape, bool)
    for _ in range(rng.integers(1, 4)):
        middle, radii = centre + rng.normal((0, -3, 0), 5), rng.uniform(3, 9, 3)
        axes = np.ogrid[tuple(map(slice, host.shape))]
        gas |= sum(((a - m) / r) ** 2 for a, m, r in zip(axes, middle, radii, strict=True)) < 1
    return gas & ~dilate(host > 0)


def _shown(host: Labels, rng: np.random.Generator) -> slice:
    """Some scans end within the lungs."""
    (below, above), chance = ROOM[0], rng.random(2)
    height = len(host) - below - above
    first = below + round(height * rng.uniform(0.05, 0.4)) if chance[0] < 0.1 else 0
    cut = above + round(height * rng.uniform(0.05, 0.3)) if chance[1] < 0.05 else 0
    return slice(first, len(host) - cut)


def example(
    host: Labels, rng: np.random.Generator, *, irregular: bool = False
) -> tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.float32]]:
    """The network's input, its maps, and how much each voxel of the maps counts."""
    kinds = IRREGULAR_KINDS if irregular else KINDS
    kind = rng.choice(list(kinds), p=list(kinds.values()))
    lungs = damaged(varied(host, rng), rng, kind, irregular=irregular)
    turn = np.eye(4)
    angles = rng.normal(0, (7, 3.5, 4)) * (2 if rng.random() < 0.1 else 1)
    strain = np.diag(rng.lognormal(0, (0.1, 0.08, 0.05))) + rng.normal(0, 0.03, (3, 3))
    turn[:3, :3] = Rotation.from_rotvec(angles, degrees=True).as_matrix() @ strain
    points = 2 * np.argwhere(lungs.air[::2, ::2, ::2]) @ turn[:3, :3].T
    if not len(points):
        return example(host, rng, irregular=irregular)
    grid = grid_around(points, rng.uniform(0.78, 0.94))
    grid[:3, 3] += rng.normal(0, 1.2, 3)

    def on_grid(values: NDArray[np.generic], shape: tuple[int, ...]) -> NDArray[np.float32]:
        affine = grid if shape == SHAPE else grid @ TO_INPUT
        return regridded(values.astype(np.int16), turn, affine, shape, fill=0)

    air = (on_grid(lungs.air, SHAPE) > rng.uniform(0.35, 0.65)).astype(np.float32)
    shown = np.zeros(lungs.host.shape, bool)
    shown[lungs.shown] = True
    hidden = on_grid(~shown, MAP_SHAPE)
    missing, mass, left, right = (
        on_grid(each, MAP_SHAPE)
        for each in (lungs.missing, lungs.mass, lungs.host == LEFT, lungs.host == RIGHT)
    )
    maps = np.stack([missing, mass, left > right])
    return air, maps, np.stack([1 - hidden, 1 - hidden, left + right])
