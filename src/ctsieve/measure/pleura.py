"""How far a nodule lies from the pleura, which also lines the fissures."""

from __future__ import annotations

from math import nan

import numpy as np

from ctsieve.anatomy.lobes import fissure_distance_mm
from ctsieve.anatomy.region import Region
from ctsieve.core.findings import Outline
from ctsieve.core.scan import Floats, Scan
from ctsieve.measure.surface import outline_surface, sphere

RAYS = 160
STRIDE_MM, STRIDES = 2.0, 48  # no place in a lung is further from its surface
OUTSIDE_STRIDES = 4  # a ray that is back in the lung sooner has only crossed a vessel
NEAREST_RAYS = 24
FINE_MM = np.arange(-8.0, 4.1, 0.5)  # about the coarse mask's edge, where the scan's own is sought
WALL_HU = -450.0  # half-way from lung to soft tissue
MOST_POINTS = 400


def pleura_distance_mm(scan: Scan, outline: Outline, lungs: Region, side: str) -> float:
    """From the outline's surface to the nearest pleura or fissure; NaN if the scan shows none."""
    if lungs.mask.all() or not lungs.mask.any():
        return nan
    surface_mm = outline_surface(outline)
    surface_mm = surface_mm[:: 1 + len(surface_mm) // MOST_POINTS]
    wall_mm = _wall_distance_mm(scan, surface_mm, lungs)
    return float(np.fmin(wall_mm, fissure_distance_mm(scan, lungs, side, surface_mm)))


def _wall_distance_mm(scan: Scan, surface_mm: Floats, lungs: Region) -> float:
    """Rays leave the surface until they leave the lungs' mask.

    The shortest are then followed in the scan, to the last air before the wall. One that meets no
    air starts on the pleura.
    """
    rays = sphere(RAYS)
    starts_mm = surface_mm[(surface_mm @ rays.T).argmax(axis=0)]
    along_mm = STRIDE_MM * np.arange(1, STRIDES + 1)
    outside = ~lungs.in_mask(starts_mm[:, None] + rays[:, None] * along_mm[:, None])
    last = STRIDES - OUTSIDE_STRIDES
    left = np.logical_and.reduce([outside[:, n : last + n] for n in range(OUTSIDE_STRIDES)])
    exits_mm = np.where(left.any(axis=1), along_mm[left.argmax(axis=1)], np.inf)
    nearest = np.argsort(exits_mm, kind="stable")[:NEAREST_RAYS]
    nearest = nearest[np.isfinite(exits_mm[nearest])]
    walls_mm = _walls_mm(scan, starts_mm[nearest], rays[nearest], exits_mm[nearest])
    return float(walls_mm.min()) if len(walls_mm) else nan


def _walls_mm(scan: Scan, starts_mm: Floats, rays: Floats, exits_mm: Floats) -> Floats:
    """How far each ray runs to the wall. Those that find none are left out."""
    along_mm = (exits_mm[:, None] + FINE_MM).clip(0)
    hu = scan.sample(starts_mm[:, None] + rays[:, None] * along_mm[..., None])
    air = hu < WALL_HU
    last_air = np.where(air, along_mm + (FINE_MM[1] - FINE_MM[0]) / 2, 0).max(axis=1, initial=0)
    is_seen = ~air[:, -1] & (air.any(axis=1) | (along_mm[:, 0] == 0))
    return last_air[is_seen]
