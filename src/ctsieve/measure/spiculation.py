"""Spiculation: how likely it is that readers would rate a nodule 3 or more on LIDC's scale of 5.

Rays leave the nodule in rings about the body's axis. A spicule is tissue that runs on unbroken
along a few neighbouring rays. A logistic regression weighs such signs; the benchmark `spiculation`
fits it to the readers' ratings.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.special import expit

from ctsieve.core.scan import Floats, Mask, Scan, transform
from ctsieve.geometry.kernel import render
from ctsieve.measure.lesion import OutlinedLesion, ball_diameter_mm
from ctsieve.measure.window import Values

WEIGHTS = Path(__file__).with_name("spiculation.json")

LATITUDES, ANGLES = np.radians(np.arange(-45, 46, 15)), np.radians(np.arange(0, 360, 3.75))
OFFSETS_MM = np.arange(-4, 16) / 2  # from the surface of a nodule of USUAL_MM
USUAL_MM = 12.0
SHELLS = {"inner": slice(6, 10), "middle": slice(10, 14), "outer": slice(14, 20)}
SOFT_TISSUE_HU, LEAST_CONTRAST_HU = 50.0, 250.0
WALL_RAYS, SPICULE_RAYS, LOBE_RAYS = 9, 11, 25  # along a ring
LEAST_FREE_SHARE = 0.1
MOST_VOXELS = 4000


@dataclass(frozen=True, eq=False)
class Regression:
    """A sign counts only within the range that it was fitted on, so a mass is not extrapolated."""

    low: Floats
    high: Floats
    weights: Floats
    intercept: float

    def probability(self, signs: Floats) -> Floats:
        return np.asarray(expit(signs.clip(self.low, self.high) @ self.weights + self.intercept))


def spiculation(scan: Scan, lesion: OutlinedLesion) -> float:
    signs = margin_signs(scan, lesion)
    names, regression = _bundled()
    return float(regression.probability(np.array([signs[name] for name in names])))


def margin_signs(scan: Scan, lesion: OutlinedLesion) -> dict[str, float]:
    """What the regression is told of a nodule, by name."""
    hu = _along_rays(scan, lesion)
    lung_hu = float(np.percentile(hu[..., SHELLS["outer"]], 25))
    core_hu = float(np.median(hu[..., :2]))
    contrast_hu = max(min(core_hu, SOFT_TISSUE_HU) - lung_hu, LEAST_CONTRAST_HU)
    tissue = ((hu - lung_hu) / contrast_hu).clip(0, 1)
    free = _free_rays(tissue)
    unbroken = np.minimum.accumulate(tissue, axis=-1)
    narrow = unbroken - ndimage.grey_opening(unbroken, (1, SPICULE_RAYS, 1), mode="wrap")
    signs = {
        "size": np.log(ball_diameter_mm(lesion.volume_mm3)),
        "core": min(core_hu, 100) / 1000,
        "calcium": np.clip(core_hu - 100, 0, 300) / 1000,
        "lung": lung_hu / 1000,
        "free": free.mean(),
    }
    for name, shell in SHELLS.items():
        signs[f"{name} spicules"] = np.log(np.sqrt(narrow[free][:, shell]).mean() + 0.02)
        signs[f"{name} tissue"] = np.log(unbroken[free][:, shell].mean() + 0.01)
    # How far each ray runs before it falls below a faint, a middling and a high share of tissue.
    faint, middling, dense = (expit(25 * (unbroken - at)).sum(axis=-1) for at in (0.15, 0.4, 0.7))
    for name, reach in (("faint", faint), ("dense", dense)):
        ripples, lobes = (
            np.abs(reach - ndimage.uniform_filter1d(reach, rays, mode="wrap"))[free]
            for rays in (SPICULE_RAYS, LOBE_RAYS)
        )
        signs[f"{name} ripples"] = np.log(ripples.mean() + 0.01)
        signs[f"{name} lobes"] = np.log(np.median(lobes) + 0.01)
    signs["blur"] = np.log(np.median((middling - dense)[free]) + 0.1)
    signs["halo"] = np.log(np.median((faint - middling)[free]) + 0.1)
    return {name: float(value) for name, value in signs.items()}


def _along_rays(scan: Scan, lesion: OutlinedLesion) -> Values:
    """HU by ring, ray and offset from the ellipsoid that has the nodule's shape and volume."""
    voxel, index = lesion.outline.affine[:3, :3], np.argwhere(lesion.outline.mask)
    points_mm = transform(lesion.outline.affine, index[:: 1 + len(index) // MOST_VOXELS])
    radius_mm = ball_diameter_mm(lesion.volume_mm3) / 2
    spread = np.cov(points_mm.T, bias=True) + voxel @ voxel.T / 12
    spread *= radius_mm**2 / np.cbrt(np.linalg.det(spread))
    up, around = np.meshgrid(LATITUDES, ANGLES, indexing="ij")
    rays = np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], -1)
    radii_mm = 1 / np.sqrt((rays @ np.linalg.inv(spread) * rays).sum(axis=-1))
    along_mm = (radii_mm[..., None] + OFFSETS_MM * np.sqrt(2 * radius_mm / USUAL_MM)).clip(0)
    to_index = np.c_[np.linalg.inv(scan.affine[:3, :3]), scan.to_index(lesion.centre_mm)]
    return render(scan.hu, [to_index], rays[:, :, None] * along_mm[..., None])[0]


def _free_rays(tissue: Values) -> Mask:
    """Those that do not run into a wall, unless hardly any is left."""
    solid = tissue[..., SHELLS["outer"]].min(axis=-1) > 0.5
    wall = ndimage.minimum_filter1d(solid, WALL_RAYS, mode="wrap")
    free = ~ndimage.maximum_filter1d(wall, WALL_RAYS + 4, mode="wrap")
    return free if free.mean() >= LEAST_FREE_SHARE else np.ones_like(free)


@cache
def _bundled() -> tuple[list[str], Regression]:
    stored = json.loads(WEIGHTS.read_bytes())
    signs = stored["signs"]
    parts = (np.array([sign[n] for sign in signs.values()]) for n in ("low", "high", "weight"))
    low, high, weights = parts
    return list(signs), Regression(low, high, weights, stored["intercept"])
