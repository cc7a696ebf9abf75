"""Synthetic things that a site may meet again and again, and that are no lesions."""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

import ctsieve

REACH_MM = 12.0
EDGE_MM = 0.6
Shape = tuple[np.ndarray, float]  # each voxel's depth inside the thing in mm, and the thing's HU


def clip(points: np.ndarray, rng: np.random.Generator) -> Shape:
    """A short metal rod."""
    half = rng.uniform(1.5, 3.5)
    off_axis = points - points.clip(-half, half) * (1, 0, 0)
    return rng.uniform(1.0, 1.6) - np.linalg.norm(off_axis, axis=-1), rng.uniform(1500, 3000)


def hollow(points: np.ndarray, rng: np.random.Generator) -> Shape:
    """A shell of soft tissue."""
    apart = np.linalg.norm(points, axis=-1) - rng.uniform(2.8, 4.2)
    return rng.uniform(0.9, 1.3) - np.abs(apart), rng.uniform(-50, 100)


def pair(points: np.ndarray, rng: np.random.Generator) -> Shape:
    """Two touching beads of soft tissue."""
    radius = rng.uniform(2.0, 2.8)
    apart = np.linalg.norm(np.abs(points) - (1.1 * radius, 0, 0), axis=-1)
    return radius - apart, rng.uniform(-50, 100)


def spot(points: np.ndarray, rng: np.random.Generator) -> Shape:
    """A small dense ball, much like a calcified nodule."""
    return rng.uniform(1.5, 2.3) - np.linalg.norm(points, axis=-1), rng.uniform(500, 1100)


KINDS: dict[str, Callable[[np.ndarray, np.random.Generator], Shape]] = {
    "Metal clips": clip,
    "Hollow balls": hollow,
    "Pairs of beads": pair,
    "Dense spots": spot,
}


def paste(scan: ctsieve.Scan, centre_mm: np.ndarray, kind: str, rng: np.random.Generator) -> None:
    """Add one of a random size, density and orientation to the scan, keeping its noise."""
    middle, reach = scan.to_index(centre_mm), REACH_MM / scan.spacing_mm
    ends = zip((middle - reach).clip(0), np.minimum(middle + reach + 1, scan.hu.shape), strict=True)
    box = tuple(slice(int(low), int(high)) for low, high in ends)
    points = scan.to_mm(np.moveaxis(np.mgrid[box], 0, -1)) - centre_mm
    # A slice averages over its thickness.
    layers = points + np.multiply.outer([-1 / 3, 0, 1 / 3], scan.affine[:3, 0])[:, None, None, None]
    depth_mm, hu = KINDS[kind](layers @ Rotation.random(random_state=rng).as_matrix(), rng)
    share = (0.5 + depth_mm / EDGE_MM).clip(0, 1).mean(axis=0)
    share = gaussian_filter(share, EDGE_MM / scan.spacing_mm)
    before = scan.hu[box]
    scan.hu[box] = before + share * (hu - gaussian_filter(before.astype(float), 1)).clip(0)
