"""The long and short axes of an outline, as a reader would measure them on an axial slice."""

import numpy as np

from ctsieve.core.findings import Outline

ANGLES = np.radians(np.arange(0, 180, 2))


def axial_axes_mm(outline: Outline) -> tuple[float, float]:
    """The longest width in any slice, and the width at right angles to it in the same slice."""
    # An orthonormal frame of the slices' plane, so that a sheared grid measures true.
    in_plane = np.linalg.qr(outline.affine[:3, 1:3])[1]
    along = in_plane.T @ np.stack([np.cos(ANGLES), np.sin(ANGLES)])
    # Voxel centres stop short of the edge, by less in the direction that was picked as longest.
    pixel_mm = float(np.sqrt(abs(np.linalg.det(in_plane))))
    long_mm = short_mm = 0.0
    for plane in outline.mask:
        rows = np.flatnonzero(plane.any(axis=1))
        if rows.size == 0:
            continue
        first = plane[rows].argmax(axis=1)
        last = plane.shape[1] - 1 - plane[rows, ::-1].argmax(axis=1)
        widths = np.ptp(np.c_[np.r_[rows, rows], np.r_[first, last]] @ along, axis=0)
        widths += pixel_mm / 2
        best = int(widths.argmax())
        if widths[best] > long_mm:
            long_mm, short_mm = widths[best], widths[best - len(ANGLES) // 2]
    return float(max(long_mm, pixel_mm)), float(max(short_mm, pixel_mm))
