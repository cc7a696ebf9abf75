"""The long and the short axis, as a reader takes them on an axial slice."""

from __future__ import annotations

import numpy as np

from ctsieve.core.findings import Outline

ANGLES = np.radians(np.arange(0, 180, 2))


def axial_axes_mm(outline: Outline) -> tuple[float, float]:
    """The longest width of the slice with the largest area, and the width at right angles to it.

    Both are 0 for an empty outline.
    """
    plane = outline.mask[outline.mask.sum(axis=(1, 2)).argmax()]
    rows = np.flatnonzero(plane.any(axis=1))
    if rows.size == 0:
        return 0.0, 0.0
    # An orthonormal frame of the slices' plane, so that a sheared grid measures true.
    in_plane = np.linalg.qr(outline.affine[:3, 1:3])[1]
    along = in_plane.T @ np.stack([np.cos(ANGLES), np.sin(ANGLES)])
    first = plane[rows].argmax(axis=1)
    last = plane.shape[1] - 1 - plane[rows, ::-1].argmax(axis=1)
    # Voxel centres stop short of the edge, by less in the direction that was picked as longest.
    pixel_mm = float(np.sqrt(abs(np.linalg.det(in_plane))))
    widths = np.ptp(np.c_[np.r_[rows, rows], np.r_[first, last]] @ along, axis=0) + pixel_mm / 2
    best = int(widths.argmax())
    return float(max(widths[best], pixel_mm)), float(max(widths[best - len(ANGLES) // 2], pixel_mm))
