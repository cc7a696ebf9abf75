"""A chest with lung nodules among vessels and airways."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ctsieve.core.scan import Floats
from ctsieve.phantoms.anatomy import (
    MUSCLE_HU,
    Vertebra,
    draw_column,
    draw_trunk,
    outside_trunk,
    texture,
    unit,
)
from ctsieve.phantoms.canvas import (
    ALL,
    Canvas,
    Field,
    PhantomLesion,
    Segment,
    outside_ellipsoid,
    path,
    spread,
)

APEX_MM, DOME_MM, CARINA_MM = 112.0, -68.0, 42.0
HEART_MM, HEART_RADII_MM = (16.0, -26.0, -40.0), (56.0, 44.0, 50.0)
TWIGS = 420  # of each of the four vessel trees
TWIG_RADIUS_MM = 0.5
MURRAY = 0.41  # a branch's radius grows as the number of its twigs to this power


@dataclass(frozen=True)
class Cage:
    """The half extents of the pleural cavity at its widest."""

    width_mm: float
    depth_mm: float

    @property
    def spine_mm(self) -> float:
        return self.depth_mm - 34

    def narrowing(self, z: Field) -> Field:
        """The cavity's size at a height, as a share of its widest."""
        return np.maximum(1 - np.clip((z + 40) / (APEX_MM + 48), 0, 1) ** 3, 1e-3) ** 0.4

    def outside_lung(self, x: Field, y: Field, z: Field) -> Field:
        """Roughly the signed distance to the pleura."""
        wall = outside_trunk(x, y, self.width_mm, self.depth_mm)
        side = np.hypot(abs(x) - 48, y - 12)
        dome = DOME_MM - 5 * np.tanh(x / 30) - ((abs(x) - 50) ** 2 + (y + 12) ** 2) / 170
        middle = np.maximum(
            3 + 20 / (1 + np.exp(-(y + 52) / 7)) - abs(x),
            -outside_ellipsoid((x - 8, y - self.spine_mm + 4), (33, 34)),
        )
        # The transverse processes lie behind the pleura.
        middle = np.maximum(middle, -outside_ellipsoid((x, y - self.depth_mm), (50, 22)))
        outside = wall + self.depth_mm * (1 - self.narrowing(z))
        np.maximum(outside, (z - (APEX_MM - side**2 / 90)) * 0.7, out=outside)
        np.maximum(outside, (np.maximum(dome, -122) - z) * 0.8, out=outside)
        np.maximum(outside, middle, out=outside)
        offsets = [axis - centre for axis, centre in zip((x, y, z), HEART_MM, strict=True)]
        return np.maximum(outside, 2 - outside_ellipsoid(offsets, HEART_RADII_MM), out=outside)

    def sites(self, rng: np.random.Generator, tries: int) -> tuple[Floats, Floats]:
        """Random points of the lungs, and how deep each lies."""
        points = rng.uniform(-1, 1, (tries, 3)) * (self.width_mm, self.depth_mm, 125)
        depths_mm = -self.outside_lung(*points.T)
        return points[depths_mm > 2], depths_mm[depths_mm > 2]


def draw_chest(rng: np.random.Generator, count: int) -> tuple[Canvas, list[PhantomLesion]]:
    cage = Cage(rng.uniform(120, 132), rng.uniform(84, 92))
    fat_mm, pixel_mm = rng.uniform(6, 12), rng.uniform(1.2, 1.3)
    width_mm, depth_mm = cage.width_mm + 20 + fat_mm, cage.depth_mm + 16 + fat_mm
    canvas = Canvas.of_air((2 * width_mm + 12, 2 * depth_mm + 12, 262), (pixel_mm, pixel_mm, 1.5))
    draw_trunk(canvas, width_mm, depth_mm, fat_mm, 200)
    blood_hu = rng.uniform(35, 110)
    _draw_mediastinum(canvas, cage, blood_hu)
    lung_hu = 12 * texture(rng, canvas.hu.shape, 3)
    lung_hu += rng.uniform(-875, -835) + 0.25 * canvas.axes()[1]  # denser where it lies lowest
    canvas.paint(ALL, cage.outside_lung(*canvas.axes()), lung_hu)
    _draw_ribs(canvas, cage, draw_column(canvas, rng, cage.spine_mm, 14.5))
    _draw_trees(canvas, rng, cage, blood_hu)
    nodules = spread(_nodule_sites(canvas, rng, cage), count, 25)
    for nodule in nodules:
        _draw_nodule(canvas, rng, nodule)
    return canvas, nodules


def _draw_mediastinum(canvas: Canvas, cage: Cage, blood_hu: float) -> None:
    box = canvas.box((-24, -cage.depth_mm, DOME_MM), (24, cage.spine_mm, APEX_MM))
    canvas.hu[box] = -70
    canvas.ellipsoid(HEART_MM, HEART_RADII_MM, blood_hu)
    back = cage.spine_mm - 18
    aorta = [
        (0, -28, 0),
        (-4, -28, 50),
        (4, -14, 68),
        (14, 14, 68),
        (22, back, 45),
        (22, back, -140),
    ]
    canvas.tubes(path(aorta, (14, 14, 12, 11, 11, 10)), blood_hu)


