"""Sound pairs of lungs, and the ways in which sound lungs differ.

A host is a volume of labels with 4 mm voxels, whose axes run towards S, P and L.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ctsieve.anatomy.midline import dividing_column
from ctsieve.core.scan import Floats, Mask
from ctsieve.geometry.masks import bounding_box

Labels = NDArray[np.uint8]

VOXEL_MM = 4.0
RIGHT, LEFT, AIRWAY = 1, 2, 3
LEAST_SHARE = 0.3  # of both lungs, in the smaller one; below this a lung is not sound
RAISED_MM = (15.0, 85.0)


def host_of(lungs: Mask, airway: Mask | None = None, one: Mask | None = None) -> Labels | None:
    """None unless there are two lungs of like size. `one` is either of them, if that is known."""
    if one is None:
        one = lungs & (np.arange(lungs.shape[2]) < dividing_column(lungs))
    if not LEAST_SHARE < one.sum() / max(lungs.sum(), 1) < 1 - LEAST_SHARE:
        return None
    right, left = sorted((one, lungs & ~one), key=lambda lung: np.nonzero(lung)[2].mean())
    labels = (RIGHT * right + LEFT * left).astype(np.uint8)
    if airway is not None:
        labels[airway] = AIRWAY
    return labels[bounding_box(lungs)]


def varied(host: Labels, rng: np.random.Generator) -> Labels:
    """Another sound chest: other proportions, and at times a raised diaphragm."""
    for axis in range(3):
        # A smooth stretch, which also shifts the mediastinum and changes the heart's share.
        size = host.shape[axis]
        steps = np.interp(np.arange(size), np.linspace(0, size, 5), rng.lognormal(0, 0.13, 5))
        places = np.cumsum(steps) - steps[0]
        picked = np.interp(np.arange(places[-1]), places, np.arange(size))
        host = host.take(picked.round().astype(int), axis)
    if rng.random() < 0.25:
        host = raised(host, rng.choice((RIGHT, LEFT)), rng.uniform(*RAISED_MM))
    return host


def raised(host: Labels, side: int, by_mm: float) -> Labels:
    """One lung's base moves up and keeps its dome, as with a paralysed diaphragm."""
    lung = host == side
    low, high, _ = bounding_box(lung)[0].indices(len(lung))
    lift = min(by_mm / VOXEL_MM, 0.33 * (high - low))
    dome = low + 0.3 * (high - low)
    new, old = (low + lift, dome + lift, high), (low, dome, high)
    slices = np.interp(np.arange(len(host)), new, old).round().astype(int)
    moved = lung[slices.clip(0, len(host) - 1)]
    moved[: round(low + lift)] = False
    result = host * ~lung
    result[moved & (result == 0)] = side
    return result


def hilum_of(points_mm: NDArray[np.float32], side: int) -> Floats:
    """Roughly where the vessels enter a lung, from (N, 3) of its points in the host's axes."""
    some = points_mm[::7]
    middle = some.mean(axis=0) + np.array([12.0, -6.0, 0.0])
    inwards = 1 if side == RIGHT else -1
    near = np.abs(some[:, :2] - middle[:2]).max(axis=1) < 16
    across = inwards * some[near if near.any() else slice(None), 2]
    middle[2] = inwards * np.quantile(across, 0.93)
    return np.asarray(middle, np.float64)


def drawn_host(rng: np.random.Generator) -> Labels:
    """Two rounded cylinders, at times around a heart, as in a test object. Nothing is missing."""
    radii = rng.uniform((85, 55, 42), (130, 85, 62)) / VOXEL_MM
    apart, power = radii[2] + rng.uniform(1.5, 6), max(2.0, rng.uniform(0.5, 3.5))
    z, y, x = np.ogrid[-34:35, -23:24, -39:40]
    across = (y / radii[1]) ** 2 + ((abs(x) - apart) / radii[2]) ** 2
    lungs = np.abs(z / radii[0]) ** power + across < 1
    if rng.random() < 0.4:
        lungs &= np.hypot(x, y) > rng.uniform(25, 48) / VOXEL_MM
    labels = (lungs * np.where(x < 0, RIGHT, LEFT)).astype(np.uint8)
    return labels[bounding_box(lungs)]
