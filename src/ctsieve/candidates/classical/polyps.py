"""Polyps as caps on the colon's wall. It stands in for Roth et al.'s surface classifier."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ctsieve.anatomy.colon import GAS_BELOW_HU, TAGGED_ABOVE_HU, pools
from ctsieve.anatomy.region import Region
from ctsieve.candidates.classical.caps import CapRule, caps
from ctsieve.candidates.classical.grid import grid_around, widened
from ctsieve.candidates.merge import thinned
from ctsieve.core.marks import Marks
from ctsieve.core.scan import AIR_HU, Mask, Scan
from ctsieve.geometry.resampling import rescaled

MOST = 200
WALL_HU = 100
# Looser than for nodules: a sessile polyp is seldom round, and a colon has few other caps.
POLYP = CapRule(surface_hu=(-800, -150), seed_shape=0.76, grow_shape=0.66, shallow=True)
SOLID_ABOVE_HU = -400


def find(scan: Scan, region: Region) -> Marks:
    grid = grid_around(scan, region, 1.0)
    near = widened(region, grid)
    clean = _cleansed(grid, near)
    coarse = rescaled(clean, 2.0)
    found = Marks.concatenate(
        [caps(clean, near, POLYP), caps(coarse, widened(region, coarse), POLYP)]
    )
    core_hu = grid.sample(found.centres_mm)
    tissue = (core_hu > SOLID_ABOVE_HU) & (core_hu < TAGGED_ABOVE_HU)
    return thinned(found.take(tissue), limit=MOST)


def _cleansed(grid: Scan, near: Mask) -> Scan:
    """The grid with tagged fluid turned to gas, which bares the wall and polyps under it."""
    tagged = near & (grid.hu > TAGGED_ABOVE_HU)
    fluid = pools(grid.hu < GAS_BELOW_HU, tagged, 1.0)
    if fluid.any():  # also the fluid that a polyp or a fold hides from the gas above
        fluid = ndimage.binary_dilation(fluid, iterations=10, mask=tagged)
    hu = np.minimum(grid.hu, WALL_HU)
    hu[fluid] = AIR_HU
    return replace(grid, hu=hu)
