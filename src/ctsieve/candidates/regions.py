"""Search regions by name."""

from __future__ import annotations

from importlib import import_module
from typing import get_args
from weakref import WeakKeyDictionary

import numpy as np

from ctsieve.anatomy.field_of_view import EMPTY_BELOW_HU
from ctsieve.anatomy.region import REGION_SPACING_MM, Region
from ctsieve.core.errors import InputError
from ctsieve.core.limits import LimitKind
from ctsieve.core.scan import Floats, Scan
from ctsieve.geometry.resampling import resampled
from ctsieve.recipe.task import RegionName

REGIONS: tuple[str, ...] = get_args(RegionName)
SUB_VOLUME_BELOW_MM = 120.0  # along every axis; an adult lung is twice as tall
SUB_VOLUME_MARGIN_MM = 5.0

_KNOWN: WeakKeyDictionary[Scan, dict[str, Region]] = WeakKeyDictionary()


def search_region(scan: Scan, name: str, *, coarse: Scan | None = None) -> Region:
    """The named organ in `scan`, or all of a sub-volume.

    Pass `coarse`, which is `resampled(scan, 2.5)`, if you have it.
    """
    if name not in REGIONS:
        raise InputError(f"{name}: no such search region. Choose from: {', '.join(REGIONS)}.")
    if coarse is None:
        coarse = resampled(scan, REGION_SPACING_MM)
    if is_sub_volume(scan) and scan.hu.max() > EMPTY_BELOW_HU:  # air alone has nothing to search
        size = " x ".join(f"{edge:.0f}" for edge in _edges_mm(scan)[::-1])
        limit = f"This is a sub-volume of {size} mm; only that sub-volume was searched, as a whole."
        limits = (LimitKind.SUB_VOLUME.saying(limit),)
        return Region(np.ones(coarse.hu.shape, bool), coarse.affine, SUB_VOLUME_MARGIN_MM, limits)
    module = name.replace("-", "_")
    find = getattr(import_module(f"ctsieve.anatomy.{module}"), f"{module}_region")
    region: Region = find(coarse)
    return region


def known_region(
    scan: Scan, name: str, *, coarse: Scan | None = None, anew: bool = False
) -> Region:
    """`search_region`, found only once for as long as the scan lives.

    `anew` is for a caller whose result must not depend on who asked first, and with what `coarse`.
    """
    regions = _KNOWN.setdefault(scan, {})
    if anew or name not in regions:
        regions[name] = search_region(scan, name, coarse=coarse)
    return regions[name]


def is_sub_volume(scan: Scan) -> bool:
    """Whether a scan is too small, along all three axes, for an organ to be found in it."""
    return bool(_edges_mm(scan).max() < SUB_VOLUME_BELOW_MM)


def _edges_mm(scan: Scan) -> Floats:
    return scan.spacing_mm * scan.hu.shape
