"""The vertebrae, found by following the spinal canal.

A threshold alone cannot do it: an enhanced aorta or kidney is denser than marrow and touches bone.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctsieve.candidates.body import body_mask, filled, large_parts, voxel_ml
from ctsieve.candidates.region import Region
from ctsieve.scan import Floats, Scan

Mask = NDArray[np.bool_]
Field = NDArray[np.float32]

BONE_ABOVE_HU = 150
CORTEX_ABOVE_HU = 300
MARGIN_MM = 4.0
SLAB_MM = 30.0  # about one vertebra with its disc, so that every slab holds a whole ring of bone
RING_ABOVE = 0.12  # the weakest ring that counts as a canal
STEP_COST = 0.04  # of moving one voxel sideways between slices, in units of the ring's strength
BODY_RADII_MM = (10.0, 12.5, 15.0, 17.5, 20.0, 22.5, 25.0)  # from front to back
BODY_WIDTH = 1.25  # over its depth
CANAL_RADIUS_MM = 7.5
SHORTEST_MM = 20.0
LEAST_SHARE = 0.4  # of the slices; in an abdomen, those of the pelvis hold no vertebra


def spine_region(coarse: Scan) -> Region:
    """Vertebral bodies, arches and processes, from a 2.5 mm scan."""
    step_mm = float(coarse.spacing_mm[0])
    rings = _rings(coarse.hu, step_mm)
    rows, columns = _best_track(rings)
    slab = round(SLAB_MM / step_mm) | 1
    strength = ndimage.median_filter(rings[np.arange(len(rings)), rows, columns], 3 * slab)
    present = strength > RING_ABOVE
    if present.sum() * step_mm < SHORTEST_MM:
        limits = ("No spine was found in this scan, so it says nothing about vertebral lesions.",)
        return Region(np.zeros(coarse.hu.shape, bool), coarse.affine, MARGIN_MM, limits)
    # A vertebra that is destroyed or holds screws shows no ring, and must still be searched.
    present = np.maximum.accumulate(present) & np.maximum.accumulate(present[::-1])[::-1]
    canal = ndimage.gaussian_filter1d(np.stack([rows, columns]).astype(float), 2, mode="nearest")
    radii_mm = _body_radii(coarse.hu, canal, step_mm, slab)
    y = (np.arange(coarse.hu.shape[1])[:, None] - canal[0, :, None, None]) * step_mm
    x = (np.arange(coarse.hu.shape[2]) - canal[1, :, None, None]) * step_mm
    radii = radii_mm[:, None, None]
    from_body_mm = np.hypot(x / BODY_WIDTH, y + CANAL_RADIUS_MM + radii) - radii
    behind = (abs(x) < np.clip(80 - y, 0, 45)) & (y > -15 + 0.25 * abs(x)) & (y < 60)
    bone = (coarse.hu > BONE_ABOVE_HU) & ((from_body_mm < 6) | behind)
    bone |= (coarse.hu > CORTEX_ABOVE_HU) & (from_body_mm < 12)  # flared rims and spurs
    # Marrow can be as thin as muscle, so the inside of the bodies is taken whatever its density.
    bone |= (from_body_mm < -2) & (coarse.hu > -50)
    bone = filled(bone) & body_mask(coarse) & present[:, None, None]
    bone &= (
        (np.hypot(x, y) > CANAL_RADIUS_MM + 4) | (coarse.hu > BONE_ABOVE_HU) | (from_body_mm < 0)
    )
    short = (
        f"The spine could be followed over only {present.sum() * step_mm:.0f} of this scan's "
        f"{len(present) * step_mm:.0f} mm; only that was searched.",
    )
    bone = large_parts(bone, 1 / voxel_ml(coarse))
    return Region(bone, coarse.affine, MARGIN_MM, short if present.mean() < LEAST_SHARE else ())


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


def _body_radii(hu: NDArray[np.int16], canal: Floats, step_mm: float, slab: int) -> Floats:
    """In each slice, the size of the ellipse before the canal across which bone ends best."""
    radii = np.array(BODY_RADII_MM)[:, None, None]
    angles = np.linspace(-2, 2, 17)

    def on_ellipse(beyond_mm: float) -> Floats:
        y = -CANAL_RADIUS_MM - radii - (radii + beyond_mm) * np.cos(angles)
        x = (BODY_WIDTH * radii + beyond_mm) * np.sin(angles)
        index = np.broadcast_arrays(
            np.arange(len(hu))[:, None],
            canal[0, :, None] + y / step_mm,
            canal[1, :, None] + x / step_mm,
        )
        return ndimage.map_coordinates(hu, index, np.float64, order=1).clip(50, 250).mean(axis=-1)

    fall = ndimage.uniform_filter1d(on_ellipse(-2) - on_ellipse(4), 2 * slab + 1, axis=1)
    return ndimage.uniform_filter1d(np.take(BODY_RADII_MM, fall.argmax(axis=0)), slab)
