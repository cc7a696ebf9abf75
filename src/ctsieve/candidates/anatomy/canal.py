"""The course of the spinal canal: a ring of bone around soft tissue, slice after slice."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctsieve.core.scan import Floats, Mask

Field = NDArray[np.float32]

SLAB_MM = 30.0  # about one vertebra with its disc, so that every slab holds a whole ring of bone
RING_ABOVE = 0.12  # the weakest ring that counts as a canal
STEP_COST = 0.04  # of moving one voxel sideways between slices, in units of the ring's strength
OFF_MIDLINE_MM = 70.0  # a femur is a ring of bone too, but further out than any scoliosis
LONGEST_GAP_MM = 50.0


def follow_canal(hu: NDArray[np.int16], body: Mask, step_mm: float) -> tuple[Floats, Mask]:
    """The canal's row and column as (2, slices), and the slices in which there is a canal."""
    columns_mm = np.arange(hu.shape[2]) * step_mm
    midline_mm = body.sum(axis=1) @ columns_mm / np.maximum(body.sum(axis=(1, 2)), 1)
    rings = _rings(hu, step_mm)
    rings *= abs(columns_mm - midline_mm[:, None, None]) < OFF_MIDLINE_MM
    rows, columns = _best_track(rings)
    three_vertebrae = round(3 * SLAB_MM / step_mm) | 1
    strength = ndimage.median_filter(rings[np.arange(len(hu)), rows, columns], three_vertebrae)
    return (
        ndimage.gaussian_filter1d(np.stack([rows, columns]), 2, output=np.float64, mode="nearest"),
        _longest_run(strength > RING_ABOVE, round(LONGEST_GAP_MM / step_mm)),
    )


def _rings(hu: NDArray[np.int16], step_mm: float) -> Field:
    """From 0 to 1, how like the canal each voxel is: soft, with bone on all four sides."""
    slab = round(SLAB_MM / step_mm) | 1
    bone = np.clip((hu.astype(np.float32) - 90) / 160, 0, 1)
    near = ndimage.uniform_filter(bone, (slab, 3, 3))
    soft = ndimage.uniform_filter((abs(hu - np.float32(30)) < 100).astype(np.float32), (slab, 3, 3))

    def reach(axis: int, first_mm: float, last_mm: float) -> Field:
        steps = range(round(first_mm / step_mm), round(last_mm / step_mm) + 1)
        padded = np.pad(near, [(0, 0), (12, 12), (12, 12)])
        return np.max([np.roll(padded, -n, axis)[:, 12:-12, 12:-12] for n in steps], axis=0)

    sides = np.minimum(reach(2, -17.5, -7.5), reach(2, 7.5, 17.5))
    front = np.minimum(reach(1, -15, -7.5), reach(1, -30, -20) + 0.1)
    ring = np.cbrt(sides * front * reach(1, 7.5, 17.5))
    return np.asarray(np.maximum(ring - near, 0) * soft**2, np.float32)


def _best_track(rings: Field) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The row and column in each slice of the connected path with the greatest sum (Viterbi)."""
    costs = STEP_COST * np.hypot(*np.mgrid[-1:2, -1:2])
    totals = rings.copy()
    for k in range(1, len(totals)):
        totals[k] += ndimage.grey_dilation(totals[k - 1], structure=-costs, mode="nearest")
    track = [np.array(np.unravel_index(totals[-1].argmax(), totals.shape[1:]))]
    for plane in totals[-2::-1]:
        row, column = track[-1]
        padded = np.pad(plane, 1, constant_values=-np.inf)
        choices = padded[row : row + 3, column : column + 3] - costs
        track.append(track[-1] + np.unravel_index(choices.argmax(), (3, 3)) - 1)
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
