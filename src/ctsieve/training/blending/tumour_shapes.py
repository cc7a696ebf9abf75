"""The shapes of simulated lung tumours: lobed, spiculated, cavitary, or with collapse behind them.

Annotated nodules are nearly all small and round, and the lesions that matter most are neither.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.scan import Floats

Field = NDArray[np.float32]
F32 = np.float32

VOXELS = 44  # along the edge of a tumour's own grid
SPICULATED_SHARE, CAVITARY_SHARE, HALO_SHARE, FAINT_SHARE = 0.5, 0.22, 0.3, 0.12
AIRWAY_SHARE = 0.3  # of those from `AIRWAYS_FROM_MM`, which have open bronchi running through them
AIRWAYS_FROM_MM, FAINT_UP_TO_MM = 14.0, 30.0
RING_SHARE, RINGS_UP_TO_MM, RING_WALL_MM = 0.12, 18.0, (1.3, 2.4)


@dataclass(frozen=True)
class Growth:
    """What a tumour is like. `outward` is a unit vector in LPS, along which it is `stretch` times
    as long as it is wide, and along which `collapse_mm` of airless lung lie behind it.

    `density` is the share of the air that it fills: 1 if it is solid. For
    `infiltration_mm` beyond its surface, it spreads along the lung's own vessels and bronchi.
    A cavity's wall is as thick as `wall_mm`, or by default a good part of the radius.
    """

    diameter_mm: float
    outward: Floats
    stretch: float = 1.0
    spicules: int = 0
    cavitary: bool = False
    airways: int = 0
    halo: float = 0.0
    density: float = 1.0
    collapse_mm: float = 0.0
    infiltration_mm: float = 0.0
    wall_mm: float | None = None

    @staticmethod
    def random(
        diameter_mm: float, outward: Floats, stretch: float, rng: np.random.Generator
    ) -> Growth:
        if diameter_mm < FAINT_UP_TO_MM and rng.random() < FAINT_SHARE:
            return Growth(diameter_mm, outward, stretch, density=rng.uniform(0.24, 0.55))
        if diameter_mm < RINGS_UP_TO_MM and rng.random() < RING_SHARE:
            wall_mm = rng.uniform(*RING_WALL_MM)
            return Growth(diameter_mm, outward, stretch, cavitary=True, wall_mm=wall_mm)
        has_airways = diameter_mm >= AIRWAYS_FROM_MM and rng.random() < AIRWAY_SHARE
        return Growth(
            diameter_mm,
            outward,
            stretch,
            spicules=int(rng.integers(8, 30)) * (rng.random() < SPICULATED_SHARE),
            cavitary=rng.random() < CAVITARY_SHARE,
            airways=int(rng.integers(1, 4)) * has_airways,
            halo=rng.uniform(0.1, 0.4) * (rng.random() < HALO_SHARE),
        )


@dataclass(frozen=True, eq=False)
class TumourShape:
    """Fields on a cubic grid, which `affine` takes to LPS millimetres from the tumour's centre.

    `body_mm` and `air_mm` are depths inside the tumour and inside its cavity or bronchi, so their
    edges stay sharp on any finer grid. `haze` is the share of air that is filled around it.
    """

    body_mm: Field
    air_mm: Field
    haze: Field
    affine: Floats


def tumour_shape(growth: Growth, rng: np.random.Generator) -> TumourShape:
    radius = growth.diameter_mm / 2
    spicule_mm = (5 + 0.55 * radius) * rng.uniform(0.6, 1.4)
    around_mm = spicule_mm if growth.spicules or growth.halo else 2.0
    reach = radius * 1.3 * max(1 / growth.stretch**0.34, growth.stretch**0.67)
    reach += max(around_mm, growth.collapse_mm, growth.infiltration_mm)
    step = 2 * reach / (VOXELS - 1)
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = step * np.eye(3)[::-1], -reach
    points = _unit_grid() * F32(reach)

    along = points @ growth.outward.astype(F32)
    squares = np.einsum("...i,...i", points, points)
    across = np.sqrt((squares - along**2).clip(0))
    radii = np.hypot(along / growth.stretch, across) * F32(growth.stretch ** (1 / 3))
    lobes = F32(radius * rng.uniform(0.05, 0.2)) * _waves(points, 1.5 * radius, rng)
    lobes *= 1.5 if growth.infiltration_mm else 1
    rough = _waves(points, max(3 * step, 0.5 * radius), rng)
    body = F32(radius) - radii + lobes + F32(radius * rng.uniform(0, 0.09)) * rough

    haze = np.zeros_like(body)
    if growth.halo:
        haze = F32(growth.halo) * (1 + body / F32(spicule_mm) + 0.25 * rough).clip(0, 1)
    if growth.spicules:
        near = body > -spicule_mm
        rays = _spicules(points[near], body[near], growth, spicule_mm, step, rng)
        haze[near] = np.maximum(haze[near], rays)
    air = np.full_like(body, -2 * step)
    if growth.cavitary:
        wall_mm = growth.wall_mm or max(2.0, radius * rng.uniform(0.25, 0.7))
        uneven = _waves(points, 1.2 * radius, rng) * F32(rng.uniform(0.15, 0.5))
        air = body - np.maximum(F32(wall_mm) * (1 + uneven), F32(min(wall_mm, 2 + step / 2)))
    for _ in range(growth.airways):
        beside = points - (rng.normal(0, 0.35 * radius, 3)).astype(F32)
        heading = _unit(growth.outward + rng.normal(0, 0.5, 3)).astype(F32)
        off_axis = np.einsum("...i,...i", beside, beside) - (beside @ heading) ** 2
        air = np.maximum(air, F32(rng.uniform(0.8, 2.0)) - np.sqrt(off_axis.clip(0)))
    if growth.collapse_mm:
        body = np.maximum(body, _wedge(points, along, growth, rng) + F32(0.12 * radius) * rough)
    return TumourShape(body, air, haze, affine)


def _spicules(
    points: Field,
    depths_mm: Field,
    growth: Growth,
    length_mm: float,
    step_mm: float,
    rng: np.random.Generator,
) -> Field:
    """Strands that taper from the surface. One that is thinner than the grid is fainter."""
    headings = _unit(rng.normal(size=(growth.spicules, 3))).astype(F32)
    lengths = (length_mm * rng.uniform(0.4, 1.0, growth.spicules)).astype(F32)
    bases = ((1.1 + growth.diameter_mm / 15) * rng.uniform(0.6, 1.6, growth.spicules)).astype(F32)
    along = (points @ headings.T).clip(0)
    off_axis = np.einsum("ni,ni->n", points, points)[:, None] - along**2
    widths = bases * (1 + depths_mm[:, None] / lengths).clip(0, 1)
    blurred = np.maximum(widths, F32(0.7 * step_mm)) ** 2
    return np.asarray((widths**2 / blurred * np.exp(-off_axis.clip(0) / blurred)).max(axis=1))


def _wedge(points: Field, along: Field, growth: Growth, rng: np.random.Generator) -> Field:
    """Depth inside the lung that a blocked bronchus has emptied: a flattened cone."""
    radius = growth.diameter_mm / 2
    flat = _unit(np.cross(growth.outward, rng.normal(size=3)))
    wide = np.cross(growth.outward, flat)
    thinning = F32(rng.uniform(1.1, 2.2))
    off_axis = np.hypot(thinning * (points @ flat.astype(F32)), points @ wide.astype(F32))
    sides = F32(0.7 * radius) + F32(rng.uniform(0.1, 0.5)) * along - off_axis
    return np.minimum(sides, np.minimum(along, F32(radius + growth.collapse_mm) - along))


def _waves(points: Field, length_mm: float, rng: np.random.Generator) -> Field:
    """Smooth noise with a deviation of about 1, and waves of about that length."""
    count = 6
    numbers = _unit(rng.normal(size=(count, 3))) * rng.uniform(0.6, 1.3, (count, 1))
    phases = points @ (2 * np.pi / length_mm * numbers.T).astype(F32)
    phases += rng.uniform(0, 2 * np.pi, count).astype(F32)
    return np.asarray(np.sin(phases) @ np.full(count, np.sqrt(2 / count), F32))


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


@cache
def _unit_grid() -> Field:
    """The grid's points from -1 to 1, as (z, y, x, 3) with x first in the last axis."""
    return np.stack(
        np.meshgrid(*[np.linspace(-1, 1, VOXELS, dtype=F32)] * 3, indexing="ij")[::-1], -1
    )
