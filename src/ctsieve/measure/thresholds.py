"""Which densities belong to a lesion, judged from its core and its surroundings."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.scan import Floats

AERATED_HU = -500.0
FAT_HU = -110.0
SOFT_TISSUE_HU = 40.0
MARROW_ABOVE_HU = 90.0
DENSE_HU = 200.0
MIN_CONTRAST_HU = 20.0
MIN_LUNG_CONTRAST_HU = 60.0
MIN_SHARE = 0.1  # of the surroundings, for a tissue to count as the background

# Radiologists draw a nodule's edge outside the half-way level.
LUNG_EDGE = 0.3


@dataclass(frozen=True)
class Levels:
    """The lesion's densities lie between `low_hu` and `high_hu`; either may be infinite.

    `walled` says that it lies in a hollow organ, whose wall has the same densities.
    """

    low_hu: float
    high_hu: float
    contrast_hu: float
    walled: bool = False

    def holds(self, hu: NDArray[Any]) -> NDArray[np.bool_]:
        return (hu > self.low_hu) & (hu < self.high_hu)


def find_levels(
    core_hu: Floats, around_hu: Floats, region: str, densest_hu: float
) -> Levels | None:
    """Levels from samples inside and around a lesion, or None if it does not stand out.

    In the lung, a core above `densest_hu` counts as no denser, lest calcium hide what is around it.
    """
    if core_hu.size == 0 or around_hu.size == 0:
        return None
    if region == "lung":
        return _in_lung(core_hu, around_hu, densest_hu)
    if region == "body" and np.mean(around_hu < AERATED_HU) > 0.5:
        return _in_lung(core_hu, around_hu, densest_hu)
    if region == "colon" and (levels := _in_bowel(core_hu, around_hu)):
        return levels
    if region == "spine" and np.median(core_hu) > DENSE_HU:
        # Sclerosis stands out from marrow. Against what lies around it, the whole vertebra would.
        bone_hu = around_hu[around_hu > MARROW_ABOVE_HU]
        around_hu = bone_hu if bone_hu.size > MIN_SHARE * around_hu.size else around_hu
    return _in_tissue(float(np.median(core_hu)), _spread(core_hu), around_hu)


def _spread(hu: Floats) -> float:
    return float(1.48 * np.median(np.abs(hu - np.median(hu))))


def _in_lung(core_hu: Floats, around_hu: Floats, densest_hu: float) -> Levels | None:
    aerated = around_hu[around_hu < AERATED_HU]
    if aerated.size < 0.3 * MIN_SHARE * around_hu.size:
        return None
    lung = float(np.median(aerated))
    contrast = min(float(np.median(core_hu)), densest_hu) - lung
    if contrast < MIN_LUNG_CONTRAST_HU:
        return None
    return Levels(lung + LUNG_EDGE * contrast, np.inf, contrast, walled=True)


def _in_bowel(core_hu: Floats, around_hu: Floats) -> Levels | None:
    """A polyp stands in gas, in fluid that is tagged with contrast, or in both."""
    core = min(float(np.percentile(core_hu, 75)), SOFT_TISSUE_HU)
    gas, fluid = around_hu[around_hu < AERATED_HU], around_hu[around_hu > DENSE_HU]
    enough = MIN_SHARE * around_hu.size
    down = core - float(np.median(gas)) if gas.size > enough else np.inf
    up = float(np.median(fluid)) - core if fluid.size > enough else np.inf
    if not MIN_LUNG_CONTRAST_HU < min(down, up) < np.inf:
        return None
    return Levels(core - down / 2, core + up / 2, min(down, up), walled=True)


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
