"""Synthetic examples of what annotated crops seldom hold: masses, cavities and solid cores.

Each has the shape of one or two real nodules, and is painted into the lung of a whole scan.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ctsieve.anatomy.region import Region
from ctsieve.candidates.regions import search_region
from ctsieve.core.scan import Floats, Scan, transform
from ctsieve.geometry.resampling import regridded, resampled
from ctsieve.measure.window import Values
from ctsieve.training.outliner.examples import GLASS, PART_SOLID, SOLID, WHOLE, Example, as_shares

VOXELS, HOST_MM = 48, 1.25
MASSES_MM, NODULES_MM = (24.0, 100.0), (8.0, 32.0)
MASS_SHARE, TWO_LOBES_SHARE, CAVITY_SHARE, SMOOTH_SHARE = 0.5, 0.25, 0.4, 0.25
LEAST_IN_LUNG = 0.5  # of a shape; the wall cuts off the rest


@dataclass(frozen=True, eq=False)
class PaintedChest:
    """A chest to paint in. `lungs` holds its lungs as shares."""

    scan: Scan
    lungs: Scan
    points_mm: Floats

    @staticmethod
    def of(scan: Scan, region: Region | None = None) -> PaintedChest:
        region = region or search_region(scan, "lung")
        grid = Scan(region.mask.astype(np.int16), region.affine)
        return PaintedChest(
            resampled(scan, HOST_MM), as_shares(region.mask, grid), region.points_mm()[::7]
        )


def painted(
    hosts: Sequence[PaintedChest], donors: Sequence[Example], rng: np.random.Generator
) -> Example:
    """One lesion. It is solid if it is a mass, and else of any type but calcified."""
    is_mass = rng.random() < MASS_SHARE
    size_mm = float(np.exp(rng.uniform(*np.log(MASSES_MM if is_mass else NODULES_MM))))
    while True:
        host = hosts[int(rng.integers(len(hosts)))]
        affine = np.eye(4)
        affine[:3, :3] = (2.7 * size_mm + 14) / VOXELS * np.eye(3)[::-1]
        affine[:3, 3] = rng.choice(host.points_mm) - affine[:3, :3].sum(axis=1) * VOXELS / 2
        step_mm = affine[0, 2]
        shape = _shape(donors, size_mm / step_mm, rng)
        near = regridded(host.lungs.hu, host.lungs.affine, affine, shape.shape, fill=0) / WHOLE
        if (shape * near).sum() > LEAST_IN_LUNG * shape.sum():
            break
        size_mm *= 0.97
    hu = regridded(host.scan.hu, host.scan.affine, affine, shape.shape, samples_per_slice=2)
    # The region is coarse. At its edge, the densities say where the lung ends.
    reach = ndimage.maximum_filter(near > 0.3, 3 + 2 * int(2.5 / step_mm))
    deep = ndimage.minimum_filter(near > 0.5, 3 + 2 * int(1.5 / step_mm))
    aerated = ndimage.grey_closing(((-50 - hu) / 650).clip(0, 1), 3)
    shares = shape * np.maximum(deep, reach * aerated)

    types = SOLID if is_mass else (SOLID, GLASS, *[PART_SOLID] * 3)[rng.integers(5)]
    soft_hu = rng.uniform(0, 70) + 15 * _field(6, rng)
    lung_hu, core = float(np.percentile(hu[near > 0.5], 40)), shape
    if types is SOLID:
        added = (soft_hu - hu).clip(0)
    else:
        core = np.zeros_like(shape)
        if types is PART_SOLID:
            core_mm = max(3.0, size_mm * rng.uniform(0.2, 0.7))
            core = shape * _lobe(
                donors, core_mm / step_mm, _offset(size_mm / step_mm / 7, rng), rng
            )
        haze = rng.uniform(170, 420) * (1 + 0.2 * _field(16, rng)) / (40 - min(lung_hu, -600))
        added = (soft_hu - hu).clip(0) * np.maximum(core, haze)
    hu += _blurred(reach * shape * added, rng.uniform(0.3, 0.8) / step_mm)
    if types is SOLID and size_mm > 10 and rng.random() < CAVITY_SHARE:
        cavity = _cavity(shares, step_mm, rng)
        hu += cavity * (rng.uniform(-1000, -850) - hu)
        core = core * (1 - cavity)
    scan = Scan.from_array(hu, affine)
    solid = as_shares(np.minimum(core, shares), scan)
    return Example(scan, as_shares(shares, scan), solid, types)


def _shape(donors: Sequence[Example], size: float, rng: np.random.Generator) -> Values:
    """Shares about the grid's middle. `size` is in voxels."""
    if rng.random() >= TWO_LOBES_SHARE:
        return _lobe(donors, size, np.zeros(3), rng)
    apart = _offset(size * rng.uniform(0.15, 0.28), rng)
    return np.maximum(
        _lobe(donors, size * rng.uniform(0.7, 0.85), apart, rng),
        _lobe(donors, size * rng.uniform(0.55, 0.8), -apart, rng),
    )


def _lobe(
    donors: Sequence[Example], size: float, offset: Floats, rng: np.random.Generator
) -> Values:
    """A real nodule's shape, or else an ellipsoid, turned and scaled."""
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_quat(rng.normal(size=4)).as_matrix()
    turn[:3, :3] *= np.exp(rng.uniform(-0.2, 0.2, (3, 1))) / size
    turn[:3, 3] = -turn[:3, :3] @ (offset + VOXELS / 2)
    if rng.random() < SMOOTH_SHARE:
        radii = np.linalg.norm(
            transform(turn, np.moveaxis(np.indices([VOXELS] * 3), 0, -1)), axis=-1
        )
        return ((0.5 - radii) * size + 0.5).clip(0, 1).astype(np.float32)
    donor = donors[int(rng.integers(len(donors)))]
    centre_mm, size_mm = donor.centre_and_size
    turn[:3] *= size_mm
    turn[:3, 3] += centre_mm
    shares = regridded(donor.shares.hu, donor.shares.affine, turn, (VOXELS,) * 3, fill=0) / WHOLE
    # Enlarging a nodule widens its edge, which is made sharp again.
    return ((shares - 0.5) * max(1.0, 1.5 * size / size_mm) + 0.5).clip(0, 1)


def _cavity(shares: Values, step_mm: float, rng: np.random.Generator) -> Values:
    depth_mm = ndimage.distance_transform_edt(shares > 0.5) * step_mm
    wall_mm = max(2.5 + step_mm / 2, rng.uniform(0.15, 0.7) * depth_mm.max())
    uneven = np.maximum(wall_mm * (1 + 0.3 * _field(8, rng)), 1.5 + step_mm)
    return ((depth_mm - uneven) / step_mm + 0.5).clip(0, 1)


def _offset(length: float, rng: np.random.Generator) -> Floats:
    direction = rng.normal(size=3)
    return length * direction / np.linalg.norm(direction)


def _field(cells: int, rng: np.random.Generator) -> Values:
    """Smooth noise with a deviation of about 1, which varies `cells` times along an edge."""
    coarse = (WHOLE * 1.8 * rng.normal(size=(cells + 1,) * 3)).astype(np.int16)
    return regridded(coarse, np.eye(4), np.diag([*[cells / VOXELS] * 3, 1]), (VOXELS,) * 3) / WHOLE


def _blurred(values: Values, sigma: float) -> Values:
    return ndimage.gaussian_filter(values, sigma) if sigma > 0.3 else values
