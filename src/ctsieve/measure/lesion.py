"""What either kind of outline says of a lesion."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.findings import Outline
from ctsieve.core.scan import Floats, Scan, transform
from ctsieve.measure.axes import axial_axes_mm


@dataclass(frozen=True, eq=False)
class OutlinedLesion:
    """`axes_mm` are the long and the short axis; `solid_axes_mm` are those of a solid core.

    `surface_mm` has (N, 3) points on its edge, where that is known more finely than `outline`.
    """

    outline: Outline
    centre_mm: Floats
    volume_mm3: float
    axes_mm: tuple[float, float]
    solid_axes_mm: tuple[float, float]
    type: str
    leaked: bool
    surface_mm: Floats | None = None

    @staticmethod
    def of_voxels(
        outline: Outline, kind: str, solid_axes_mm: tuple[float, float], *, leaked: bool = False
    ) -> OutlinedLesion:
        """A lesion that is known only by its voxels on the scan's grid."""
        index = np.argwhere(outline.mask)
        return OutlinedLesion(
            outline=outline,
            centre_mm=transform(outline.affine, index.mean(axis=0)),
            volume_mm3=float(len(index) * abs(np.linalg.det(outline.affine[:3, :3]))),
            axes_mm=axial_axes_mm(outline),
            solid_axes_mm=solid_axes_mm,
            type=kind,
            leaked=leaked,
        )


def ball_diameter_mm(volume_mm3: float) -> float:
    """The equivalent diameter: that of a ball of this volume."""
    return math.cbrt(6 * volume_mm3 / math.pi)


def first_voxel(scan: Scan, outline: Outline) -> NDArray[np.int_]:
    """Where the outline's box begins in the scan's array."""
    return np.rint(scan.to_index(outline.affine[:3, 3])).astype(int)


def hu_in_box(scan: Scan, outline: Outline) -> NDArray[np.int16]:
    first = first_voxel(scan, outline)
    return scan.hu[tuple(map(slice, first, first + outline.mask.shape))]
