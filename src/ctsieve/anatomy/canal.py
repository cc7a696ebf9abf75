"""The course of the spinal canal: a ring of bone around soft tissue, slice after slice."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctsieve.core.scan import Floats, Mask
from ctsieve.geometry.masks import bounding_box

Field = NDArray[np.float32]

SLAB_MM = 30.0  # about one vertebra with its disc, so that every slab holds a whole ring of bone
RING_ABOVE = 0.12  # the weakest ring that counts as a canal
STEP_COST = 0.04  # of moving one voxel sideways between slices, in units of the ring's strength
OFF_MIDLINE_MM = 70.0  # a femur is a ring of bone too, but further out than any scoliosis
LONGEST_GAP_MM = 50.0
REACH_MM = 30.0  # from the canal into the vertebral body
SLOPES = (0.0, -0.9)  # rows per slice; a stooped back leans forward by 45 degrees and more


def follow_canal(hu: NDArray[np.int16], body: Mask, step_mm: float) -> tuple[Floats, Mask]:
    """The canal's row and column as (2, slices), and the slices in which there is a canal."""
    columns_mm = np.arange(hu.shape[2]) * step_mm
    midline_mm = body.sum(axis=1) @ columns_mm / np.maximum(body.sum(axis=(1, 2)), 1)
    central = (abs(columns_mm - midline_mm[:, None]) < OFF_MIDLINE_MM)[:, None]
    rings = np.zeros(hu.shape, np.float32)
    if (central & body).any():
        box = (slice(None), *bounding_box(central & body, round(REACH_MM / step_mm))[1:])
        rings[box] = _rings(hu[box], step_mm)
    rings *= central
    rows, columns = _best_track(rings)
    three_vertebrae = round(3 * SLAB_MM / step_mm) | 1
    strength = ndimage.median_filter(rings[np.arange(len(hu)), rows, columns], three_vertebrae)
    return (
        ndimage.gaussian_filter1d(np.stack([rows, columns]), 2, output=np.float64, mode="nearest"),
        _longest_run(strength > RING_ABOVE, round(LONGEST_GAP_MM / step_mm)),
    )


def _rings(hu: NDArray[np.int16], step_mm: float) -> Field:
    """From 0 to 1, how like the canal each voxel is: soft, with bone on all four sides."""
    half_slab = round(SLAB_MM / step_mm) // 2
    bone = ndimage.uniform_filter(np.clip((hu.astype(np.float32) - 90) / 160, 0, 1), (1, 3, 3))
    soft = ndimage.uniform_filter((abs(hu - np.float32(30)) < 100).astype(np.float32), (1, 3, 3))
    rings = [
        _ring(_slab_mean(bone, half_slab, slope), step_mm) * _slab_mean(soft, half_slab, slope) ** 2
        for slope in SLOPES
    ]
    return np.asarray(np.max(rings, axis=0), np.float32)


def _slab_mean(values: Field, half: int, slope: float) -> Field:
    """The mean over the slices around each, along a line of `slope` rows per slice."""
    slices, rows = values.shape[:2]
    room = int(np.ceil(half * abs(slope)))
    padded = np.pad(values, [(half, half), (room, room), (0, 0)], "symmetric")
    total = np.zeros_like(values)
    for step in range(-half, half + 1):
        total += padded[half + step :][:slices, room + round(slope * step) :][:, :rows]
    return total / np.float32(2 * half + 1)


def _ring(bone: Field, step_mm: float) -> Field:
    """How much more bone lies on all four sides of each voxel than in it."""
    room, (rows, columns) = round(REACH_MM / step_mm), bone.shape[1:]
    padded = np.pad(bone, [(0, 0), (room, room), (room, room)])

    def reach(down: int, across: int, first_mm: float, last_mm: float) -> Field:
        most = np.zeros_like(bone)
        for n in range(round(first_mm / step_mm), round(last_mm / step_mm) + 1):
            moved = padded[:, room + n * down :, room + n * across :]
            np.maximum(most, moved[:, :rows, :columns], out=most)
        return most

    sides = np.minimum(reach(0, -1, 7.5, 17.5), reach(0, 1, 7.5, 17.5))
    front = np.minimum(reach(-1, 0, 7.5, 15), reach(-1, 0, 20, REACH_MM) + 0.1)
    return np.maximum(np.cbrt(sides * front * reach(1, 0, 7.5, 17.5)) - bone, 0)


def _best_track(rings: Field) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The row and column in each slice of the connected path with the greatest sum (Viterbi)."""
    costs = STEP_COST * np.hypot(*np.mgrid[-2:3, -1:2])
    totals = rings.copy()
    for k in range(1, len(totals)):
        totals[k] += ndimage.grey_dilation(totals[k - 1], structure=-costs, mode="nearest")
    track = [np.array(np.unravel_index(totals[-1].argmax(), totals.shape[1:]))]
    for plane in totals[-2::-1]:
        row, column = track[-1]
        padded = np.pad(plane, [(2, 2), (1, 1)], constant_values=-np.inf)
        choices = padded[row : row + 5, column : column + 3] - costs
        track.append(track[-1] + np.unravel_index(choices.argmax(), costs.shape) - (2, 1))
    rows, columns = np.array(track[::-1]).T
    return rows, columns


def _longest_run(seen: Mask, longest_gap: int) -> Mask:
    """The longest stretch of slices with a ring.

    It bridges gaps: a vertebra that is destroyed or holds screws must still be searched.
    """
    slices = np.flatnonzero(seen)
    run = max(np.split(slices, np.flatnonzero(np.diff(slices) > longest_gap) + 1), key=len)
    present = np.zeros_like(seen)
    if len(run):
        present[run[0] : run[-1] + 1] = True
    return present
