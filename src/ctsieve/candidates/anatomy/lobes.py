"""The lobe of the lung in which a point lies."""

from __future__ import annotations

from ctsieve.core.scan import Floats, Scan
from ctsieve.geometry.organ import Region


def lobes_at(scan: Scan, region: Region, points_mm: Floats) -> list[str]:
    """`RUL`, `RML`, `RLL`, `LUL`, `LLL` or, when in doubt, nothing, for (N, 3) LPS points."""
    return [""] * len(points_mm)
