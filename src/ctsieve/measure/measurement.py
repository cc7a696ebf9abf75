"""Everything that is measured of one finding."""

from __future__ import annotations

from dataclasses import dataclass
from math import nan

import numpy as np
from numpy.typing import ArrayLike

from ctsieve.core.findings import Outline
from ctsieve.core.scan import Scan
from ctsieve.measure.axes import axial_axes_mm
from ctsieve.measure.density import nodule_type
from ctsieve.measure.organ import Organ
from ctsieve.measure.outline import filled, trace
from ctsieve.measure.search import find_envelope
from ctsieve.measure.side import side_of
from ctsieve.recipe import Recipe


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
    scan: Scan, centre_mm: ArrayLike, diameter_hint_mm: float, region: Organ | None, recipe: Recipe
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
    outline = filled(tissue)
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
