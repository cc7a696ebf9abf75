"""A colonography with polyps among folds, stool and tagged fluid."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.interpolate import CubicSpline

from ctsieve.core.scan import Floats
from ctsieve.phantoms.abdomen import draw_back
from ctsieve.phantoms.anatomy import draw_trunk, unit
from ctsieve.phantoms.canvas import Canvas, PhantomLesion, is_apart, path, spread

LENGTH_MM = 170.0
WALL_HU = 35.0
GAS_HU = -1000.0
# Up the right flank, across, down the left flank, and back towards the middle.
COURSE_MM = (
    (-74, -4, -52),
    (-78, -6, 0),
    (-62, -20, 48),
    (-10, -42, 34),
    (48, -28, 50),
    (78, -4, 12),
    (68, -12, -44),
    (14, -40, -48),
)
POINTS = 72


def draw_colon(rng: np.random.Generator, count: int) -> tuple[Canvas, list[PhantomLesion]]:
    width_mm, depth_mm, pixel_mm = rng.uniform((128, 94, 1.1), (136, 100, 1.25))
    size_mm = (2 * width_mm + 10, 2 * depth_mm + 10, LENGTH_MM)
    canvas = Canvas.of_air(size_mm, (pixel_mm, pixel_mm, 1.25))
    draw_trunk(canvas, width_mm, depth_mm, rng.uniform(7, 11), 7)
    draw_back(canvas, rng, depth_mm - 62)
    knots = np.array(COURSE_MM) + rng.uniform(-5, 5, (len(COURSE_MM), 3))
    axis = CubicSpline(np.linspace(0, 1, len(knots)), knots)(np.linspace(0, 1, POINTS))
    radii = rng.uniform(17.5, 20) + 2 * np.sin(np.arange(POINTS) / 7 + rng.uniform(0, 6))
    canvas.tubes(path(axis[::2], radii[::2] + 2.5), WALL_HU)
    canvas.tubes(path(axis[::2], radii[::2]), GAS_HU)
    _draw_fluid(canvas, rng, axis, radii)
    knobs = [
        knob
        for point in np.cumsum(rng.integers(2, 5, POINTS // 3))
        if point < POINTS - 2
        for knob in _draw_fold(canvas, rng, axis[point], axis[point + 1], radii[point])
    ]
    sites = (
        site
        for site in _wall_sites(canvas, rng, axis, radii)
        if all(is_apart(site, knob, 4) for knob in knobs)
    )
    bumps = spread(sites, count + int(rng.integers(5, 9)), 12)
    for polyp in bumps[:count]:
        canvas.lump(rng, polyp, WALL_HU + rng.uniform(-10, 30), 0.06)
    for stool in bumps[count:]:
        _draw_stool(canvas, rng, stool)
    return canvas, bumps[:count]


def _draw_fluid(canvas: Canvas, rng: np.random.Generator, axis: Floats, radii: Floats) -> None:
    """Level pools of tagged fluid where the colon lies lowest."""
    hu = rng.uniform(400, 800)
    for half in np.array_split(np.arange(POINTS), 2):
        lowest = half[np.argmax(axis[half, 1] + radii[half])]
        level_mm = axis[lowest, 1] + radii[lowest] - rng.uniform(3, 9)
        low, high = axis[half].min(axis=0) - 22, axis[half].max(axis=0) + 22
        box = canvas.box((low[0], level_mm - 2, low[2]), (high[0], level_mm + 10, high[2]))
        gas = np.clip((-150 - canvas.hu[box]) / 850, 0, 1)
        canvas.hu[box] += gas * canvas.cover(level_mm - canvas.axes(box)[1]) * (hu - GAS_HU)


def _draw_fold(
    canvas: Canvas, rng: np.random.Generator, centre_mm: Floats, next_mm: Floats, radius_mm: float
) -> list[PhantomLesion]:
    """A crescent across the lumen. Where its crest thickens to a knob, the knob is returned."""
    along = unit(next_mm - centre_mm)
    across = unit(np.cross(along, rng.normal(size=3)))
    height_mm, half_mm = rng.uniform(5, 10), rng.uniform(1.2, 2.4)
    box, x, y, z = canvas.around(centre_mm, radius_mm + 3)
    ahead = along[0] * x + along[1] * y + along[2] * z
    aside = across[0] * x + across[1] * y + across[2] * z
    from_axis = np.sqrt(np.maximum(x**2 + y**2 + z**2 - ahead**2, 1e-6))
    crest_mm = radius_mm + half_mm - height_mm * (0.6 + 0.4 * aside / from_axis)
    fold = np.hypot(np.maximum(crest_mm - from_axis, 0), ahead) - half_mm
    canvas.paint(box, np.maximum(fold, from_axis - radius_mm - 1.5), WALL_HU)
    if rng.random() > 0.3:
        return []
    knob_mm = centre_mm + across * (radius_mm + half_mm - height_mm)
    crest = np.cross(along, across) * 8
    ridge = [knob_mm - crest - across, knob_mm, knob_mm + crest - across]
    canvas.tubes(path(ridge, (half_mm, half_mm + rng.uniform(1, 2), half_mm)), WALL_HU)
    return [PhantomLesion(knob_mm, 8.0)]


def _wall_sites(
    canvas: Canvas, rng: np.random.Generator, axis: Floats, radii: Floats
) -> Iterator[PhantomLesion]:
    """Balls that stand out from the wall into the gas, from sessile to nearly stalked."""
    for point in rng.integers(1, POINTS - 1, 600):
        diameter_mm = rng.uniform(7, 15)
        outwards = unit(np.cross(axis[point + 1] - axis[point - 1], rng.normal(size=3)))
        lift_mm = rng.uniform(0.15, 0.4) * diameter_mm
        centre_mm = axis[point] + outwards * (radii[point] - lift_mm)
        free = canvas.mean_hu(centre_mm - outwards * diameter_mm / 3, diameter_mm / 4) < -850
        # On the inside of a bend the lumen runs on, and there is no wall to stand on.
        held = -200 < canvas.mean_hu(axis[point] + outwards * (radii[point] + 3), 0.5) < 100
        if free and held:
            yield PhantomLesion(centre_mm, diameter_mm)


def _draw_stool(canvas: Canvas, rng: np.random.Generator, stool: PhantomLesion) -> None:
    """A lump like a polyp, which gives itself away by tagging or by gas inside it."""
    if rng.random() < 0.4:
        canvas.lump(rng, stool, rng.uniform(350, 700), 0.15)
        return
    canvas.lump(rng, stool, rng.uniform(-40, 60), 0.15)
    for offset in unit(rng.normal(size=(4, 3))) * stool.diameter_mm * 0.18:
        canvas.ellipsoid(stool.centre_mm + offset, 0.13 * stool.diameter_mm, -700)
