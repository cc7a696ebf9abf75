"""A lesion's voxels: those of its density, inside its envelope, and short of the organ's wall."""

from __future__ import annotations

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctsieve.anatomy.region import Region
from ctsieve.core.findings import Outline
from ctsieve.core.scan import Floats, Mask, Scan, transform
from ctsieve.geometry.masks import bounding_box, largest_part, main_parts
from ctsieve.measure.envelope import MASS_RADIUS_MM, Envelope

Box = tuple[slice, ...]

# The densities draw the edge; the envelope only bounds it.
SLACK, MOST_SLACK_MM, SLACK_MM = 0.15, 2.0, 0.4
WALL_SHARE = 0.1  # of the rays must be attached before a wall is looked for
WALL_REACH = 1.4
WALL_SLACK_MM = 0.5
WALL_SAMPLES = 40  # along each edge of the box
NOISE_SHARE = 0.15


def trace(
    scan: Scan, envelope: Envelope, lungs: Region | None
) -> tuple[Outline, NDArray[np.int16]] | None:
    """The lesion's tissue, and the scan's HU in its box. None if no voxel is left."""
    radii = envelope.radii_mm + np.minimum(SLACK * envelope.radii_mm, MOST_SLACK_MM) + SLACK_MM
    loose = Envelope(envelope.centre_mm, radii, envelope.free, envelope.levels)
    box = box_around(scan, loose.points_mm)
    hu = scan.hu[box]
    if hu.size == 0:
        return None
    affine = moved(scan.affine, box)
    offsets = _offsets_mm(affine, hu.shape, envelope.centre_mm)
    depth = loose.depth(*offsets)
    mask = envelope.levels.holds(_denoised(hu, scan, envelope)) & (depth <= 1)
    if envelope.levels.walled and (~envelope.free).mean() > WALL_SHARE:
        mask &= _short_of_wall(scan, envelope, lungs, affine, hu.shape)
    if not mask.any():
        return None
    mask = largest_part(mask)
    tight = bounding_box(mask)
    return Outline(mask[tight], moved(affine, tight)), hu[tight]


def box_around(scan: Scan, points_mm: Floats, stride: Any = (1, 1, 1)) -> Box:
    index = scan.to_index(points_mm)
    low = np.floor(index.min(axis=0)).astype(int).clip(0, scan.hu.shape)
    high = (np.ceil(index.max(axis=0)).astype(int) + 1).clip(0, scan.hu.shape)
    return tuple(slice(*span) for span in zip(low, high, stride, strict=True))


def moved(affine: Floats, box: Box) -> Floats:
    """The affine of a box cut from a grid."""
    moved = affine @ np.diag([*(span.step or 1 for span in box), 1.0])
    moved[:3, 3] = transform(affine, [span.start for span in box])
    return moved


def _offsets_mm(affine: Floats, shape: tuple[int, ...], centre_mm: Floats) -> list[Any]:
    k, j, i = (axis.astype(np.float32) for axis in np.indices(shape, sparse=True))
    rows = np.c_[affine[:3, :3], affine[:3, 3] - centre_mm].astype(np.float32)
    return [a * k + b * j + d + c * i for a, b, c, d in rows]


def _denoised(hu: NDArray[np.int16], scan: Scan, envelope: Envelope) -> NDArray[Any]:
    """Blur within each slice, as far as the noise calls for against the lesion's contrast."""
    if hu.shape[2] < 3:
        return hu
    some = hu[:: 1 + len(hu) // 8].astype(np.float32)
    noise_hu = 0.6 * float(np.median(np.abs(np.diff(some, n=2, axis=2))))
    excess = noise_hu / (NOISE_SHARE * envelope.levels.contrast_hu)
    if excess < 0.5:
        return hu
    sigma = min(0.4 + 0.5 * excess, 0.4 * envelope.radius_mm / scan.spacing_mm[2], 2.0)
    return ndimage.gaussian_filter(hu.astype(np.float32), (0, sigma, sigma), mode="nearest")


def _short_of_wall(
    scan: Scan, envelope: Envelope, lungs: Region | None, affine: Floats, shape: tuple[int, ...]
) -> Mask:
    """The convex hull of the air beside the lesion, which bridges the lesion's base on the wall."""
    from scipy.spatial import ConvexHull  # slow to load, and needed only on a wall

    reach_mm = WALL_REACH * envelope.radius_mm + 2
    corners = envelope.centre_mm + reach_mm * np.array(list(product((-1, 1), repeat=3)))
    stride = np.ceil(2 * reach_mm / WALL_SAMPLES / scan.spacing_mm).astype(int)
    box = box_around(scan, corners, stride)
    around = moved(scan.affine, box)
    air = ~envelope.levels.holds(scan.hu[box])
    x, y, z = _offsets_mm(around, air.shape, envelope.centre_mm)
    air &= x * x + y * y + z * z < reach_mm**2
    if lungs is not None and envelope.radius_mm > MASS_RADIUS_MM:
        air[air] = lungs.in_mask(transform(around, np.argwhere(air)))
    if not air.any():
        return np.ones(shape, bool)
    # Air beyond the wall, in the trachea or the next loop of bowel, is not connected to the lesion.
    air = main_parts(air, 0.3)
    rim = np.argwhere(air & ~ndimage.binary_erosion(air))
    edges = envelope.points_mm[envelope.free]
    points = np.concatenate([transform(around, rim), edges]) - envelope.centre_mm
    if len(points) < 4:
        return np.ones(shape, bool)
    planes = ConvexHull(points, qhull_options="QJ").equations
    # Each plane bounds each row of voxels from one side, so rows are cut and not single voxels.
    slope = planes[:, :3] @ affine[:3, :3]
    start = planes[:, :3] @ (affine[:3, 3] - envelope.centre_mm) + planes[:, 3] - WALL_SLACK_MM
    inside = np.empty(shape, bool)
    rows, columns = np.arange(shape[1])[:, None], np.arange(shape[2])
    rising = slope[:, 2] >= 0
    per_column = np.where(rising, 1, -1) * np.maximum(np.abs(slope[:, 2]), 1e-9)
    for k in range(shape[0]):
        cuts = -(start + k * slope[:, 0] + rows * slope[:, 1]) / per_column
        first = cuts.max(axis=1, where=~rising, initial=-np.inf, keepdims=True)
        last = cuts.min(axis=1, where=rising, initial=np.inf, keepdims=True)
        inside[k] = (columns >= first) & (columns <= last)
    return inside
