"""Windows as the outliner will meet them: misplaced, missized, and from other scanners."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ctsieve.core.scan import Floats, Scan, transform
from ctsieve.geometry.resampling import rescaled
from ctsieve.measure.density import TYPES
from ctsieve.measure.window import SIZE, Values, channels, seen_through, step_mm, window_at
from ctsieve.training.outliner.examples import WHOLE, Example

BATCH = 16
PAINTED_SHARE = 0.35
ROUGH_SHARE = 0.25  # of the windows begin far from the lesion's centre or size
THICK_SHARE, THICK_MM = 0.3, (2.0, 5.0)
NOISY_SHARE, MOST_NOISE_HU = 0.5, 100.0
SHARPNESS = (-0.2, 0.55)  # see `blending.scanners`


@dataclass(frozen=True, eq=False)
class OutlinerBatch:
    """`shares` is (n, 2, 24, 24, 24). A row of `types` is all 0 where the type is unknown."""

    windows: Values
    shares: Values
    types: Values


class WindowSampler:
    def __init__(self, real: Sequence[Example], painted: Sequence[Example], seed: int) -> None:
        # Large and subsolid nodules are few, and are the hard ones.
        odds = np.array([np.sqrt(each.centre_and_size[1]) * (1 + each.subsolid) for each in real])
        painted_odds = odds.sum() * PAINTED_SHARE / (1 - PAINTED_SHARE) / max(1, len(painted))
        odds = np.r_[odds, np.full(len(painted), painted_odds)]
        self._examples, self._odds, self._seed = [*real, *painted], odds / odds.sum(), seed

    def batch(self, step: int, _share: float = 0.0) -> OutlinerBatch:
        rng = np.random.default_rng([self._seed, step])
        rows = rng.choice(len(self._odds), BATCH, p=self._odds)
        parts = zip(*(_sample(self._examples[row], rng) for row in rows), strict=True)
        return OutlinerBatch(*(np.stack(part).astype(np.float32) for part in parts))


def _sample(example: Example, rng: np.random.Generator) -> tuple[Values, Values, Floats]:
    window = _random_window(example, rng)
    voxel_mm, scan = step_mm(window), example.scan
    if rng.random() < THICK_SHARE:
        scan = _thickened(scan, window, rng.uniform(*THICK_MM))
    hu = seen_through(window, scan)
    # Noise and the kernel act at a scanner's pixel size, and fade in larger voxels.
    fading = min(1.0, 0.8 / voxel_mm)
    if rng.random() < NOISY_SHARE:
        k, j, i = rng.integers(SIZE * 2, size=3)
        noise_hu = MOST_NOISE_HU * rng.random() ** 2 * fading
        hu += noise_hu * _noise()[k : k + SIZE, j : j + SIZE, i : i + SIZE]
    if rng.random() < NOISY_SHARE:
        sharpness = rng.uniform(*SHARPNESS) * fading**2
        hu[:, 1:-1] += sharpness * (2 * hu[:, 1:-1] - hu[:, 2:] - hu[:, :-2])
        hu[:, :, 1:-1] += sharpness * (2 * hu[:, :, 1:-1] - hu[:, :, 2:] - hu[:, :, :-2])
    hu += rng.normal(0, 25) * ((40 - hu) / 900).clip(0, 1)  # the depth of the breath
    shares = seen_through(window, example.shares, fill=0)
    solid = seen_through(window, example.solid, fill=0)
    types = np.zeros(len(TYPES)) if example.types is None else example.types
    return channels(hu, voxel_mm), np.stack([shares, solid]) / np.float32(WHOLE), types


def _random_window(example: Example, rng: np.random.Generator) -> Floats:
    """Turned about the body's axis and mirrored, but hardly tilted: slices are axial."""
    centre_mm, size_mm = example.centre_and_size
    if rng.random() < ROUGH_SHARE:
        centre_mm = centre_mm + rng.uniform(0.3, 1) * (rng.choice(example.points_mm) - centre_mm)
        centre_mm = centre_mm + rng.normal(0, 0.7, 3)
        size_mm *= np.exp(rng.uniform(-0.8, 0.6))
    else:
        centre_mm = centre_mm + rng.normal(0, 0.3 + 0.04 * size_mm, 3)
        size_mm *= np.exp(rng.normal(0, 0.15))
    angles = [rng.uniform(-np.pi, np.pi), *rng.normal(0, 0.1, 2)]
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_euler("zyx", angles).as_matrix()
    turn[:3, :3] *= rng.choice([-1, 1], 3) * np.exp(rng.normal(0, 0.08, 3))
    turn[:3, 3] = centre_mm
    return turn @ window_at(np.zeros(3), size_mm)


def _thickened(scan: Scan, window: Floats, slice_mm: float) -> Scan:
    """The part of the scan that the window shows, in thicker slices."""
    if slice_mm < 1.2 * scan.spacing_mm[0]:
        return scan
    corners = scan.to_index(transform(window, SIZE * np.indices((2, 2, 2)).reshape(3, -1).T - 0.5))
    margin = np.array([slice_mm / scan.spacing_mm[0], 1, 1])
    low = (corners.min(axis=0) - margin).astype(int).clip(0, np.array(scan.hu.shape) - 1)
    high = np.maximum((corners.max(axis=0) + margin + 1).astype(int), low + 1)
    affine = scan.affine.copy()
    affine[:3, 3] = scan.to_mm(low)
    part = Scan(np.ascontiguousarray(scan.hu[tuple(map(slice, low, high))]), affine)
    return rescaled(part, (slice_mm, *scan.spacing_mm[1:]))


@cache
def _noise() -> Values:
    field = np.random.default_rng(0).standard_normal((3 * SIZE,) * 3, np.float32)
    field = ndimage.gaussian_filter(field, 0.55)
    return field / field.std()
