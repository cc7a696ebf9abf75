"""The patient's side of a finding."""

from __future__ import annotations

from ctsieve.anatomy.region import Region
from ctsieve.anatomy.sides import lung_side, midline_mm
from ctsieve.core.scan import Floats, Scan

MIDLINE_MM = 5.0


def side_of(scan: Scan, point_mm: Floats, lungs: Region | None = None) -> str:
    """`left`, `right`, `midline` or, where the scan shows too little of the body, nothing."""
    if lungs is not None:
        return lung_side(scan, point_mm, lungs)
    middle = midline_mm(scan, point_mm)
    if middle is None:
        return ""
    offset_mm = float(point_mm[0]) - middle
    return "midline" if abs(offset_mm) < MIDLINE_MM else "left" if offset_mm > 0 else "right"
