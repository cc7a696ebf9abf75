"""Imitate another scanner: slice thickness, reconstruction kernel and dose."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.scan import AIR_HU, MAX_HU, Scan
from ctsieve.geometry.resampling import rescaled
from ctsieve.training.variation import sharpen


@dataclass(frozen=True)
class Scanner:
    """`sharpness` runs from -0.25 (soft) through 0 (unchanged) to about 0.5 (a lung kernel).

    `highest_hu` is lower where a scan was saved through a window.
    """

    slice_mm: float | None = None
    sharpness: float = 0.0
    noise_hu: float = 0.0
    pixel_mm: float | None = None
    highest_hu: int = MAX_HU

    @staticmethod
    def random(rng: np.random.Generator) -> Scanner:
        slice_mm = rng.choice([0.0, 2.0, 2.5, 3.0, 5.0], p=[0.6, 0.1, 0.12, 0.1, 0.08])
        sharpness = rng.choice([0.0, -0.2, 0.25, 0.5], p=[0.45, 0.15, 0.2, 0.2])
        noise_hu = rng.choice([0.0, 15.0, 35.0, 70.0], p=[0.25, 0.35, 0.25, 0.15])
        # Thick slices gather more photons.
        return Scanner(slice_mm or None, sharpness, noise_hu / np.sqrt(max(1.0, slice_mm / 1.25)))


def imitated(scan: Scan, scanner: Scanner, rng: np.random.Generator) -> Scan:
    """The scan as that scanner might have made it. Slices never become thinner."""
    if scanner.slice_mm and scanner.slice_mm > 1.2 * scan.spacing_mm[0]:
        scan = rescaled(scan, (scanner.slice_mm, *scan.spacing_mm[1:]))
    if scanner.pixel_mm:
        scan = rescaled(scan, (scan.spacing_mm[0], scanner.pixel_mm, scanner.pixel_mm))
    if not scanner.sharpness and not scanner.noise_hu and scanner.highest_hu == MAX_HU:
        return scan
    rows, columns = scan.hu.shape[1:]
    # CT noise is correlated within a slice. Windows into one field are much cheaper than new draws.
    field = _filtered(rng.standard_normal((2 * rows, 2 * columns), np.float32), -0.2)
    field *= scanner.noise_hu / field.std()
    hu = np.empty_like(scan.hu)
    for source, target in zip(scan.hu, hu, strict=True):
        j, i = rng.integers(rows), rng.integers(columns)
        plane = source.astype(np.float32) + field[j : j + rows, i : i + columns]
        target[:] = np.rint(_filtered(plane, scanner.sharpness)).clip(AIR_HU, scanner.highest_hu)
    return replace(scan, hu=hu)


def _filtered(plane: NDArray[np.float32], sharpness: float) -> NDArray[np.float32]:
    if sharpness:
        sharpen(plane, (sharpness, sharpness))
    return plane
