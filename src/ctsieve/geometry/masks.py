"""Holes, parts and boxes of three-dimensional masks. Axis 0 counts the slices."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctsieve.core.scan import Mask
from ctsieve.workers.threads import map_threads, spans

# Joins a voxel to its four neighbours in the same slice.
IN_PLANE = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))
ROWS_AND_COLUMNS = (1, 2)
SLICES_PER_THREAD = 32


def labelled(mask: Mask, structure: Mask | None = None) -> tuple[NDArray[np.int32], int]:
    """SciPy's `label`, which then need not look beyond the mask's box."""
    labels = np.zeros(mask.shape, np.int32)
    if not mask.any():
        return labels, 0
    box = bounding_box(mask)
    return labels, ndimage.label(mask[box], structure, labels[box])


def parts_touching(mask: Mask, goal: Mask, *, in_plane: bool = True) -> Mask:
    """The parts of `mask` that overlap `goal`, slice by slice unless `in_plane` is false."""
    reached = np.zeros(mask.shape, bool)

    def reach(slab: slice) -> None:
        part = mask[slab]
        labels, count = labelled(part, IN_PLANE if in_plane else None)
        wanted = np.zeros(count + 1, bool)
        wanted[labels[goal[slab] & part]] = True
        reached[slab][part] = wanted[labels[part]]

    map_threads(reach, spans(len(mask), SLICES_PER_THREAD) if in_plane else [slice(None)])
    return reached


def parts_at_border(mask: Mask) -> Mask:
    """The parts of `mask` that touch the edge of their slice."""
    return parts_touching(mask, sides(mask.shape))


def sides(shape: tuple[int, ...]) -> Mask:
    """The outermost voxels of each slice."""
    edge = np.zeros(shape, bool)
    edge[:, [0, -1]] = edge[:, :, [0, -1]] = True
    return edge


def filled(mask: Mask) -> Mask:
    """`mask` with the holes of each slice closed. SciPy's `binary_fill_holes` is slower."""
    closed = np.zeros(mask.shape, bool)
    if mask.any():
        box = bounding_box(mask, 1)
        closed[box] = ~parts_at_border(~mask[box])
    return closed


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


def bounding_box(mask: Mask, margin: int = 0) -> tuple[slice, ...]:
    """The smallest box that holds a mask, which must not be empty, and `margin` voxels more."""
    used = np.flatnonzero(mask.any(tuple(range(1, mask.ndim))))
    first, stop = int(used[0]), int(used[-1]) + 1
    others = bounding_box(np.asarray(mask[first:stop].any(0)), margin) if mask.ndim > 1 else ()
    return slice(max(first - margin, 0), min(stop + margin, len(mask))), *others


def dilate(mask: Mask, steps: int = 1, axes: tuple[int, ...] = (0, 1, 2)) -> Mask:
    """`mask` with its neighbours along `axes`; many times as quick as SciPy's dilation."""
    for _ in range(steps):
        mask = among_neighbours(np.logical_or, mask, axes)
    return mask


def erode(mask: Mask, steps: int = 1, axes: tuple[int, ...] = (0, 1, 2)) -> Mask:
    """`mask` without its outer layers. The array's own edge wears nothing away."""
    return ~dilate(~mask, steps, axes)


def among_neighbours(
    pick: np.ufunc, values: NDArray[Any], axes: tuple[int, ...] = (0, 1, 2)
) -> NDArray[Any]:
    """`pick`, such as `np.maximum`, over each voxel and its neighbours along `axes`."""
    values = np.ascontiguousarray(values)
    result = values.copy()
    flat, given = result.reshape(-1), values.reshape(-1)
    for axis in axes:
        # One pass over the flat array is several times as quick as one for each row. It joins
        # each end to the next row's, so the ends are worked out apart.
        step = math.prod(values.shape[axis + 1 :])
        new, old = np.moveaxis(result, axis, 0), np.moveaxis(values, axis, 0)
        if len(old) > 1:
            ends = pick(new[[0, -1]], old[[1, -2]])
            pick(flat[step:], given[:-step], out=flat[step:])
            pick(flat[:-step], given[step:], out=flat[:-step])
            new[[0, -1]] = ends
    return result


def run_ends(mask: Mask, axis: int) -> Mask:
    """The unbroken runs of `mask` that each line along `axis` begins and ends with."""
    size = mask.shape[axis]
    places = np.arange(size, dtype=np.int16).reshape([-1 if a == axis else 1 for a in range(3)])
    first = mask.argmin(axis, keepdims=True).astype(np.int16)
    last = size - 1 - np.flip(mask, axis).argmin(axis, keepdims=True).astype(np.int16)
    return (places < first) | (places > last) | mask.all(axis, keepdims=True)
