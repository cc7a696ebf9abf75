"""The long and the short axis, as a reader takes them on an axial slice."""

from __future__ import annotations

import numpy as np

from ctsieve.core.findings import Outline
from ctsieve.core.scan import Floats, Mask

ANGLES = np.radians(np.arange(0, 180, 2))


def axial_axes_mm(outline: Outline) -> tuple[float, float]:
    """The longest width of the slice with the largest area, and the width at right angles to it.

    Both are 0 for an empty outline.
    """
    plane = outline.mask[outline.mask.sum(axis=(1, 2)).argmax()]
    if not plane.any():
        return 0.0, 0.0
    widths = axial_widths_mm(plane, outline.affine)
    best = int(widths.argmax())
    return float(widths[best]), float(widths[best - len(ANGLES) // 2])


def axial_widths_mm(mask: Mask, affine: Floats) -> Floats:
    """The width of a slice's pixels at each of `ANGLES`. The slice must not be empty."""
    rows = np.flatnonzero(mask.any(axis=1))
    # An orthonormal frame of the slices' plane, so that a sheared grid measures true.
    in_plane = np.linalg.qr(affine[:3, 1:3])[1]
    along = in_plane.T @ np.stack([np.cos(ANGLES), np.sin(ANGLES)])
    first = mask[rows].argmax(axis=1)
    last = mask.shape[1] - 1 - mask[rows, ::-1].argmax(axis=1)
    # Voxel centres stop short of the edge, by less in the direction that was picked as longest.
    pixel_mm = float(np.sqrt(abs(np.linalg.det(in_plane))))
    widths = np.ptp(np.c_[np.r_[rows, rows], np.r_[first, last]] @ along, axis=0) + pixel_mm / 2
    return np.asarray(widths.clip(pixel_mm))
