"""Everything that is measured of one finding."""

from __future__ import annotations

from dataclasses import dataclass
from math import nan

import numpy as np
from numpy.typing import ArrayLike

from ctsieve.core.findings import Outline
from ctsieve.core.scan import Scan
from ctsieve.geometry.masks import filled
from ctsieve.geometry.organ import Region
from ctsieve.measure.density import nodule_type
from ctsieve.measure.outline import trace
from ctsieve.measure.search import find_envelope
from ctsieve.measure.side import side_of
from ctsieve.recipe import Recipe

ANGLES = np.radians(np.arange(0, 180, 2))


@dataclass(frozen=True, eq=False)
class Measurement:
    """A lesion's outline and sizes. `diameter_mm` is that of a ball of the same volume.

    Where nothing stands out from its surroundings there is no outline, and the numbers are NaN.
    `side` and `type` are empty where they are unknown; only lung nodules have a type.
    """

    outline: Outline | None = None
    diameter_mm: float = nan
    long_axis_mm: float = nan
    short_axis_mm: float = nan
    volume_mm3: float = nan
    mean_hu: float = nan
    side: str = ""
    type: str = ""


def measure(
    scan: Scan, centre_mm: ArrayLike, diameter_hint_mm: float, region: Region | None, recipe: Recipe
) -> Measurement:
    """Outline and measure the lesion at an LPS point.

    The point may be 2 mm off, and the hint a quarter off or NaN. `region` is the task's search
    region; the lungs' tells the side near the midline, and lung from the air around the body.
    """
    centre = np.asarray(centre_mm, np.float64)
    if not scan.contains(centre):
        return Measurement()
    in_lung = recipe.region == "lung"
    lungs = region if in_lung and region is not None and region.mask.any() else None
    side = side_of(scan, centre, lungs)
    envelope = find_envelope(scan, centre, diameter_hint_mm, recipe.region, lungs)
    traced = trace(scan, envelope, lungs) if envelope else None
    if traced is None:
        return Measurement(side=side)
    tissue, hu = traced
    # A cavity or a bronchus that a slice shows enclosed is part of the lesion.
    outline = Outline(filled(tissue.mask), tissue.affine)
    volume_mm3 = float(outline.mask.sum() * abs(np.linalg.det(outline.affine[:3, :3])))
    diameter_mm = float(np.cbrt(6 * volume_mm3 / np.pi))
    long_mm, short_mm = axial_axes_mm(outline)
    return Measurement(
        outline=outline,
        diameter_mm=diameter_mm,
        long_axis_mm=long_mm,
        short_axis_mm=short_mm,
        volume_mm3=volume_mm3,
        mean_hu=float(hu[outline.mask].mean()),
        side=side,
        type=nodule_type(hu, tissue, diameter_mm) if in_lung else "",
    )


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
