"""Search regions by name."""

from __future__ import annotations

from importlib import import_module
from typing import get_args

from ctsieve.core.errors import InputError
from ctsieve.core.scan import Scan
from ctsieve.geometry.organ import REGION_SPACING_MM, Region
from ctsieve.geometry.resampling import resampled
from ctsieve.recipe.task import RegionName

REGIONS: tuple[str, ...] = get_args(RegionName)


def search_region(scan: Scan, name: str, *, coarse: Scan | None = None) -> Region:
    """The named organ in `scan`. Pass `coarse`, which is `resampled(scan, 2.5)`, if you have it."""
    if name not in REGIONS:
        raise InputError(f"{name}: no such search region. Choose from: {', '.join(REGIONS)}.")
    module = name.replace("-", "_")
    find = getattr(import_module(f"ctsieve.candidates.anatomy.{module}"), f"{module}_region")
    region: Region = find(resampled(scan, REGION_SPACING_MM) if coarse is None else coarse)
    return region
