"""A spine in thick slices, with sclerotic lesions among cortex, spurs and calcified plaque."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ctsieve.phantoms.anatomy import MUSCLE_HU, Vertebra, draw_column, draw_trunk, texture
from ctsieve.phantoms.canvas import ALL, Canvas, PhantomLesion, path, spread

LENGTH_MM = 230.0
SCLEROSIS_HU = (220.0, 600.0)  # above the marrow


def draw_spine(rng: np.random.Generator, count: int) -> tuple[Canvas, list[PhantomLesion]]:
    width_mm, depth_mm, pixel_mm = rng.uniform((92, 78, 0.95), (102, 84, 1.1))
    size_mm = (2 * width_mm + 12, 2 * depth_mm + 12, LENGTH_MM)
    canvas = Canvas.of_air(size_mm, (pixel_mm, pixel_mm, rng.choice([2.5, 3.0])))
    draw_trunk(canvas, width_mm, depth_mm, rng.uniform(6, 10), 8)
    spine_mm = depth_mm - 72
    for side in (-1, 1):
        for x, y, radius_mm in ((20, 40, 19), (38, 2, 12)):
            muscle = [(side * x, spine_mm + y, z) for z in (-LENGTH_MM, LENGTH_MM)]
            canvas.tubes(path(muscle, radius_mm), MUSCLE_HU)
    _draw_aorta(canvas, rng, spine_mm - 34)
    column = draw_column(canvas, rng, spine_mm, rng.uniform(17, 20), sway_mm=rng.uniform(1, 5))
    canvas.blend(
        ALL, np.clip(canvas.hu / 150, 0, 1), canvas.hu + 14 * texture(rng, canvas.hu.shape, 2)
    )
    for vertebra in column:
        _draw_wear(canvas, rng, vertebra)
    whole = [v for v in column if abs(v.centre_mm[2]) + v.radii_mm[2] < LENGTH_MM / 2 - 3]
    lesions = spread(_lesion_sites(rng, whole), count, 12)
    for lesion in lesions:
        canvas.lump(rng, lesion, column[0].marrow_hu + rng.uniform(*SCLEROSIS_HU), 0.12)
    return canvas, lesions


def _draw_aorta(canvas: Canvas, rng: np.random.Generator, y_mm: float) -> None:
    canvas.tubes(path([(10, y_mm, z) for z in (-LENGTH_MM, LENGTH_MM)], 10), rng.uniform(40, 200))
    for angle, z in rng.uniform((0, -LENGTH_MM / 2), (2 * np.pi, LENGTH_MM / 2), (8, 2)):
        plaque_mm = (10 + 9 * np.cos(angle), y_mm + 9 * np.sin(angle), z)
        canvas.ellipsoid(plaque_mm, rng.uniform((1.5, 1.5, 3), (3, 3, 6)), rng.uniform(400, 900))


def _draw_wear(canvas: Canvas, rng: np.random.Generator, vertebra: Vertebra) -> None:
    """Spurs on the rims of the end plates and worn facet joints, as dense as any lesion."""
    for _ in range(rng.integers(0, 3)):
        angle = rng.uniform(-1.8, 1.8)
        rim = np.array([np.sin(angle), -np.cos(angle), rng.choice([-1, 1])]) * vertebra.radii_mm
        spur = PhantomLesion(vertebra.centre_mm + rim * (1.03, 1.03, 0.9), rng.uniform(6, 11))
        canvas.lump(rng, spur, vertebra.marrow_hu + rng.uniform(300, 750), 0.15)
    for side in (-1, 1):
        facet_mm = vertebra.canal_mm + np.array([side * 14, 8, -vertebra.radii_mm[2]])
        canvas.lump(rng, PhantomLesion(facet_mm, rng.uniform(7, 11)), rng.uniform(400, 850), 0.12)


def _lesion_sites(rng: np.random.Generator, column: list[Vertebra]) -> Iterator[PhantomLesion]:
    """Places in the marrow of the vertebral bodies, up to the cortex."""
    for _ in range(500):
        vertebra = column[rng.integers(len(column))]
        diameter_mm = rng.uniform(8, 16)
        angle, reach = rng.uniform(0, 2 * np.pi), np.sqrt(rng.random())
        offset = np.array([reach * np.cos(angle), reach * np.sin(angle), rng.uniform(-1, 1)])
        room_mm = vertebra.radii_mm - diameter_mm / 2 - (2.5, 2.5, 1)
        yield PhantomLesion(vertebra.centre_mm + offset * room_mm, diameter_mm)
