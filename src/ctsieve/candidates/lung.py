"""The lungs, as a search region that takes in the pleura."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctsieve.candidates.region import Region
from ctsieve.scan import Scan

Mask = NDArray[np.bool_]

AERATED_BELOW_HU = -400
PURE_AIR_BELOW_HU = -960  # the core of bowel gas; lung, even with emphysema, has tissue in it
MARGIN_MM = 7.5
SMALLEST_PART_ML = 60.0
NO_LUNG_BELOW_ML = 150.0
LITTLE_LUNG_BELOW_ML = 1200.0
CUT_ABOVE_CM2 = 25.0  # of lung in the first or last slice

IN_PLANE = np.zeros((3, 3, 3), bool)
IN_PLANE[1] = ndimage.generate_binary_structure(2, 1)


def lung_region(coarse: Scan) -> Region:
    """The aerated lung with the vessels and nodules that it encloses, from a 2.5 mm scan."""
    voxel_ml = float(np.prod(coarse.spacing_mm)) / 1000
    labels, count = ndimage.label(_enclosed_air(coarse.hu))
    sizes_ml = np.bincount(labels.ravel(), minlength=count + 1) * voxel_ml
    lung = np.zeros(labels.shape, bool)
    boxes = ndimage.find_objects(labels)
    for label in np.flatnonzero(sizes_ml[1:] >= SMALLEST_PART_ML) + 1:
        box = boxes[label - 1]
        part = labels[box] == label
        if _is_lung(coarse.hu[box], part):
            lung[box] |= part
    lung |= ~_reaches_side(~lung)
    return Region(lung, coarse.affine, MARGIN_MM, _limits(lung, coarse))


def _reaches_side(mask: Mask, *, corners_only: bool = False) -> Mask:
    """The parts of `mask` that touch the edge of their slice."""
    labels, count = ndimage.label(mask, IN_PLANE)
    outer = np.zeros(count + 1, bool)
    if corners_only:
        outer[labels[:, [0, 0, -1, -1], [0, -1, 0, -1]]] = True
    else:
        outer[labels[:, [0, -1]]] = outer[labels[:, :, [0, -1]]] = True
    outer[0] = False
    return outer[labels]


def _enclosed_air(hu: NDArray[np.int16]) -> Mask:
    """Air that is not the room's. A tight field of view may cut the lung, but not at a corner."""
    air = hu < AERATED_BELOW_HU
    room = _reaches_side(air, corners_only=True)
    # Where the field of view cuts through a lung, the lung runs into the padding around it. Lung
    # is told from that by its tissue: it is not as empty as air over a whole neighbourhood.
    inner = air & ~room
    if room.any():
        tissue = room & (hu > PURE_AIR_BELOW_HU + 30)
        cut = ndimage.binary_opening(tissue, np.ones((3, 5, 5), bool))
        if cut.sum() > max(inner.sum(), 1) / 4:
            inner |= ndimage.binary_dilation(cut, iterations=3, mask=tissue)
    return inner


def _is_lung(hu: NDArray[np.int16], part: Mask) -> bool:
    """Whether a body of air is lung, and not bowel or the inside of the table."""
    core = ndimage.binary_erosion(part, iterations=2)
    if core.sum() < 0.1 * part.sum():
        return False
    return bool(np.percentile(hu[core], 75) > PURE_AIR_BELOW_HU)


def _limits(lung: Mask, coarse: Scan) -> tuple[str, ...]:
    volume_ml = lung.sum() * float(np.prod(coarse.spacing_mm)) / 1000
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
