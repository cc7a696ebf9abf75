"""What the phantoms share: a trunk, a spinal column and winding tubes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ctsieve.core.scan import Floats
from ctsieve.phantoms.canvas import ALL, Canvas, Field, outside_ellipsoid, path

FAT_HU = -100
MUSCLE_HU = 50
CANAL_RADIUS_MM = 8.0
DISC_MM = 6.0


class Vertebra(NamedTuple):
    """The centre of a vertebral body, its half extents, and its marrow."""

    centre_mm: Floats
    radii_mm: Floats
    marrow_hu: float

    @property
    def canal_mm(self) -> Floats:
        return self.centre_mm + np.array([0, self.radii_mm[1] + CANAL_RADIUS_MM - 1, 0])


def outside_trunk(x: Field, y: Field, half_width_mm: float | Field, half_depth_mm: float) -> Field:
    """Roughly the signed distance to a section that is between an ellipse and a rectangle."""
    level = np.abs(x / half_width_mm) ** 2.5 + np.abs(y / half_depth_mm) ** 2.5
    return (level**0.4 - 1) * half_depth_mm


def draw_trunk(
    canvas: Canvas, half_width_mm: float, half_depth_mm: float, fat_mm: float, wall_mm: float
) -> None:
    """Skin, fat and a wall of muscle around a cavity of fat, the same in every slice."""
    section = Canvas(canvas.hu[:1], canvas.spacing_mm)
    x, y, _ = section.axes()
    outside_mm = outside_trunk(x, y, half_width_mm, half_depth_mm)
    for depth_mm, hu in ((0, 20), (1.5, FAT_HU), (fat_mm, MUSCLE_HU), (fat_mm + wall_mm, FAT_HU)):
        section.paint(ALL, outside_mm + depth_mm, hu)
    canvas.hu[1:] = section.hu


def draw_column(
    canvas: Canvas, rng: np.random.Generator, y_mm: float, radius_mm: float, sway_mm: float = 2.0
) -> list[Vertebra]:
    """Vertebrae and discs through the whole canvas, with the bodies' centres near `y_mm`."""
    end_mm = -canvas.corner_mm[2]
    pitch_mm = 1.15 * radius_mm + DISC_MM + rng.uniform(3, 6)
    marrow_hu, cortex_hu = rng.uniform(130, 230), rng.uniform(600, 950)
    phases = rng.uniform(0, 2 * np.pi, 2)
    column = []
    for z in np.arange(-end_mm - rng.uniform(0, pitch_mm), end_mm + pitch_mm, pitch_mm):
        x, y = sway_mm * np.sin(z / 70 + phases)
        radius = radius_mm * (1 - z / 1500)
        radii = np.array([1.2 * radius, radius, (pitch_mm - DISC_MM) / 2])
        column.append(Vertebra(np.array([x, y_mm + y, z]), radii, marrow_hu + rng.normal(0, 12)))
    canvas.tubes(path([v.centre_mm for v in column], [v.radii_mm[1] for v in column]), 80)
    canvas.tubes(path([v.canal_mm for v in column], CANAL_RADIUS_MM), 25)
    for vertebra in column:
        _draw_vertebra(canvas, vertebra, cortex_hu * rng.uniform(0.9, 1.1))
    return column


def _draw_vertebra(canvas: Canvas, vertebra: Vertebra, cortex_hu: float) -> None:
    width, depth, height = vertebra.radii_mm.tolist()
    box, x, y, z = canvas.around(vertebra.canal_mm, (38, 2 * depth + 10, height + 12))
    forward = y + depth + CANAL_RADIUS_MM - 1
    waist_mm = 1.5 * np.cos(z / height * np.pi / 2)
    body = np.maximum(outside_ellipsoid((x, forward), (width, depth)) + waist_mm, abs(z) - height)
    from_canal = np.hypot(x / 1.15, y)
    # The arch slopes down towards the back, where it overlaps the next one's.
    sloped = z - 3 + 0.35 * y
    arch = np.maximum(abs(from_canal - CANAL_RADIUS_MM - 3.5) - 3.5, abs(sloped) - 0.6 * height)
    spinous = outside_ellipsoid((x, y - 22, sloped), (3.5, 14, 7))
    wings = outside_ellipsoid((abs(x) - 22, y - 0.3 * abs(x), z - 3), (14, 4, 5))
    bone = np.minimum(np.minimum(body, arch), np.minimum(spinous, wings))
    bone = np.maximum(bone, CANAL_RADIUS_MM - from_canal)
    canvas.paint(box, bone, cortex_hu)
    canvas.paint(box, bone + np.where(body < 0, 1.3, 2.0), vertebra.marrow_hu)


def winding(
    rng: np.random.Generator,
    start_mm: ArrayLike,
    heading: ArrayLike,
    steps: int,
    step_mm: float,
    turn: float,
    bounds_mm: tuple[ArrayLike, ArrayLike],
) -> Floats:
    """The points of a random walk that turns by about `turn` radians a step and keeps to a box."""
    low, high = np.asarray(bounds_mm, np.float64)
    points = [np.asarray(start_mm, np.float64)]
    direction = unit(heading)
    for push in rng.normal(0, turn, (steps, 3)):
        ahead = points[-1] + 2 * step_mm * direction
        direction = unit(direction + push + (ahead.clip(low, high) - ahead) / (2 * step_mm))
        points.append(points[-1] + step_mm * direction)
    return np.array(points)


def unit(vector: ArrayLike) -> Floats:
    values = np.asarray(vector, np.float64)
    return values / (np.linalg.norm(values, axis=-1, keepdims=True) + 1e-12)


def texture(rng: np.random.Generator, shape: tuple[int, ...], grain: int) -> Field:
    """Smooth noise of about unit spread, with blotches `grain` voxels wide."""
    field = 1.8 * rng.standard_normal([size // grain + 2 for size in shape], np.float32)
    for axis in reversed(range(len(shape))):
        below, past = np.divmod(np.arange(shape[axis]), grain)
        share = (past / grain).astype(np.float32).reshape(-1, *[1] * (len(shape) - 1 - axis))
        field = field.take(below, axis) + np.diff(field, axis=axis).take(below, axis) * share
    return field
