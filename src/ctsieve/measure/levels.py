"""Which densities belong to a lesion, judged from its core and its surroundings."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctsieve.scan import Floats

AERATED_HU = -500.0
FAT_HU = -110.0
SOFT_TISSUE_HU = 40.0
DENSE_HU = 200.0
MIN_CONTRAST_HU = 20.0
MIN_LUNG_CONTRAST_HU = 60.0
MIN_SHARE = 0.1  # of the surroundings, for a tissue to count as the background

# Radiologists draw a nodule's edge outside the half-way level, and take in its halo.
LUNG_EDGE = 0.3
LUNG_CORE_PERCENTILE = 50
HALO_SHARE = 0.3


@dataclass(frozen=True)
class Levels:
    """The lesion's densities lie between `low_hu` and `high_hu`; either may be infinite."""

    low_hu: float
    high_hu: float
    contrast_hu: float
    in_air: bool = False

    def holds(self, hu: NDArray[Any]) -> NDArray[np.bool_]:
        return (hu > self.low_hu) & (hu < self.high_hu)


def find_levels(core_hu: Floats, around_hu: Floats, region: str) -> Levels | None:
    """Levels from samples inside and around a lesion, or None if it does not stand out."""
    if core_hu.size == 0 or around_hu.size == 0:
        return None
    if region == "lung":
        return _in_lung(core_hu, around_hu)
    core = float(np.median(core_hu))
    gas = around_hu[around_hu < AERATED_HU]
    surrounded = gas.size > (0.5 if region == "body" else MIN_SHARE) * around_hu.size
    if region in ("colon", "body") and surrounded:
        return _in_gas(core_hu, around_hu, float(np.median(gas)))
    return _in_tissue(core, _spread(core_hu), around_hu)


def _spread(hu: Floats) -> float:
    return float(1.48 * np.median(np.abs(hu - np.median(hu))))


def _in_lung(core_hu: Floats, around_hu: Floats) -> Levels | None:
    aerated = around_hu[around_hu < AERATED_HU]
    if aerated.size < 0.3 * MIN_SHARE * around_hu.size:
        return None
    lung = float(np.median(aerated))
    contrast = min(float(np.percentile(core_hu, LUNG_CORE_PERCENTILE)), SOFT_TISSUE_HU) - lung
    if contrast < MIN_LUNG_CONTRAST_HU:
        return None
    return Levels(lung + LUNG_EDGE * contrast, np.inf, contrast, in_air=True)


def _in_gas(core_hu: Floats, around_hu: Floats, gas: float) -> Levels | None:
    core = min(float(np.percentile(core_hu, 75)), SOFT_TISSUE_HU)
    if core - gas < MIN_LUNG_CONTRAST_HU:
        return None
    tagged = around_hu[around_hu > DENSE_HU]
    in_fluid = tagged.size > MIN_SHARE * around_hu.size and np.median(core_hu) < DENSE_HU
    high = (core + float(np.median(tagged))) / 2 if in_fluid else np.inf
    return Levels((core + gas) / 2, high, core - gas, in_air=True)


def _in_tissue(core: float, noise_hu: float, around_hu: Floats) -> Levels | None:
    """Half-way to the darker and to the brighter neighbour, such as fat and an enhanced vessel."""
    gap = float(np.clip(2 * noise_hu, MIN_CONTRAST_HU, max(50.0, 0.2 * core)))
    enough = 2 * MIN_SHARE * around_hu.size
    darker, brighter = around_hu[around_hu < core - gap], around_hu[around_hu > core + gap]
    steps = [np.inf, np.inf]
    if darker.size > enough:
        # Lung beside a node must not pull the level below the fat around it.
        floor = FAT_HU if core > FAT_HU + 2 * gap else -np.inf
        steps[0] = core - max(float(np.median(darker)), floor)
    if brighter.size > (enough / 4 if darker.size > enough else enough) and (
        core < DENSE_HU or darker.size <= enough
    ):
        steps[1] = float(np.median(brighter)) - core
    if min(steps) == np.inf:
        return None
    return Levels(core - steps[0] / 2, core + max(steps[1] / 2, gap), min(steps))
