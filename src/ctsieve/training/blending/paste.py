"""Put one lesion into a scan's own grid."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ctsieve.anatomy.region import Region
from ctsieve.core.scan import AIR_HU, MAX_HU, Floats, Scan
from ctsieve.geometry.resampling import regridded
from ctsieve.training.blending.donors import AERATED_BELOW_HU, OPAQUE, SOFT_TISSUE_HU, Donor

SHARPEN_ABOVE_ZOOM = 1.6
WALL_MM = 6.0
VISIBLE_SHARE = 0.6  # of a lesion that has to lie over aerated tissue


@dataclass(frozen=True, eq=False)
class Placement:
    """Where a donor goes. `turn` is a rotation or reflection, and `contrast` scales its density."""

    centre_mm: Floats
    turn: Floats
    zoom: float = 1.0
    contrast: float = 1.0
    decoy: bool = False


def paste(
    host: Scan, region: Region, donor: Donor, place: Placement, rng: np.random.Generator
) -> tuple[Floats, float] | None:
    """Change `host.hu` in place. Gives the lesion's centre and diameter, or None if it would hide.

    In lung, the lesion fills what air a voxel has left, so vessels and the pleura run into it as
    they do into a real nodule, and no seam appears. Elsewhere it replaces the tissue.
    """
    reach = donor.reach_mm * place.zoom / host.spacing_mm + 1
    middle = host.to_index(place.centre_mm)
    low = np.floor(middle - reach).astype(int).clip(0)
    high = np.minimum(np.ceil(middle + reach).astype(int) + 1, host.hu.shape)
    if (high - low).min() < 2:
        return None
    box = tuple(slice(a, b) for a, b in zip(low, high, strict=True))
    old = host.hu[box].astype(np.float32)
    source = donor.decoy if place.decoy and donor.decoy is not None else donor.excess
    excess, weight = _on_host_grid((source, donor.weight), donor, place, host, low, old.shape)
    weight /= OPAQUE
    centre_mm, diameter_mm = place.centre_mm, donor.diameter_mm * place.zoom

    if not donor.is_aerated:
        new = old + weight * (donor.background_hu - old) + excess * place.contrast
    else:
        span = SOFT_TISSUE_HU - donor.background_hu
        room = ((SOFT_TISSUE_HU - old) / span).clip(0, 1.15)
        if place.zoom > SHARPEN_ABOVE_ZOOM:
            # Enlarging blurs the edge and coarsens the noise; a real mass has neither fault.
            filled = ((excess / span - 0.45) * 0.8 * place.zoom + 0.5).clip(0, 1)
            whole = (filled > 0.5).sum()
            # It must not come out of the far side of the chest wall.
            reached = np.argwhere(filled > 0)
            beyond = region.distance_mm(host.to_mm(low + reached)) > WALL_MM
            filled[tuple(reached[beyond].T)] = 0
            noise = rng.normal(rng.uniform(-20, 25), rng.uniform(8, 25), old.shape)
            excess = (filled * (span + noise)).astype(np.float32)
            visible = (filled > 0.5) & (old < AERATED_BELOW_HU)
            if visible.sum() <= 0.45 * whole:
                return None
            centre_mm = host.to_mm(low + np.argwhere(visible).mean(axis=0))
            diameter_mm = float(np.cbrt(6 / np.pi * visible.sum() * np.prod(host.spacing_mm)))
        elif (weight * (old < AERATED_BELOW_HU)).sum() <= VISIBLE_SHARE * weight.sum():
            return None
        new = old + excess * place.contrast * room
    host.hu[box] = np.rint(new).clip(AIR_HU, MAX_HU)
    return centre_mm, diameter_mm


def _on_host_grid(
    volumes: tuple[NDArray[np.int16], ...],
    donor: Donor,
    place: Placement,
    host: Scan,
    low: NDArray[np.int_],
    shape: tuple[int, ...],
) -> list[NDArray[np.float32]]:
    """The donor's volumes as the host's slices would see them: averaged over their thickness."""
    to_donor_mm = np.eye(4)
    to_donor_mm[:3, :3] = place.turn.T / place.zoom
    to_donor_mm[:3, 3] = -to_donor_mm[:3, :3] @ place.centre_mm
    box = host.affine.copy()
    box[:3, 3] = host.to_mm(low)
    donor_slice_mm = np.linalg.norm(donor.affine[:3, 0]) * place.zoom
    count = max(1, round(host.spacing_mm[0] / donor_slice_mm + 0.2))
    return [
        regridded(volume, donor.affine, to_donor_mm @ box, shape, fill=0, samples_per_slice=count)
        for volume in volumes
    ]