def _draw_ribs(canvas: Canvas, cage: Cage, column: list[Vertebra]) -> None:
    angles = np.linspace(0.25, 2.6, 14)
    across = np.sin(angles) ** 0.8 * cage.width_mm
    back = np.sign(np.cos(angles)) * abs(np.cos(angles)) ** 0.8 * cage.depth_mm
    ribs = []
    for vertebra in column:
        z = vertebra.centre_mm[2] + 8 - 16 * angles
        size = np.maximum(cage.narrowing(z), 0.55) + 0.075
        ribs += [np.stack([side * across * size, back * size, z], 1) for side in (-1, 1)]
    front = -cage.depth_mm * (cage.narrowing(np.array([-50.0, 20, 80])) + 0.08)
    ribs.append(np.stack([np.zeros(3), front, (-50, 20, 80)], 1))  # the sternum
    canvas.tubes((piece for rib in ribs for piece in path(rib, 5.0)), 650)
    canvas.tubes((piece for rib in ribs for piece in path(rib, 3.2)), 200)


def _draw_trees(canvas: Canvas, rng: np.random.Generator, cage: Cage, blood_hu: float) -> None:
    vessels: list[Segment] = []
    carina = np.array([0, 8, CARINA_MM])
    airways = path(np.array([(0, 2, 140), carina]), 8.0)
    for side in (-1, 1):
        for hilum in ((side * 8, -8, 20), (side * 8, 2, -14)):
            points, _ = cage.sites(rng, 14 * TWIGS)
            tree = list(_branches(np.array(hilum, float), points[side * points[:, 0] > 0][:TWIGS]))
            vessels += tree
            if hilum[2] > 0:  # each larger artery has its bronchus beside it
                beside = [_beside(branch) for branch in tree if branch.end_radius_mm > 1.5]
                airways += [*beside, *path([carina, beside[0].start_mm], 5.5)]
    walls = [Segment(a, b, 1.15 * first + 0.5, 1.15 * last + 0.5) for a, b, first, last in airways]
    canvas.tubes(walls, 0)
    canvas.tubes(airways, -990)
    canvas.tubes(vessels, blood_hu)  # last, or a bronchus could cut a vessel into nodules


def _branches(start_mm: Floats, targets_mm: Floats, parent_mm: float = np.inf) -> Iterator[Segment]:
    """A tree that fills a space: each branch heads for its targets' mean, then halves them."""
    radius_mm = TWIG_RADIUS_MM * len(targets_mm) ** MURRAY
    first_mm = min(parent_mm, 1.15 * radius_mm)
    if len(targets_mm) == 1:
        yield Segment(start_mm, targets_mm[0], first_mm, TWIG_RADIUS_MM / 2)
        return
    middle = targets_mm.mean(axis=0)
    end_mm = start_mm + 0.42 * (middle - start_mm)
    yield Segment(start_mm, end_mm, first_mm, radius_mm)
    offsets = targets_mm - middle
    # Halving across the branch, and not along it, makes both children carry on outwards.
    heading = unit(middle - start_mm)
    offsets -= 0.7 * np.outer(offsets @ heading, heading)
    widest = offsets[np.argmax((offsets**2).sum(axis=1))]
    for half in (offsets @ widest > 0, offsets @ widest <= 0):
        yield from _branches(end_mm, targets_mm[half], radius_mm)


def _beside(artery: Segment) -> Segment:
    start, end, first_mm, last_mm = artery
    away = np.array([0, 1.6, 1.0])
    return Segment(start + away * first_mm, end + away * last_mm, 0.7 * first_mm, 0.65 * last_mm)


def _nodule_sites(canvas: Canvas, rng: np.random.Generator, cage: Cage) -> Iterator[PhantomLesion]:
    for centre_mm, depth_mm in zip(*cage.sites(rng, 3000), strict=True):
        diameter_mm = float(np.exp(rng.uniform(np.log(6), np.log(20))))
        clear = canvas.mean_hu(centre_mm, diameter_mm / 2) < -780  # of the large vessels
        if clear and depth_mm > 0.4 * diameter_mm:
            yield PhantomLesion(centre_mm, diameter_mm)


def _draw_nodule(canvas: Canvas, rng: np.random.Generator, nodule: PhantomLesion) -> None:
    if nodule.diameter_mm > 12 and rng.random() < 0.25:  # part-solid
        canvas.lump(rng, nodule, rng.uniform(-520, -400), 0.1)
        nodule = PhantomLesion(nodule.centre_mm, 0.6 * nodule.diameter_mm)
    canvas.lump(rng, nodule, MUSCLE_HU + rng.uniform(-50, 20), 0.1)
