"""The lungs, as a search region that takes in the pleura."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctsieve.candidates.anatomy.body import voxel_ml
from ctsieve.core.scan import Mask, Scan
from ctsieve.geometry.masks import IN_PLANE, filled, reaching_side
from ctsieve.geometry.organ import Region

AERATED_BELOW_HU = -400
PURE_AIR_BELOW_HU = -960  # the core of bowel gas; lung, even with emphysema, has tissue in it
EMPTY_BELOW_HU = -985  # the room, and the padding around the field of view
WALL_TO_OPENING = 2.5
MARGIN_MM = 7.5
SMALLEST_PART_ML = 60.0
NO_LUNG_BELOW_ML = 150.0
LITTLE_LUNG_BELOW_ML = 1200.0
APEX_CM2, APEX_MM = 10.0, 7.5  # an apex ends this far above the last slice with this area
CUT_ABOVE_CM2 = 25.0  # of lung in the first or last slice


def lung_region(coarse: Scan) -> Region:
    """The aerated lung with the vessels and nodules that it encloses, from a 2.5 mm scan."""
    air = coarse.hu < AERATED_BELOW_HU
    walled = _behind_thick_walls(coarse.hu, air)
    # Where a child's chest wall is too thin to count in some slices, being enclosed is enough.
    labels, count = ndimage.label(air & (walled | ~reaching_side(air)))
    sizes_ml = np.bincount(labels[air], minlength=count + 1) * voxel_ml(coarse)
    lung = np.zeros(labels.shape, bool)
    boxes = ndimage.find_objects(labels)
    for label in np.flatnonzero(sizes_ml[1:] >= SMALLEST_PART_ML) + 1:
        box = boxes[label - 1]
        part = labels[box] == label
        if walled[box][part].mean() > 0.25 and _holds_tissue(coarse.hu[box], part):
            lung[box] |= part
    _trim(lung, float(coarse.spacing_mm[0]))
    for box in ndimage.find_objects(lung.view(np.uint8)):
        lung[box] = filled(lung[box])
    return Region(lung, coarse.affine, MARGIN_MM, _limits(lung, coarse))


def _trim(lung: Mask, spacing_mm: float) -> None:
    """Clear what is one or two slices thin, which is a leak, and the windpipe above the apices."""
    thick = lung[2:] & lung[1:-1] & lung[:-2]
    lung[2:-2] &= thick[2:] | thick[1:-1] | thick[:-2]
    wide = np.flatnonzero(lung.sum(axis=(1, 2)) * spacing_mm**2 / 100 > APEX_CM2)
    if len(wide):
        lung[wide[-1] + 1 + round(APEX_MM / spacing_mm) :] = False


def _grown(mask: Mask) -> Mask:
    """One voxel wider within each slice; many times as quick as SciPy's dilation."""
    wider = mask.copy()
    wider[:, 1:] |= mask[:, :-1]
    wider[:, :-1] |= mask[:, 1:]
    wider[:, :, 1:] |= mask[:, :, :-1]
    wider[:, :, :-1] |= mask[:, :, 1:]
    return wider


def _behind_thick_walls(hu: NDArray[np.int16], air: Mask) -> Mask:
    """Spaces that thick tissue bounds on most of their outline, slice by slice.

    That leaves out the foam inside the table, whose shell is thin, and keeps a lung that a tight
    field of view cuts open.
    """
    wall = _grown(~_grown(air))
    outside = reaching_side(hu < EMPTY_BELOW_HU)
    labels, count = ndimage.label(~wall & ~outside, IN_PLANE)
    opening = _grown(outside)
    opening[:, [0, -1]] = opening[:, :, [0, -1]] = True
    closed_length = np.bincount(labels[_grown(wall)], minlength=count + 1)
    open_length = np.bincount(labels[opening], minlength=count + 1)
    inner = closed_length > WALL_TO_OPENING * open_length
    inner[0] = False
    return inner[labels]


def _holds_tissue(hu: NDArray[np.int16], part: Mask) -> bool:
    """Whether a body of air is lung, and not bowel gas."""
    core = ~_grown(_grown(~part))
    core[1:-1] &= part[2:] & part[:-2]
    if core.sum() < 0.1 * part.sum():
        return False
    return bool(np.percentile(hu[core], 75) > PURE_AIR_BELOW_HU)


def _limits(lung: Mask, coarse: Scan) -> tuple[str, ...]:
    volume_ml = lung.sum() * voxel_ml(coarse)
    if volume_ml < NO_LUNG_BELOW_ML:
        return ("Little or no lung is in this scan, so it says nothing about lung nodules.",)
    if volume_ml < LITTLE_LUNG_BELOW_ML:
        return (f"Little lung is in this scan ({volume_ml / 1000:.1f} L); only that was searched.",)
    areas_cm2 = lung.sum(axis=(1, 2)) * float(np.prod(coarse.spacing_mm[1:])) / 100
    ends = {"lower": areas_cm2[:2].max(), "upper": areas_cm2[-2:].max()}
    return tuple(
        f"The scan cuts off the {end} part of the lungs; only what it shows was searched."
        for end, area in ends.items()
        if area > CUT_ABOVE_CM2
    )
