"""Make a block of voxels look as if it came from another patient, or from another scanner.

Few whole scans show few kinds of healthy tissue. These changes make more of the kinds that pass
for lesions. They work in place on (D, H, W) blocks in HU whose first axis is roughly vertical.
"""

from __future__ import annotations

from functools import cache

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.scan import AIR_HU, Floats

Block = NDArray[np.float32]
F32 = np.float32

THICKENED_SHARE, MOVED_SHARE, DENSE_SHARE = 0.2, 0.08, 0.25
NOISY_SHARE, FILTERED_SHARE = 0.5, 0.6
THICK_MM = (3.0, 5.5)
MOST_FILLING = 0.45  # of the air in a lung, which takes -850 HU to about -470


def vary_lung(hu: Block, rng: np.random.Generator) -> None:
    """Thicker vessels, the double edges of a heartbeat, patchy density and contrast medium."""
    if rng.random() < THICKENED_SHARE:
        hu += F32(rng.uniform(0.15, 0.6)) * (_dilated(hu) - hu)
    if rng.random() < MOVED_SHARE:
        moved = np.roll(hu, tuple(rng.integers(-2, 3, 2)), (1, 2))
        hu += F32(rng.uniform(0.2, 0.5)) * (moved - hu)
    # Lung is denser on breathing out and in its dependent parts, and emptier in emphysema.
    filling = rng.uniform(-0.07, 0.07)
    if rng.random() < DENSE_SHARE:
        filling += min(MOST_FILLING, rng.exponential(0.2))
    heights = rng.normal(0, 0.015 + 0.25 * max(filling, 0), 3)
    z, y, x = (
        height * np.sin(np.linspace(-1, 1, size) * rng.uniform(0.5, 3.5) + rng.uniform(0, 7))
        for height, size in zip(heights, hu.shape, strict=True)
    )
    across = (y[:, None] + x).astype(F32)
    hu += ((filling + z).astype(F32)[:, None, None] + across) * (-hu).clip(0, 1000)
    hu += F32(rng.uniform(-0.2, 0.4)) * hu.clip(0, 400)


def vary_scanner(hu: Block, rng: np.random.Generator, *, noise_hu: float) -> None:
    """Noise of up to `noise_hu`, a softer or sharper kernel, and an offset."""
    if rng.random() < NOISY_SHARE:
        hu += noise_like(hu, rng) * F32(noise_hu * rng.random() ** 2)
    if rng.random() < FILTERED_SHARE:
        in_plane = rng.uniform(-0.2, 0.3)
        sharpen(hu, (rng.uniform(-0.25, 0.2), in_plane, in_plane))
    hu += F32(rng.normal(0, noise_hu / 4))


def thicken(hu: Block, heights_mm: Floats, rng: np.random.Generator) -> None:
    """As if from thick slices, interpolated again. `heights_mm` are those of the block's planes."""
    slice_mm = rng.uniform(*THICK_MM)
    slices = np.arange(heights_mm[0] - slice_mm * rng.random(), heights_mm[-1] + slice_mm, slice_mm)
    # A scanner's slice has soft edges, and is at least as wide as its spacing.
    profiles = _profiles((slices[:, None] - heights_mm) / (slice_mm * rng.uniform(1, 1.2)))
    profiles *= np.gradient(heights_mm)
    profiles /= profiles.sum(axis=1, keepdims=True)
    between = (1 - np.abs(heights_mm[:, None] - slices) / slice_mm).clip(0)
    hu[:] = np.tensordot((between @ profiles).astype(F32), hu, 1)


def _profiles(widths: Floats) -> Floats:
    """A slice's sensitivity, so many of its widths from its middle. It is a half at its edges."""
    return np.asarray(1 / (1 + (2 * widths) ** 6))


def noise_like(values: Block, rng: np.random.Generator) -> Block:
    """Standard normal noise of that shape, not to be written to."""
    pool = _noise_pool(values.size)
    first = rng.integers(len(pool) - values.size)
    return pool[first : first + values.size].reshape(values.shape)


def sharpen(hu: Block, amounts: tuple[float, ...]) -> None:
    """Three taps along each axis. An amount runs from -0.25 (soft) to about 0.5 (sharp)."""
    for axis, amount in enumerate(amounts):
        lines = np.moveaxis(hu, axis, 0)
        lines[1:-1] += F32(amount) * (2 * lines[1:-1] - lines[2:] - lines[:-2])


def cut_sides(hu: Block, rng: np.random.Generator) -> None:
    """Air in the outer quarter of some sides, as where a scan or a sub-volume ends."""
    for axis, size in enumerate(hu.shape):
        lines = np.moveaxis(hu, axis, 0)
        for side in (lines, lines[::-1]):
            side[: rng.integers(size // 4 + 1) * (rng.random() < 0.5)] = AIR_HU


def _dilated(hu: Block) -> Block:
    """The brightest of each voxel and its six neighbours; much quicker than SciPy's filter."""
    wider = hu.copy()
    for axis in range(3):
        new, old = np.moveaxis(wider, axis, 0), np.moveaxis(hu, axis, 0)
        np.maximum(new[1:], old[:-1], out=new[1:])
        np.maximum(new[:-1], old[1:], out=new[:-1])
    return wider


@cache
def _noise_pool(size: int) -> Block:
    """Windows into one pool are much cheaper than new draws."""
    return np.random.default_rng(0).standard_normal(16 * size, F32)
