"""Crops for the proposer: around lesions, around its own mistakes, and anywhere in the region."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from ctsieve.candidates.proposer import CELL, normalised
from ctsieve.core.dataset import Case
from ctsieve.core.marks import Marks
from ctsieve.core.scan import AIR_HU, Floats, Scan
from ctsieve.geometry.kernel import render
from ctsieve.recipe import Recipe
from ctsieve.training.data.cache import StoredScan
from ctsieve.training.proposer.targets import CROP, GRID, Targets, takes, targets_for

LESION_SHARE, MISTAKE_SHARE = 0.45, 0.35
COARSE_SHARE = 0.15
REAL_SHARE = 0.06  # at least, of the lesions drawn, however many blended ones there are
TURNED_SHARE = 0.6  # the other crops stay on the grid, as sharp as the network's input will be
CUT_SHARE = 0.07
JITTER_VOXELS = 11
OFFSETS = np.moveaxis(np.indices((CROP,) * 3, np.float64), 0, -1)
CELL_OFFSETS = GRID.astype(np.float64) * CELL + (CELL - 1) / 2
PLACES_PER_SCAN = 400


@dataclass(frozen=True, eq=False)
class Batch:
    voxels: NDArray[np.float32]
    levels: NDArray[np.int64]
    targets: list[Targets]


class CropSampler:
    """Draws batches. `mistakes` has rows of scan number, level and LPS centre; mining fills it."""

    def __init__(self, scans: Sequence[StoredScan], recipe: Recipe, seed: int) -> None:
        self.scans, self.recipe, self.seed = scans, recipe, seed
        self.mistakes: Floats = np.empty((0, 5))
        self._lesions = [self._lesions_of(n) for n in range(len(recipe.proposer_spacings_mm))]
        self._places = {
            row: _some_places(scan) for row, scan in enumerate(scans) if scan.case.fully_annotated
        }
        self._healthy_rows = [row for row, places in self._places.items() if len(places)]
        self._twins: dict[str, list[int]] = {}
        for row, scan in enumerate(scans):
            self._twins.setdefault(scan.origin, []).append(row)

    def batch(self, step: int, _share: float = 0.0) -> Batch:
        rng = np.random.default_rng([self.seed, step])
        count = len(self.recipe.proposer_spacings_mm)
        levels = np.zeros(self.recipe.proposer_batch, np.int64)
        if count > 1:
            coarse = rng.random(len(levels)) < COARSE_SHARE
            levels[coarse] = rng.integers(1, count, coarse.sum())
        crops = [self._crop(*self._place(level, rng), level, rng) for level in levels.tolist()]
        voxels = np.stack([crop[0] for crop in crops])[:, None]
        return Batch(voxels, levels, [crop[1] for crop in crops])

    def _lesions_of(self, level: int) -> tuple[NDArray[np.int_], Floats, Floats]:
        """Scan rows, centres and cumulative chances of the lesions that a level has to find."""
        spacings = self.recipe.proposer_spacings_mm
        rows, centres, real = [], [], []
        for row, scan in enumerate(self.scans):
            lesions = scan.case.lesions
            taken = takes(lesions.diameters_mm / spacings[level], level, len(spacings))
            rows += [row] * int(taken.sum())
            centres += list(lesions.centres_mm[taken])
            real += list(scan.is_real[taken] & (scan.copy_of is None))
        boost = max(1.0, REAL_SHARE * len(real) / max(1, sum(real)))
        return np.array(rows, int), np.array(centres), np.cumsum(np.where(real, boost, 1.0))

    def _place(self, level: int, rng: np.random.Generator) -> tuple[int, Floats]:
        rows, centres, chances = self._lesions[level]
        draw = rng.random()
        if len(rows) and (draw < LESION_SHARE or not self._healthy_rows):
            pick = np.searchsorted(chances, rng.uniform(0, chances[-1]))
            return int(rows[pick]), centres[pick]
        mistakes = self.mistakes[self.mistakes[:, 1] == level]
        if len(mistakes) and draw < LESION_SHARE + MISTAKE_SHARE:
            mistake = mistakes[rng.integers(len(mistakes))]
            # The same anatomy lies at the same place in every copy of a scan.
            return int(rng.choice(self._twins[self.scans[int(mistake[0])].origin])), mistake[2:]
        row = int(rng.choice(self._healthy_rows))
        return row, self._places[row][rng.integers(len(self._places[row]))]

    def _crop(
        self, row: int, centre_mm: Floats, level: int, rng: np.random.Generator
    ) -> tuple[NDArray[np.float32], Targets]:
        stored = self.scans[row]
        volume = stored.level(level)
        matrix = _random_pose(volume, centre_mm, rng)
        hu = render(volume.hu, matrix[None, :3], OFFSETS)[0]
        affine = volume.affine @ matrix
        case = stored.case
        if rng.random() < CUT_SHARE:
            case = _cut(hu, affine, case, centre_mm, rng)
        targets = targets_for(case, affine, level, len(self.recipe.proposer_spacings_mm))
        # Detection drops peaks far outside the region, so no capacity is spent on those places.
        distance = stored.volume("distance")
        to_region = (np.linalg.inv(distance.affine) @ affine)[None, :3]
        outside_mm = render(distance.hu, to_region, CELL_OFFSETS)[0]
        reach_mm = stored.margin_mm + (4 if level == 0 else 10) * volume.spacing_mm[0]
        targets.negative[outside_mm > reach_mm] = False
        return normalised(self._varied(hu, rng), self.recipe), targets

    def _varied(self, hu: NDArray[np.float32], rng: np.random.Generator) -> NDArray[np.float32]:
        low, high = self.recipe.proposer_window_hu or self.recipe.window_hu
        if self.recipe.region == "lung":
            # Lung is denser on breathing out and in its dependent parts, and emptier in emphysema.
            ramp = (OFFSETS[0, :, :, 1] / CROP - 0.5) * rng.normal(0, 0.06)
            filling = rng.uniform(-0.07, 0.07) + rng.exponential(0.15) * (rng.random() < 0.15)
            hu += (min(filling, 0.35) + ramp).astype(np.float32) * (-hu).clip(0, 1000)
            hu += rng.uniform(-0.2, 0.4) * hu.clip(0, 400)
        return hu + np.float32(rng.normal(0, 0.012 * (high - low)))


def _random_pose(volume: Scan, centre_mm: Floats, rng: np.random.Generator) -> Floats:
    """The (4, 4) matrix from a crop's indices to the level's."""
    axes = np.diag(rng.choice([-1.0, 1.0], 3))[:, [0, *rng.permutation([1, 2])]]
    turned = rng.random() < TURNED_SHARE
    if turned:
        angles = rng.uniform(-np.pi, np.pi), *rng.normal(0, 0.25, 2)
        axes = Rotation.from_euler("xyz", angles).as_matrix() @ axes
        axes *= np.exp(rng.uniform(-0.2, 0.15))
    matrix = np.eye(4)
    matrix[:3, :3] = axes
    middle = (CROP - 1) / 2 + rng.uniform(-JITTER_VOXELS, JITTER_VOXELS, 3)
    corner = volume.to_index(centre_mm) - axes @ middle
    matrix[:3, 3] = corner if turned else np.rint(corner)
    return matrix


def _cut(
    hu: NDArray[np.float32], affine: Floats, case: Case, centre_mm: Floats, rng: np.random.Generator
) -> Case:
    """End the scan just above or below the centre: a vessel that stops there is no lesion."""
    side, voxel_mm = rng.choice([-1, 1]), np.linalg.norm(affine[:3, 0])
    end_mm = centre_mm[2] + side * rng.uniform(1, 8) * voxel_mm
    hu[side * (OFFSETS @ affine[2, :3] + affine[2, 3] - end_mm) > 0] = AIR_HU
    lost = side * (case.lesions.centres_mm[:, 2] - end_mm) > -voxel_mm
    excluded = Marks.concatenate([case.excluded, case.lesions.take(lost)])
    return replace(case, lesions=case.lesions.take(~lost), excluded=excluded)


def _some_places(scan: StoredScan) -> Floats:
    points = scan.region().points_mm()
    return points[np.linspace(0, len(points) - 1, min(len(points), PLACES_PER_SCAN)).astype(int)]
