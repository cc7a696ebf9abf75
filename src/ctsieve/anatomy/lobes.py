"""The lobe of the lung in which a point lies."""

from __future__ import annotations

from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np

from ctsieve.anatomy.fissures import Expected, Fissure, find_fissure
from ctsieve.anatomy.region import Region
from ctsieve.anatomy.sides import lung_side
from ctsieve.core.scan import Floats, Mask, Scan, transform
from ctsieve.workers.threads import map_threads

OBLIQUE = Expected(48, 70, height_mm=(0, 15), tilt_mm=(-3, 16), bend_mm=(-5, 7), odds=(10, 15))
HORIZONTAL = Expected(0, 55, height_mm=(20, 15), tilt_mm=(0, 14), bend_mm=(-16, 8), odds=(3.5, 6))
SURE = 0.95
CLEAR_OF_OBLIQUE_MM = (0, -5, 5)  # or its signs would count for the horizontal fissure
OFF_LUNG_MM = 25.0  # the centre of a mass may lie this far from aerated lung

# A report measures one lesion after another, and each would seek the fissures again.
_FOUND: WeakKeyDictionary[Region, dict[tuple[str, Expected], Fissure]] = WeakKeyDictionary()


def lobes_at(scan: Scan, region: Region, points_mm: Floats) -> list[str]:
    """`RUL`, `RML`, `RLL`, `LUL`, `LLL` or, when in doubt, nothing, for (N, 3) LPS points.

    `region` is the scan's lung region. If it has limits, the lungs' shape is no guide.
    """
    points = np.asarray(points_mm, np.float64).reshape(-1, 3)
    lobes = np.full(len(points), "", object)
    if region.limits or not len(points):
        return list(lobes)
    sides = np.array([lung_side(scan, point, region) for point in points])
    on_lung = scan.contains(points) & (region.distance_mm(points) <= OFF_LUNG_MM)

    def name(side: str) -> None:
        rows = np.flatnonzero(on_lung & (sides == side))
        for lobe, chances in _chances(scan, region, side, points[rows]).items():
            lobes[rows[chances >= SURE]] = lobe

    map_threads(name, [side for side in ("right", "left") if side in sides[on_lung]])
    return list(lobes)


def _chances(scan: Scan, region: Region, side: str, points_mm: Floats) -> dict[str, Floats]:
    lung_mm = transform(region.affine, 2 * np.argwhere(region.mask[::2, ::2, ::2]))
    lung_mm = lung_mm[(lung_mm[:, 0] > region.midline_mm) == (side == "left")]
    found = _FOUND.setdefault(region, {})

    def fissure(expected: Expected, within: Callable[[Floats], Mask]) -> Fissure:
        if (side, expected) not in found:
            found[side, expected] = find_fissure(scan, lung_mm, expected, within)
        return found[side, expected]

    oblique = fissure(OBLIQUE, region.in_mask)
    upper = oblique.chance_above(points_mm)
    if side == "left":
        return {"LUL": upper, "LLL": 1 - upper}
    if upper.max() < SURE:
        return {"RLL": 1 - upper}

    def in_front(cells_mm: Floats) -> Mask:
        return region.in_mask(cells_mm) & oblique.is_above(cells_mm - CLEAR_OF_OBLIQUE_MM)

    top = fissure(HORIZONTAL, in_front).chance_above(points_mm)
    return {"RUL": upper * top, "RML": upper * (1 - top), "RLL": 1 - upper}
