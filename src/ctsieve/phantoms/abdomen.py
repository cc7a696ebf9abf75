"""An abdomen with enlarged lymph nodes among vessels and bowel of the same density."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ctsieve.core.scan import Floats
from ctsieve.phantoms.anatomy import (
    FAT_HU,
    MUSCLE_HU,
    draw_column,
    draw_trunk,
    texture,
    unit,
    winding,
)
from ctsieve.phantoms.canvas import Canvas, PhantomLesion, path, spread

LENGTH_MM = 130.0
NODE_HU = (45.0, 95.0)


def draw_abdomen(rng: np.random.Generator, count: int) -> tuple[Canvas, list[PhantomLesion]]:
    width_mm, depth_mm, pixel_mm = rng.uniform((120, 90, 1.15), (135, 100, 1.3))
    size_mm = (2 * width_mm + 12, 2 * depth_mm + 12, LENGTH_MM)
    canvas = Canvas.of_air(size_mm, (pixel_mm, pixel_mm, rng.choice([1.5, 2.0])))
    draw_trunk(canvas, width_mm, depth_mm, rng.uniform(8, 14), rng.uniform(7, 10))
    spine_mm = depth_mm - 66
    draw_back(canvas, rng, spine_mm)
    front = np.array([(-0.6 * width_mm, -0.58 * depth_mm, -80), (0.6 * width_mm, -22, 80)])
    for side in (-1, 1):
        kidney_mm = np.array([side * 72, spine_mm + 4, rng.uniform(10, 50)])
        canvas.ellipsoid(kidney_mm, (20, 23, 48), rng.uniform(120, 190))
        canvas.ellipsoid(kidney_mm - (side * 9, 6, 0), (11, 9, 22), -40)
    _draw_vessels(canvas, rng, spine_mm)
    _draw_bowel(canvas, rng, front)
    nodes = spread(_node_sites(canvas, rng, spine_mm), count, 22)
    for node in nodes:
        canvas.lump(rng, node, rng.uniform(*NODE_HU), 0.14)
    canvas.hu[:] += 5 * texture(rng, canvas.hu.shape, 4)
    return canvas, nodes


def draw_back(canvas: Canvas, rng: np.random.Generator, spine_mm: float) -> None:
    """The lumbar spine with its muscles, the aorta and the vena cava."""
    ends = (-LENGTH_MM, LENGTH_MM)
    for side in (-1, 1):
        canvas.tubes(path([(side * 21, spine_mm + 38, z) for z in ends], 17), MUSCLE_HU)
        psoas = [(side * (35 - z / 30), spine_mm + 4, z) for z in ends]
        canvas.tubes(path(psoas, (17, 8)), MUSCLE_HU)
    draw_column(canvas, rng, spine_mm, 17)
    for x, radius_mm, hu in ((9, 9, rng.uniform(110, 220)), (-17, 10, rng.uniform(70, 130))):
        course = [(x + rng.normal(0, 2), spine_mm - 30, z) for z in np.linspace(*ends, 5)]
        canvas.tubes(path(course, radius_mm), hu)


def _draw_vessels(canvas: Canvas, rng: np.random.Generator, spine_mm: float) -> None:
    """Tortuous veins, whose bends, forks and swellings look like nodes in any one slice."""
    bounds = ((-70, -50, -90), (70, spine_mm - 20, 90))
    for _ in range(rng.integers(7, 11)):
        start = (rng.choice([-17, 9]), spine_mm - 32, rng.uniform(-60, 60))
        trunk = winding(rng, start, rng.normal((0, -1, 0)), 18, 7, 0.4, bounds)
        radii = np.linspace(rng.uniform(3, 4.5), 1.2, len(trunk))
        radii[rng.integers(3, 12)] *= rng.uniform(1.3, 1.8)
        segments = path(trunk, radii)
        for fork in rng.integers(2, 12, 2):
            branch = winding(rng, trunk[fork], rng.normal(size=3), 8, 7, 0.35, bounds)
            segments += path(branch, np.linspace(0.8 * radii[fork], 0.5, len(branch)))
        canvas.tubes(segments, rng.uniform(NODE_HU[0], 150))


def _draw_bowel(canvas: Canvas, rng: np.random.Generator, bounds_mm: Floats) -> None:
    """Loops that peristalsis cuts into beads, with fluid and bubbles inside."""
    for _ in range(rng.integers(4, 7)):
        start = rng.uniform(*bounds_mm)
        loop = winding(rng, start, rng.normal(size=3), 16, 9, 0.4, tuple(bounds_mm))
        radii = rng.uniform(6, 8) + 2.5 * np.sin(rng.uniform(1.2, 2.2) * np.arange(len(loop)))
        canvas.tubes(path(loop, radii), rng.uniform(*NODE_HU) + 15)
        canvas.tubes(path(loop, np.maximum(radii - 3, 0.1)), rng.uniform(0, 30))
        for bead in rng.choice(np.flatnonzero(radii > 6), 2):
            canvas.ellipsoid(loop[bead] + unit(rng.normal(size=3)), radii[bead] / 2.5, -900)


def _node_sites(
    canvas: Canvas, rng: np.random.Generator, spine_mm: float
) -> Iterator[PhantomLesion]:
    """Places in the fat of the retroperitoneum and mesentery. A node may touch its neighbours."""
    for centre_mm in rng.uniform((-65, -50, -52), (65, spine_mm - 8, 52), (2000, 3)):
        diameter_mm = rng.uniform(10, 20)
        if abs(canvas.mean_hu(centre_mm, 0.45 * diameter_mm) - FAT_HU) < 10:
            yield PhantomLesion(centre_mm, diameter_mm)
