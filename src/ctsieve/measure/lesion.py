"""What either kind of outline says of a lesion."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.findings import Outline
from ctsieve.core.scan import Floats, Scan


@dataclass(frozen=True, eq=False)
class OutlinedLesion:
    """`axes_mm` are the long and the short axis; `solid_axes_mm` are those of a solid core."""

    outline: Outline
    centre_mm: Floats
    volume_mm3: float
    axes_mm: tuple[float, float]
    solid_axes_mm: tuple[float, float]
    type: str
    leaked: bool


def ball_diameter_mm(volume_mm3: float) -> float:
    """The equivalent diameter: that of a ball of this volume."""
    return math.cbrt(6 * volume_mm3 / math.pi)


def first_voxel(scan: Scan, outline: Outline) -> NDArray[np.int_]:
    """Where the outline's box begins in the scan's array."""
    return np.rint(scan.to_index(outline.affine[:3, 3])).astype(int)


def hu_in_box(scan: Scan, outline: Outline) -> NDArray[np.int16]:
    first = first_voxel(scan, outline)
    return scan.hu[tuple(map(slice, first, first + outline.mask.shape))]
