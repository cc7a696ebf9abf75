"""The vertebrae, found around the spinal canal.

A threshold alone cannot do it: an enhanced aorta or kidney is denser than marrow and touches bone.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctsieve.anatomy.body import body_mask, voxel_ml
from ctsieve.anatomy.canal import SLAB_MM, follow_canal
from ctsieve.anatomy.region import Region
from ctsieve.core.limits import LimitKind
from ctsieve.core.scan import Floats, Mask, Scan
from ctsieve.geometry.masks import erode, filled, large_parts

BONE_ABOVE_HU = 150
CORTEX_ABOVE_HU = 300
LEAST_CORTEX_SHARE = 0.05  # loops of bowel with contrast in them make rings too, but none so dense
MARGIN_MM = 4.0
BODY_RADII_MM = (10.0, 12.5, 15.0, 17.5, 20.0, 22.5, 25.0)  # from front to back
BODY_WIDTH = 1.25  # over its depth
CANAL_RADIUS_MM = 7.5
SHORTEST_MM = 20.0
LEAST_SHARE = 0.4  # of the slices; in an abdomen, those of the pelvis hold no vertebra
NEAR_END_MM = 60.0
BRAIN_CM2, HIPS_CM2, LUNG_CM2 = 50.0, 10.0, 20.0  # in one slice, to count as there
LUNG_HU = (-940, -500)


def spine_region(coarse: Scan) -> Region:
    """Vertebral bodies, discs, arches and processes, from a 2.5 mm scan."""
    step_mm = float(coarse.spacing_mm[0])
    body = body_mask(coarse)
    canal, present = follow_canal(coarse.hu, body, step_mm)
    bone = _vertebrae(coarse.hu, canal, step_mm) & body & present[:, None, None]
    bone = large_parts(bone, 1 / voxel_ml(coarse))
    length_mm = present.sum() * step_mm
    cortex = (coarse.hu[bone] > CORTEX_ABOVE_HU).sum()
    if length_mm < SHORTEST_MM or cortex <= LEAST_CORTEX_SHARE * bone.sum():
        none = (
            LimitKind.NO_ORGAN.saying(
                "No spine was found in this scan, so it says nothing about vertebral lesions."
            ),
        )
        return Region(np.zeros_like(bone), coarse.affine, MARGIN_MM, none)
    lost = _lost_ends(coarse.hu, body, canal[1], present, step_mm)
    if not lost and present.mean() >= LEAST_SHARE:
        return Region(bone, coarse.affine, MARGIN_MM)
    short = (
        LimitKind.LITTLE_ORGAN.saying(
            f"The spine could be followed over only {length_mm:.0f} of this scan's "
            f"{len(present) * step_mm:.0f} mm{lost}; only that was searched."
        ),
    )
    return Region(bone, coarse.affine, MARGIN_MM, short)


def _lost_ends(
    hu: NDArray[np.int16], body: Mask, columns: Floats, present: Mask, step_mm: float
) -> str:
    """Words for the ends at which the canal stops before the scan, the skull or the pelvis."""
    first, last = np.flatnonzero(present)[[0, -1]]
    near, slack = round(NEAR_END_MM / step_mm), round(SHORTEST_MM / step_mm)

    def most_cm2(mask: Mask) -> float:
        return float(mask.sum(axis=(1, 2)).max() * step_mm**2 / 100)

    ends = []
    if body[last + 1 + slack :].any():
        above = hu[last : last + near]
        if most_cm2(filled(above > CORTEX_ABOVE_HU) & (abs(above - 30) < 50)) < BRAIN_CM2:
            ends.append("upper")
    if body[: max(0, first - slack)].any():
        below = slice(max(0, first - near), first + slack)
        aside = abs(np.arange(hu.shape[2]) - columns[first]) * step_mm > 45
        hips_cm2 = most_cm2(body[below] & aside & (hu[below] > CORTEX_ABOVE_HU))
        lung = erode(body[below] & (hu[below] > LUNG_HU[0]) & (hu[below] < LUNG_HU[1]))
        if hips_cm2 < HIPS_CM2 or most_cm2(lung) > LUNG_CM2:  # shoulders have as much bone
            ends.append("lower")
    return f", and was lost at its {' and '.join(ends)} end" if ends else ""


def _vertebrae(hu: NDArray[np.int16], canal: Floats, step_mm: float) -> Mask:
    """Bone within the outline of a vertebra around the canal's (2, slices) rows and columns."""
    y = (np.arange(hu.shape[1])[:, None] - canal[0, :, None, None]).astype(np.float32) * step_mm
    x = (np.arange(hu.shape[2]) - canal[1, :, None, None]).astype(np.float32) * step_mm
    radii = _body_radii(hu, canal, step_mm).astype(np.float32)[:, None, None]
    from_body_mm = np.hypot(x / BODY_WIDTH, y + CANAL_RADIUS_MM + radii) - radii
    behind = (abs(x) < np.clip(80 - y, 0, 45)) & (y > -15 + 0.25 * abs(x)) & (y < 60)
    bone = (hu > BONE_ABOVE_HU) & ((from_body_mm < 6) | behind)
    bone |= (hu > CORTEX_ABOVE_HU) & (from_body_mm < 12)  # flared rims and spurs
    # Marrow can be as thin as muscle, so the inside of the bodies is taken whatever its density.
    bone |= (from_body_mm < -2) & (hu > -50)
    cord = (np.hypot(x, y) < CANAL_RADIUS_MM + 4) & (from_body_mm > 0) & ~bone
    return filled(bone) & ~cord


def _body_radii(hu: NDArray[np.int16], canal: Floats, step_mm: float) -> Floats:
    """In each slice, the size of the ellipse before the canal across which bone ends best."""
    radii = np.array(BODY_RADII_MM)[:, None, None]
    angles = np.linspace(-2, 2, 17)
    slices, rows, columns = np.arange(len(hu))[:, None], canal[0, :, None], canal[1, :, None]

    def on_ellipse(beyond_mm: float) -> Floats:
        y = -CANAL_RADIUS_MM - radii - (radii + beyond_mm) * np.cos(angles)
        x = (BODY_WIDTH * radii + beyond_mm) * np.sin(angles)
        index = np.broadcast_arrays(slices, rows + y / step_mm, columns + x / step_mm)
        return ndimage.map_coordinates(hu, index, np.float64, order=1).clip(50, 250).mean(axis=-1)

    slab = round(SLAB_MM / step_mm) | 1
    fall = ndimage.uniform_filter1d(on_ellipse(-2) - on_ellipse(4), 2 * slab + 1, axis=1)
    return ndimage.uniform_filter1d(np.take(BODY_RADII_MM, fall.argmax(axis=0)), slab)
