"""Everything that is measured of one finding."""

from __future__ import annotations

from dataclasses import dataclass
from math import nan
from statistics import fmean

import numpy as np
from numpy.typing import ArrayLike

from ctsieve.anatomy.region import Region
from ctsieve.core.findings import Outline
from ctsieve.core.scan import Floats, Scan
from ctsieve.measure.classical import classical_lesion
from ctsieve.measure.columns import SizeNote
from ctsieve.measure.density import TOO_THICK_MM
from ctsieve.measure.learned import learned_lesion
from ctsieve.measure.lesion import OutlinedLesion, ball_diameter_mm, first_voxel, hu_in_box
from ctsieve.measure.side import side_of
from ctsieve.measure.window import Network
from ctsieve.recipe import Recipe

THIN_MM = 1.6  # the guidelines measure on slices of up to 1.5 mm
ENOUGH_SLICES = 3.0  # across a lesion, if they are thicker


@dataclass(frozen=True, eq=False)
class Measurement:
    """A lesion's outline and sizes. `diameter_mm` is that of a ball of the same volume.

    `centre_mm` is the outline's centroid. `solid_mm` is the mean axis of a lung nodule's solid
    part. `size_note` says why the sizes are less certain than usual, if they are.

    Where nothing stands out from its surroundings there is no outline, and the numbers are NaN.
    Words are empty where they are unknown; only lung nodules have a type. `Model.measure` also
    fills in `image_number` and `lobe`.
    """

    outline: Outline | None = None
    diameter_mm: float = nan
    long_axis_mm: float = nan
    short_axis_mm: float = nan
    volume_mm3: float = nan
    mean_hu: float = nan
    side: str = ""
    type: str = ""
    mean_axis_mm: float = nan
    solid_mm: float = nan
    image_number: str = ""
    lobe: str = ""
    size_note: str = ""

    @property
    def size_notes(self) -> frozenset[SizeNote]:
        return SizeNote.of_cell(self.size_note)

    centre_mm: Floats | None = None


def measure(
    scan: Scan,
    centre_mm: ArrayLike,
    diameter_hint_mm: float,
    region: Region | None,
    recipe: Recipe,
    *,
    outliner: Network | None = None,
) -> Measurement:
    """Outline and measure the lesion at an LPS point.

    The point may be 2 mm off, and the hint a quarter off or NaN. `region` is the task's search
    region; the lungs' tells the side near the midline, and lung from the air around the body.
    Without an `outliner` the outline is the classical one; `Model.measure` passes the model's.
    """
    centre = np.asarray(centre_mm, np.float64)
    if not scan.contains(centre):
        return Measurement()
    in_lung = recipe.region == "lung"
    lungs = region if in_lung and region is not None and region.mask.any() else None
    side = side_of(scan, centre, lungs)
    if outliner is None:
        lesion = classical_lesion(scan, centre, diameter_hint_mm, recipe.region, lungs)
    else:
        lesion = learned_lesion(scan, centre, diameter_hint_mm, outliner)
    if lesion is None:
        return Measurement(side=side)
    return Measurement(
        outline=lesion.outline,
        centre_mm=lesion.centre_mm,
        diameter_mm=ball_diameter_mm(lesion.volume_mm3),
        long_axis_mm=lesion.axes_mm[0],
        short_axis_mm=lesion.axes_mm[1],
        mean_axis_mm=fmean(lesion.axes_mm),
        solid_mm=_solid_mm(lesion) if in_lung else nan,
        volume_mm3=lesion.volume_mm3,
        mean_hu=float(hu_in_box(scan, lesion.outline)[lesion.outline.mask].mean()),
        side=side,
        type=lesion.type if in_lung else "",
        size_note=_size_note(scan, lesion),
    )


def _solid_mm(lesion: OutlinedLesion) -> float:
    whole_mm = fmean(lesion.axes_mm)
    if lesion.type == "part-solid":
        return min(fmean(lesion.solid_axes_mm), whole_mm)
    return 0.0 if lesion.type == "ground-glass" else whole_mm


def _size_note(scan: Scan, lesion: OutlinedLesion) -> str:
    first = first_voxel(scan, lesion.outline)
    slice_mm = scan.spacing_mm.max()
    few_slices = ball_diameter_mm(lesion.volume_mm3) < ENOUGH_SLICES * slice_mm
    notes = {
        SizeNote.CUT_OFF: (first == 0).any()
        or (first + lesion.outline.mask.shape == scan.hu.shape).any(),
        SizeNote.LEAKED: lesion.leaked,
        SizeNote.THICK_SLICES: slice_mm > (THIN_MM if few_slices else TOO_THICK_MM),
    }
    return SizeNote.cell(note for note, holds in notes.items() if holds)
