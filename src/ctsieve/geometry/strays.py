"""Candidates beyond the edge of a scan, where that is no sign of a wrong frame."""

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.marks import Marks
from ctsieve.core.scan import Floats, Scan
from ctsieve.geometry.coordinates import converted_to_lps, to_lps
from ctsieve.geometry.frames import frame_named, readings

JUST_OUTSIDE_MM = 5.0
MOST_STRAYS = 1 / 3


def candidates_in_lps(marks: Marks, scan: Scan, coordinates: str = "lps") -> Marks:
    """`to_lps`, which lets strays pass."""
    converted = converted_to_lps(marks, coordinates, scan)
    if strays(converted.centres_mm, scan, coordinates).any():
        return converted
    return to_lps(marks, scan, coordinates)


def without_strays(marks: Marks, scan: Scan) -> Marks:
    """Of marks in LPS. Points outside that are no strays stay, for a later check to refuse."""
    return marks.take(~strays(marks.centres_mm, scan))


def strays(points_mm: Floats, scan: Scan, coordinates: str = "lps") -> NDArray[np.bool_]:
    """Which LPS points lie outside the scan, if all of those can be explained; otherwise none.

    Detectors mark the odd point just outside, and a scan may have lost slices since they saw it.
    That explains a minority, and only if no other usual frame would put all the points inside.
    """
    outside = ~scan.contains(points_mm)
    if not outside.any():
        return outside
    index, last = scan.to_index(points_mm), np.array(scan.hu.shape) - 1
    beyond_mm = np.abs(index - index.clip(0, last)) * scan.spacing_mm
    if outside.mean() > MOST_STRAYS or beyond_mm[:, 1:].max() > JUST_OUTSIDE_MM:
        return np.zeros_like(outside)
    others = readings(frame_named(coordinates).written(points_mm, scan), scan)
    fits = any(f.oddness <= 1 and scan.contains(points).all() for f, points in others.items())
    return outside & (not fits)
