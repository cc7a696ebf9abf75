"""Holes, parts and boxes of three-dimensional masks. Axis 0 counts the slices."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from ctsieve.core.scan import Mask

# Joins a voxel to its four neighbours in the same slice.
IN_PLANE = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))


def reaching_side(mask: Mask) -> Mask:
    """The parts of `mask` that touch the edge of their slice."""
    labels, count = ndimage.label(mask, IN_PLANE)
    outer = np.zeros(count + 1, bool)
    outer[labels[:, [0, -1]]] = outer[labels[:, :, [0, -1]]] = True
    outer[0] = False
    return outer[labels]


def filled(mask: Mask) -> Mask:
    """`mask` with the holes of each slice closed. SciPy's `binary_fill_holes` is slower."""
    return ~reaching_side(~mask)


def large_parts(mask: Mask, smallest_voxels: float) -> Mask:
    """The connected parts that have at least so many voxels."""
    labels, _ = ndimage.label(mask)
    return (np.bincount(labels[mask], minlength=1) >= smallest_voxels)[labels] & mask


def main_parts(mask: Mask, share: float) -> Mask:
    """The connected parts that are larger than this share of the largest."""
    labels, _ = ndimage.label(mask)
    sizes = np.bincount(labels[mask], minlength=1)
    return (sizes > share * sizes.max())[labels]


def largest_part(mask: Mask) -> Mask:
    """The largest connected part, or the first of several. That of an empty mask is empty."""
    labels, _ = ndimage.label(mask)
    return mask & (labels == np.bincount(labels[mask], minlength=1).argmax())


def bounding_box(mask: Mask) -> tuple[slice, ...]:
    """The smallest box that holds a mask, which must not be empty."""
    (box,) = ndimage.find_objects(mask.view(np.uint8))
    return box
