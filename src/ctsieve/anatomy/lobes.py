"""The lobe of the lung in which a point lies, and how far it is from the next."""

from __future__ import annotations

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from ctsieve.anatomy.fissures import Expected, Fissure, find_fissure
from ctsieve.anatomy.region import Region
from ctsieve.anatomy.sides import lung_side
from ctsieve.core.limits import CUT_AT, LimitKind
from ctsieve.core.scan import Floats, Mask, Scan, transform
from ctsieve.workers.threads import map_threads

OBLIQUE = Expected(48, 70, height_mm=(0, 15), tilt_mm=(-3, 16), bend_mm=(-5, 7), odds=(10, 15))
HORIZONTAL = Expected(0, 55, height_mm=(20, 15), tilt_mm=(0, 14), bend_mm=(-16, 8), odds=(3.5, 6))
# The chance that a point must have of lying on one side. Doubt about a clear oblique fissure means
# only that the point lies close to it. A faint one, or the horizontal one, may be misplaced.
STRAYS_MM, OBLIQUE_SURE, HORIZONTAL_SURE = (9.0, 12.0), (0.6, 0.9), 0.9
CLEAR_OF_OBLIQUE_MM = (0, -5, 5)  # or its signs would count for the horizontal fissure
MOST_AIRLESS_ML = 250.0  # more may be a collapsed lobe, which moves the fissures
LEAST_HEIGHT_MM = 170.0  # of lungs that the scan cuts off
OFF_LUNG_MM = 25.0  # the centre of a mass may lie this far from aerated lung

# A report measures one lesion after another, and each would seek the fissures again.
_FOUND: WeakKeyDictionary[Region, dict[tuple[str, Expected], Fissure]] = WeakKeyDictionary()


def lobes_at(
    scan: Scan, region: Region, points_mm: Floats, sides: Sequence[str] | None = None
) -> list[str]:
    """`RUL`, `RML`, `RLL`, `LUL`, `LLL` or, when in doubt, nothing, for (N, 3) LPS points.

    `region` is the scan's lung region. Pass each point's side if you have it.
    """
    points = np.asarray(points_mm, np.float64).reshape(-1, 3)
    lobes = np.full(len(points), "", object)
    if not _shape_is_a_guide(region) or not len(points):
        return list(lobes)
    known = np.array([lung_side(scan, p, region) for p in points] if sides is None else sides)
    on_lung = scan.contains(points) & (region.distance_mm(points) <= OFF_LUNG_MM)

    def name(side: str) -> None:
        rows = np.flatnonzero(on_lung & (known == side))
        lobes[rows] = _lobes(scan, region, side, points[rows])

    map_threads(name, [side for side in ("right", "left") if side in known[on_lung]])
    return list(lobes)


def fissure_distance_mm(scan: Scan, region: Region, side: str, surface_mm: Floats) -> float:
    """From the (N, 3) LPS points on a lesion to the nearest fissure. NaN if none can be traced."""
    if not _shape_is_a_guide(region) or side not in ("right", "left"):
        return np.nan
    heights_mm = [_fissure(scan, region, side, OBLIQUE).height_mm(surface_mm)]
    if side == "right" and heights_mm[0].min() > 0:
        heights_mm.append(_fissure(scan, region, side, HORIZONTAL).height_mm(surface_mm))
    return min(max(0.0, float(each.min()), float(-each.max())) for each in heights_mm)


def _shape_is_a_guide(region: Region) -> bool:
    """Not so with any limit but a little missing lung, or a little cut off an end."""
    limits = set(region.limits)
    if region.missing is not None:
        if region.missing.volume_ml >= MOST_AIRLESS_ML:
            return False
        limits -= set(region.missing.limits())
    if not limits:
        return True
    height_mm = region.mask.any(axis=(1, 2)).sum() * np.linalg.norm(region.affine[:3, 0])
    is_only_cut = all(limit.kind in CUT_AT.values() for limit in limits)
    return is_only_cut and bool(height_mm >= LEAST_HEIGHT_MM)


def _lobes(scan: Scan, region: Region, side: str, points_mm: Floats) -> NDArray[np.str_]:
    oblique = _fissure(scan, region, side, OBLIQUE)
    above = oblique.chance_above(points_mm)
    sure = np.interp(oblique.stray_mm, STRAYS_MM, OBLIQUE_SURE)
    upper, lower = above >= sure, 1 - above >= sure
    if side == "left" or not upper.any():
        return np.select([upper, lower], ["LUL", f"{side[0].upper()}LL"], "")
    top = _fissure(scan, region, side, HORIZONTAL).chance_above(points_mm)
    places = [lower, upper & (top >= HORIZONTAL_SURE), upper & (1 - top >= HORIZONTAL_SURE)]
    # Without its base a lung's centre lies higher, and a faint horizontal fissure rises with it.
    lacks_base = any(limit.kind is LimitKind.CUT_LOWER for limit in region.limits)
    return np.select(places, ["RLL", "RUL", "" if lacks_base else "RML"], "")


def _fissure(scan: Scan, region: Region, side: str, expected: Expected) -> Fissure:
    def within(cells_mm: Floats) -> Mask:
        inside = region.in_mask(cells_mm)
        if expected is HORIZONTAL:
            inside &= _fissure(scan, region, side, OBLIQUE).is_above(cells_mm - CLEAR_OF_OBLIQUE_MM)
        return inside

    found = _FOUND.setdefault(region, {})
    if (side, expected) not in found:
        lung_mm = transform(region.affine, 2 * np.argwhere(region.mask[::2, ::2, ::2]))
        lung_mm = lung_mm[(lung_mm[:, 0] > region.midline_mm) == (side == "left")]
        found[side, expected] = find_fissure(scan, lung_mm, expected, within)
    return found[side, expected]
