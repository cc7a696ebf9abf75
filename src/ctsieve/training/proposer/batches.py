"""Crops for the proposer: around lesions, around its own false peaks, and anywhere else."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from ctsieve.candidates.proposer import CELL, normalised
from ctsieve.core.dataset import Case
from ctsieve.core.marks import Marks
from ctsieve.core.scan import AIR_HU, Floats, Scan, transform
from ctsieve.geometry.kernel import render
from ctsieve.recipe import Recipe
from ctsieve.store.arrays import Arrays
from ctsieve.training.data.cache import StoredScan
from ctsieve.training.data.labels import lesion_chances, real_boost, with_presumed_negatives
from ctsieve.training.proposer.targets import CROP, GRID, Targets, takes, targets_for
from ctsieve.training.variation import thicken, vary_lung, vary_scanner

LESION_SHARE, HARD_NEGATIVE_SHARE = 0.5, 0.32
COARSE_SHARE = 0.25
TURNED_SHARE = 0.7  # the other crops stay on the grid, as sharp as the network's input will be
TUMBLED_SHARE = 0.4  # of the turned crops on the finest level; the others stay nearly upright
CUT_SHARE = 0.12
JITTER_VOXELS = 10
# The logarithm of a crop's voxel size. Healthy tissue is enlarged more, which thickens vessels.
LESION_SCALES, HEALTHY_SCALES = (-0.2, 0.15), (-0.4, 0.15)
NOISE_SHARE = 0.043  # of the window, at most
OFFSETS = np.moveaxis(np.indices((CROP,) * 3, np.float64), 0, -1)
CELL_OFFSETS = GRID.astype(np.float64) * CELL + (CELL - 1) / 2
PLACES_PER_SCAN = 1000


@dataclass(frozen=True, eq=False)
class ProposerBatch:
    """`presumed` marks the crops whose negatives nobody has vouched for."""

    voxels: NDArray[np.float32]
    levels: NDArray[np.int64]
    targets: list[Targets]
    presumed: NDArray[np.bool_]


class CropSampler:
    """Draws batches. Mining changes `state`, which is saved with the network."""

    def __init__(self, scans: Sequence[StoredScan], recipe: Recipe, seed: int) -> None:
        self.scans, self.recipe, self.seed = scans, recipe, seed
        self.state: Arrays = {"hard_negatives": np.empty((0, 6))}
        self._cases = [with_presumed_negatives(scan.case, recipe) for scan in scans]
        self._lesions = [self._lesions_of(n) for n in range(len(recipe.proposer_spacings_mm))]
        self._copies: dict[str, list[int]] = {}
        for row, scan in enumerate(scans):
            self._copies.setdefault(scan.origin, []).append(row)
        # Blended copies are left out here, so that each patient counts alike.
        self.healthy_rows = [
            rows[0] for rows in self._copies.values() if self._cases[rows[0]].fully_annotated
        ]
        # The crops around their lesions already cover the sub-volumes.
        whole = [row for row in self.healthy_rows if not scans[row].case.sub_volume]
        places = {row: _some_places(scans[row]) for row in whole or self.healthy_rows}
        self._places = [(row, points) for row, points in places.items() if len(points)]

    @property
    def hard_negatives(self) -> Floats:
        """Rows of scan, level, LPS centre and logit."""
        return self.state["hard_negatives"]

    def batch(self, step: int, _share: float = 0.0) -> ProposerBatch:
        rng = np.random.default_rng([self.seed, step])
        count = len(self.recipe.proposer_spacings_mm)
        levels = np.zeros(self.recipe.proposer_batch, np.int64)
        if count > 1:
            coarse = rng.random(len(levels)) < COARSE_SHARE
            levels[coarse] = rng.integers(1, count, coarse.sum())
        voxels, targets, presumed = [], [], []
        for level in levels.tolist():
            row, centre_mm, scales = self._place(level, rng)
            hu, wanted = self._crop(row, centre_mm, scales, level, rng)
            voxels.append(hu)
            targets.append(wanted)
            presumed.append(self._cases[row] is not self.scans[row].case)
        return ProposerBatch(np.stack(voxels)[:, None], levels, targets, np.array(presumed))

    def random_copy(self, row: int, rng: np.random.Generator) -> int:
        """The scan or one of its blended copies. The same anatomy lies at the same place in all."""
        copies = self._copies[self.scans[row].origin]
        return copies[0] if rng.random() < 0.4 else int(rng.choice(copies))

    def _lesions_of(self, level: int) -> tuple[NDArray[np.int_], Floats, Floats]:
        """Scan rows, centres and cumulative chances of the lesions that a level has to find."""
        spacings = self.recipe.proposer_spacings_mm
        rows, centres, chances, real = [], [], [], []
        for row, scan in enumerate(self.scans):
            lesions = scan.case.lesions
            taken = takes(lesions.diameters_mm / spacings[level], level, len(spacings))
            rows += [row] * int(taken.sum())
            centres += list(lesions.centres_mm[taken])
            chances += list(lesion_chances(scan.scan(), lesions.take(taken), lesions, self.recipe))
            real += [scan.copy_of is None] * int(taken.sum())
        weights = np.array(chances) * real_boost(np.array(real, bool))
        return np.array(rows, int), np.array(centres), np.cumsum(weights)

    def _place(
        self, level: int, rng: np.random.Generator
    ) -> tuple[int, Floats, tuple[float, float]]:
        rows, centres, chances = self._lesions[level]
        draw = rng.random()
        if len(rows) and (draw < LESION_SHARE or not self._places):
            pick = np.searchsorted(chances, rng.uniform(0, chances[-1]))
            return int(rows[pick]), centres[pick], LESION_SCALES
        hard = self.hard_negatives[self.hard_negatives[:, 1] == level]
        if len(hard) and draw < LESION_SHARE + HARD_NEGATIVE_SHARE:
            peak = hard[rng.integers(len(hard))]
            return self.random_copy(int(peak[0]), rng), peak[2:5], HEALTHY_SCALES
        row, points = self._places[rng.integers(len(self._places))]
        return self.random_copy(row, rng), points[rng.integers(len(points))], HEALTHY_SCALES

    def _crop(
        self,
        row: int,
        centre_mm: Floats,
        scales: tuple[float, float],
        level: int,
        rng: np.random.Generator,
    ) -> tuple[NDArray[np.float32], Targets]:
        stored, case, recipe = self.scans[row], self._cases[row], self.recipe
        volume = stored.continued(f"level-{level}")
        matrix = _random_pose(volume, centre_mm, scales, level == 0, rng)
        hu = render(volume.hu, matrix[None, :3], OFFSETS)[0]
        affine = volume.affine @ matrix
        low, high = recipe.proposer_window_hu or recipe.window_hu
        if recipe.region == "lung":
            vary_lung(hu, rng)
        vary_scanner(hu, rng, noise_hu=NOISE_SHARE * (high - low))
        if recipe.thick_slice_share and level == 0 and rng.random() < recipe.thick_slice_share:
            thicken(hu, np.arange(CROP) * np.linalg.norm(affine[:3, 0]), rng)
        if rng.random() < CUT_SHARE:
            case = _cut(hu, affine, case, centre_mm, rng)
        targets = targets_for(case, affine, level, len(recipe.proposer_spacings_mm))
        if case.sub_volume:
            targets.negative[~stored.is_clear_of_edges(transform(affine, CELL_OFFSETS))] = False
        else:
            # Detection drops peaks far outside the region, so no capacity is spent on them.
            distance = stored.volume("distance")
            to_region = (np.linalg.inv(distance.affine) @ affine)[None, :3]
            outside_mm = render(distance.hu, to_region, CELL_OFFSETS)[0]
            reach_mm = stored.margin_mm + (4 if level == 0 else 10) * volume.spacing_mm[0]
            targets.negative[outside_mm > reach_mm] = False
        return normalised(hu, recipe), targets


def _random_pose(
    volume: Scan,
    centre_mm: Floats,
    scales: tuple[float, float],
    may_tumble: bool,
    rng: np.random.Generator,
) -> Floats:
    """The (4, 4) matrix from a crop's indices to the level's."""
    axes = np.diag(rng.choice([-1.0, 1.0], 3))[:, [0, *rng.permutation([1, 2])]]
    turned = rng.random() < TURNED_SHARE
    if turned:
        tilt = 2.0 if may_tumble and rng.random() < TUMBLED_SHARE else 0.25
        angles = rng.uniform(-np.pi, np.pi), *rng.normal(0, tilt, 2)
        axes = Rotation.from_euler("xyz", angles).as_matrix() @ axes
        axes *= np.exp(rng.uniform(*scales) + rng.normal(0, 0.05, 3))
    matrix = np.eye(4)
    matrix[:3, :3] = axes
    middle = (CROP - 1) / 2 + rng.uniform(-JITTER_VOXELS, JITTER_VOXELS, 3)
    corner = volume.to_index(centre_mm) - axes @ middle
    matrix[:3, 3] = corner if turned else np.rint(corner)
    return matrix


def _cut(
    hu: NDArray[np.float32], affine: Floats, case: Case, centre_mm: Floats, rng: np.random.Generator
) -> Case:
    """End the scan on one side of the centre: a vessel or a wall that stops there is no lesion."""
    axis, side = rng.choice([0, 1, 2, 2]), rng.choice([-1, 1])
    voxel_mm = np.linalg.norm(affine[:3, 0])
    end_mm = centre_mm[axis] + side * rng.uniform(1, 12) * voxel_mm
    hu[side * (OFFSETS @ affine[axis, :3] + affine[axis, 3] - end_mm) > 0] = AIR_HU
    lost = side * (case.lesions.centres_mm[:, axis] - end_mm) > -voxel_mm
    excluded = Marks.concatenate([case.excluded, case.lesions.take(lost)])
    return replace(case, lesions=case.lesions.take(~lost), excluded=excluded)


def _some_places(scan: StoredScan) -> Floats:
    points = scan.region().points_mm()
    return points[np.linspace(0, len(points) - 1, min(len(points), PLACES_PER_SCAN)).astype(int)]
