"""Everything that is measured of one finding."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import nan
from statistics import fmean

import numpy as np
from numpy.typing import ArrayLike

from ctsieve.anatomy.region import Region
from ctsieve.core.findings import Outline
from ctsieve.core.scan import Floats, Scan
from ctsieve.measure.cavity import cavity_width_mm
from ctsieve.measure.classical import classical_lesion
from ctsieve.measure.columns import SizeNote
from ctsieve.measure.density import METAL, TOO_THICK_MM, core_mean_hu
from ctsieve.measure.learned import learned_lesion
from ctsieve.measure.lesion import OutlinedLesion, ball_diameter_mm, first_voxel, hu_in_box
from ctsieve.measure.masses import whole_mass
from ctsieve.measure.metal import metal_at
from ctsieve.measure.side import side_of
from ctsieve.measure.spiculation import spiculation
from ctsieve.measure.surface import longest_axis_mm, outline_surface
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
    Words are empty where they are unknown. Only lung nodules have a type, `spiculation`,
    `cavity_mm` and `pleura_mm`. `Model.measure` fills in `image_number`, `lobe` and `pleura_mm`.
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
    centre_mm: Floats | None = None
    spiculation: float = nan
    pleura_mm: float = nan
    cavity_mm: float = nan
    max_axis_mm: float = nan
    core_hu: float = nan
    mass_mg: float = nan

    @property
    def size_notes(self) -> frozenset[SizeNote]:
        return SizeNote.of_cell(self.size_note)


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

    def outlined(voxels: Scan, hint_mm: float = diameter_hint_mm) -> OutlinedLesion | None:
        if outliner is None:
            own = classical_lesion(voxels, centre, hint_mm, recipe.region, lungs)
        else:
            own = learned_lesion(voxels, centre, hint_mm, outliner)
        return whole_mass(voxels, centre, own, lungs.missing) if lungs and lungs.missing else own

    lesion = outlined(scan)
    if in_lung and (metal := metal_at(scan, centre, lesion)):
        whole, lesion = lesion, outlined(metal.cleared)
        if metal.is_embedded:  # the hint may be the metal's size, and say nothing of the tissue
            scan, lesion = metal.cleared, lesion or outlined(metal.cleared, nan)
        elif lesion and metal.leaves_tissue(lesion):
            scan = metal.cleared
        else:
            lesion = metal.as_lesion(whole)
    if lesion is None:
        return Measurement(side=side)
    found = _sized(scan, lesion, side)
    return _as_nodule(scan, lesion, found) if in_lung else found


def _sized(scan: Scan, lesion: OutlinedLesion, side: str) -> Measurement:
    mean_hu = float(hu_in_box(scan, lesion.outline)[lesion.outline.mask].mean())
    surface_mm = outline_surface(lesion.outline) if lesion.surface_mm is None else lesion.surface_mm
    return Measurement(
        outline=lesion.outline,
        centre_mm=lesion.centre_mm,
        diameter_mm=ball_diameter_mm(lesion.volume_mm3),
        long_axis_mm=lesion.axes_mm[0],
        short_axis_mm=lesion.axes_mm[1],
        mean_axis_mm=fmean(lesion.axes_mm),
        max_axis_mm=max(lesion.axes_mm[0], longest_axis_mm(surface_mm)),
        volume_mm3=lesion.volume_mm3,
        mean_hu=mean_hu,
        core_hu=core_mean_hu(scan, lesion.outline),
        mass_mg=lesion.volume_mm3 * max(0.0, 1 + mean_hu / 1000),
        side=side,
        size_note=_size_note(scan, lesion),
    )


def _as_nodule(scan: Scan, lesion: OutlinedLesion, found: Measurement) -> Measurement:
    """With what is measured only in the lung."""
    if lesion.type == METAL:
        return replace(found, type=METAL, solid_mm=0.0)
    solid_mm = 0.0 if lesion.type == "ground-glass" else found.mean_axis_mm
    if lesion.type == "part-solid":
        solid_mm = min(fmean(lesion.solid_axes_mm), solid_mm)
    return replace(
        found,
        type=lesion.type,
        solid_mm=solid_mm,
        cavity_mm=cavity_width_mm(scan, lesion.outline),
        spiculation=spiculation(scan, lesion),
    )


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
