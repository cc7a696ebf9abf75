"""Bring positions from the frame that they were written in into LPS millimetres."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ctsieve.core.errors import InputError
from ctsieve.core.marks import FRAME, Marks
from ctsieve.core.scan import Floats, Scan, transform
from ctsieve.geometry.frames import frame_named, readings

GRID_TOLERANCE_VOXELS = 0.5


def to_lps(marks: Marks, scan: Scan, coordinates: str = "lps") -> Marks:
    """One scan's marks in LPS millimetres. A point outside the scan is an error.

    Plain voxel indices count from 0 and are the column, row and slice of the scan's own file.
    """
    converted = converted_to_lps(marks, coordinates, scan)
    outside = ~scan.contains(converted.centres_mm)
    if outside.any():
        point = ", ".join(f"{value:g}" for value in marks.centres_mm[outside.argmax()])
        raise InputError(
            f"{scan.id}: {outside.sum():,} of {len(marks):,} points lie outside the scan when read "
            f"as {frame_named(coordinates).meaning()}, such as ({point}). "
            f"{_remedy(marks, scan)}"
        )
    return converted


def converted_to_lps(marks: Marks, coordinates: str, scan: Scan | None = None) -> Marks:
    """Marks in LPS millimetres, wherever they lie. Only voxel indices need the scan."""
    frame = frame_named(coordinates)
    if frame.name == "lps" or not len(marks):
        return marks
    if FRAME in marks.columns and "lps" in marks.columns[FRAME].tolist():
        raise InputError(
            f"{marks.scan_ids[0]}: the file of these marks states their frame, and they are in "
            "LPS already. Leave out --coordinates."
        )
    return replace(marks, centres_mm=frame.to_lps(marks.centres_mm, scan))


def covers_same_box(scan: Scan, affine: Floats, shape: Sequence[int]) -> bool:
    """Whether a grid of `shape` has the scan's corners, in whatever axis order."""
    ours, theirs = corners_mm(scan.affine, scan.hu.shape), corners_mm(affine, shape)
    apart_mm = np.linalg.norm(ours[:, None] - theirs, axis=-1).min(axis=1)
    return bool(apart_mm.max() <= GRID_TOLERANCE_VOXELS * scan.spacing_mm.min())


def corners_mm(affine: Floats, shape: Sequence[int]) -> Floats:
    """The (8, 3) outer corners of a grid."""
    return transform(affine, np.indices((2, 2, 2)).reshape(3, -1).T * np.array(shape) - 0.5)


def _remedy(marks: Marks, scan: Scan) -> str:
    """Say which of the plainest frames would put every point inside."""
    fitting = [
        frame
        for frame, points_mm in readings(marks.centres_mm, scan).items()
        if frame.oddness <= 1 and scan.contains(points_mm).all()
    ]
    if fitting:
        plainest = [frame for frame in fitting if frame.oddness == fitting[0].oddness]
        options = [f"as {frame.meaning(scan)} (--coordinates {frame.name})" for frame in plainest]
        return f"All of them would fit {' or '.join(options)}."
    corners = corners_mm(scan.affine, scan.hu.shape)
    ends = zip("xyz", corners.min(axis=0), corners.max(axis=0), strict=True)
    extent = ", ".join(f"{axis} {low:.0f} to {high:.0f}" for axis, low, high in ends)
    return (
        f"None of lps, ras and voxel fits them all: the scan spans {extent} in LPS mm. Check "
        "that they belong to this scan, or remove the rows."
    )
