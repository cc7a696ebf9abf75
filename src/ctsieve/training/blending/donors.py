"""A lesion lifted out of its crop, ready to be put into another scan."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctsieve.core.scan import Floats
from ctsieve.datasets.crops import Crop

FEATHER_MM = 1.0
RING_MM = 3.0
SOFT_TISSUE_HU = 40.0
AERATED_BELOW_HU = -500
WALL_SHARE = 0.14  # of the ring around a lesion, above which it grew on a wall
OPAQUE = 1000


@dataclass(frozen=True, eq=False)
class Donor:
    """A crop's voxels, with a weight that is `OPAQUE` on the lesion and fades just outside it.

    `excess` is the weighted HU above `background_hu`. `decoy` is the same for healthy tissue from
    the same crop under the same weight. `affine` gives millimetres from the lesion's centre.
    `wall` points at the wall that the lesion grew on, if any.
    """

    crop: Crop
    excess: NDArray[np.int16]
    decoy: NDArray[np.int16] | None
    weight: NDArray[np.int16]
    affine: Floats
    background_hu: float
    density_hu: float
    diameter_mm: float
    reach_mm: float
    wall: Floats | None

    @property
    def is_aerated(self) -> bool:
        """Whether the lesion lay in lung or gas, where tissue adds up instead of replacing."""
        return self.background_hu < AERATED_BELOW_HU


def lift(crop: Crop) -> Donor:
    scan, mask = crop.load()
    spacing = scan.spacing_mm
    mask = _central_part(mask, scan.to_index(crop.centre_mm), spacing)
    away_mm = ndimage.distance_transform_edt(~mask, sampling=spacing)
    hu = scan.hu.astype(np.float32)
    around = hu[away_mm > FEATHER_MM] if (away_mm > FEATHER_MM).any() else hu.ravel()
    aerated = around[around < AERATED_BELOW_HU]
    background = float(np.median(aerated if len(aerated) > 0.1 * len(around) else around))
    weight = (1.3 - away_mm / FEATHER_MM / 1.3).clip(0, 1)

    affine = scan.affine.copy()
    affine[:3, 3] -= crop.centre_mm
    offsets = np.moveaxis(np.indices(mask.shape), 0, -1) @ affine[:3, :3].T + affine[:3, 3]
    ring = (away_mm > FEATHER_MM) & (away_mm <= RING_MM)
    dense = ring & (hu > -200)
    wall = None
    if background < AERATED_BELOW_HU and dense.sum() > WALL_SHARE * max(ring.sum(), 1):
        towards = offsets[dense].mean(axis=0)
        if np.linalg.norm(towards) > 1:
            wall = towards / np.linalg.norm(towards)

    # One empty voxel all round lets a lesion that fills its thin crop fade out.
    box = ndimage.find_objects((weight > 0).view(np.uint8))[0]
    affine[:3, 3] += affine[:3, :3] @ [side.start - 1 for side in box]

    def boxed(values: NDArray[np.floating]) -> NDArray[np.int16]:
        return np.pad(np.rint(values[box]).clip(-32000, 32000).astype(np.int16), 1)

    healthy = _healthy(hu - background, weight)
    volume_mm3 = mask.sum() * np.prod(spacing)
    known = np.isfinite(crop.diameter_mm) and crop.diameter_mm > 0
    return Donor(
        crop,
        boxed((hu - background) * weight),
        None if healthy is None else boxed(healthy * weight),
        boxed(weight * OPAQUE),
        affine,
        background,
        float(np.percentile(hu[mask], 70)),
        float(crop.diameter_mm if known else np.cbrt(6 * volume_mm3 / np.pi)),
        float(np.linalg.norm(offsets[weight > 0], axis=1).max() + spacing.max()),
        wall,
    )


def _central_part(mask: NDArray[np.bool_], centre: Floats, spacing_mm: Floats) -> NDArray[np.bool_]:
    """A mask may hold a neighbouring lesion too, which would arrive without a label."""
    labels, _ = ndimage.label(mask, np.ones((3, 3, 3)))
    voxels = np.argwhere(mask)
    nearest = voxels[np.linalg.norm((voxels - centre) * spacing_mm, axis=1).argmin()]
    return np.asarray(labels == labels[tuple(nearest)])


def _healthy(excess: NDArray[np.floating], weight: Floats) -> NDArray[np.floating] | None:
    """The crop shifted so that plain background lies under the weight, if there is room."""
    rows, columns = excess.shape[1:]
    shifts = [(a * rows // 3, b * columns // 3) for a in (-1, 0, 1) for b in (-1, 0, 1) if a or b]
    for shift in shifts:
        moved = np.roll(excess, shift, axis=(1, 2))
        clear_of_lesion = not (np.roll(weight, shift, axis=(1, 2)) * weight).any()
        if clear_of_lesion and abs(np.average(moved, weights=weight)) < 30:
            return moved
    return None
