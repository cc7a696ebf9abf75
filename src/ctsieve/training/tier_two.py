"""Tier two of a training run: examples from tier one's output, experts, and held-out scores."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import uniform_filter
from scipy.spatial.distance import cdist
from scipy.special import expit

from ctsieve.core.marks import Marks
from ctsieve.datasets.patches import Patch
from ctsieve.model.card import EXPERTS
from ctsieve.model.scoring import zooms_for
from ctsieve.store.keys import content_key
from ctsieve.training.budget import Budget, Timetable
from ctsieve.training.data.cache import LazyScans, StoredScan
from ctsieve.training.data.labels import (
    FALSE,
    TRUE,
    UNKNOWN,
    label_marks,
    lesion_chances,
    real_boost,
    training_labels,
)
from ctsieve.training.experts.examples import Examples
from ctsieve.training.experts.fit import Fitted, fit_experts
from ctsieve.training.held_out import FirstPass, first_passes
from ctsieve.training.job import Round, TrainingJob, can_host
from ctsieve.training.tier_one import FirstTier

MASS_SHARE, MASS_ZOOM = 0.15, 2.0  # at least, of the lesions drawn, for views that widen this much
EASY_WEIGHT = (
    0.03  # of a false candidate that tier one all but dismissed, against 1 for the hardest
)
BULGES, BULGE_WEIGHT, BULGE_MM = 60, 0.5, (3, 25)  # per scan; the last is their depth
RANDOM_PLACES = 10  # per scan, so that the experts also know what no detector would propose


@dataclass(frozen=True, eq=False)
class SecondTier:
    """`folds` has the experts of a cross-fit's folds, by the part that each left out."""

    fitted: Fitted
    held_out: Sequence[FirstPass]
    folds: Mapping[int, Fitted] = field(default_factory=dict)


def fit_second_tier(
    job: TrainingJob, first: FirstTier, folder: Path, timetable: Timetable
) -> SecondTier:
    inherited = job.inherited(EXPERTS)
    last, held_out, folds = inherited, [], {}
    for one in job.rounds:
        with timetable.stage(f"experts, {one.name}") as budget:
            start = last if one.held is None else inherited
            fitted = fit_round(job, first, one, folder, budget, start)
        last = fitted.graph
        if job.recipe.cross_fit and one.held is not None:
            folds[one.held] = fitted
        if job.calibrates_after(one):
            with timetable.stage(f"calibration, {one.name}") as budget:
                held_out += first_passes(job, first, one.held or 0, fitted, budget)
    return SecondTier(fitted, held_out, folds)


def fit_round(
    job: TrainingJob, first: FirstTier, one: Round, folder: Path, budget: Budget, start: Path | None
) -> Fitted:
    recipe = job.recipe
    if isinstance(recipe.steps, int):
        recipe = recipe.changed(steps=max(1, round(recipe.steps * one.effort)))
    patches = [patch for patch in job.patches if job.part_of(patch.patient_id) in one.parts]
    # A proposer that gets more time brings other candidates, and the experts go on with those.
    slices = [(patch.scan.hu, patch.scan.affine, patch.is_lesion) for patch in patches]
    return fit_experts(
        examples_of(job, first, one.parts, training=True),
        None if one.held is None else examples_of(job, first, [one.held], training=False),
        recipe,
        work=folder,
        budget=budget,
        seed=job.seed + job.rounds.index(one),
        device=job.device,
        patches=_patch_examples(patches),
        start_from=start,
        data_key=content_key(first.folder.name, one.name, slices),
        extends=job.extends and not job.budget.is_limited,
    )


def examples_of(
    job: TrainingJob, first: FirstTier, parts: Collection[int], *, training: bool
) -> Examples:
    """The labelled candidates of some parts. Lesions are injected for training only."""
    recipe, rows = job.recipe, []
    copies = Counter(scan.copy_of for scan in first.scans)
    for row, (scan, found) in enumerate(zip(first.scans, first.candidates, strict=True)):
        if scan.part not in parts:
            continue
        case = scan.case
        # Its copies together repeat a scan's false candidates as often as the scan does itself.
        share = 1 / copies[scan.copy_of] if scan.copy_of else 1.0
        groups: list[tuple[Marks, ArrayLike]] = [(case.rejected, 1.0)]
        if found is not None:
            hardness = EASY_WEIGHT + expit(0.6 * found.columns["logit"] + 0.9)
            groups.append((found, hardness if first.graph else 1.0))
        if training and (recipe.inject_lesions or not case.fully_annotated):
            groups.append((case.lesions, 0.0))
        if training and first.graph and case.fully_annotated:
            groups.append((_random_places(scan, [job.seed, row]), EASY_WEIGHT))
        if training and job.grows_tumours and can_host(case):
            groups.append((_bulges(scan, [job.seed, row]), BULGE_WEIGHT))
        for marks, chances in groups:
            labels = (training_labels if training else label_marks)(marks, case, recipe)
            sizes_mm = marks.columns["proposed_mm"] if marks is found else marks.diameters_mm
            zooms = zooms_for(sizes_mm, recipe) if first.graph else np.ones(len(marks))
            weights = np.where(labels == FALSE, np.multiply(chances, share), 1.0)
            weights[labels == TRUE] = lesion_chances(
                scan.scan(), marks.take(labels == TRUE), case.lesions, recipe
            )
            origin = np.tile((row, scan.copy_of is None), (len(marks), 1))
            table = np.column_stack([origin, marks.centres_mm, labels, zooms, weights])
            rows.append(table[labels != UNKNOWN])
    table = np.concatenate(rows)
    lesion, weights = table[:, 5] == TRUE, table[:, 7].copy()
    weights[lesion] *= real_boost(table[lesion, 1] == 1)
    if (masses := lesion & (table[:, 6] > MASS_ZOOM)).any():
        weights[masses] *= max(1.0, MASS_SHARE * weights[lesion].sum() / weights[masses].sum())
    scans = LazyScans(first.scans)
    return Examples(scans, table[:, 0].astype(np.intp), table[:, 2:5], lesion, table[:, 6], weights)


def _random_places(scan: StoredScan, seed: list[int]) -> Marks:
    points, rng = scan.region().points_mm(), np.random.default_rng(seed)
    points = points[rng.permutation(len(points))[:RANDOM_PLACES]]
    points = points + rng.uniform(-3, 3, points.shape)
    return Marks.of(scan.case.id, points[scan.is_clear_of_edges(points)])


def _bulges(scan: StoredScan, seed: list[int]) -> Marks:
    """Healthy tissue with much lung around it, at the size of a mass: hila, heart, aorta and domes.

    Tier one seldom proposes those of the scans that it knows, and then every wide view that the
    experts saw would hold a mass.
    """
    distance, rng = scan.volume("distance"), np.random.default_rng(seed)
    depths_mm = np.asarray(distance.hu[::2, ::2, ::2])
    lung_share = uniform_filter((depths_mm == 0).astype(np.float32), 13, mode="constant")
    voxels = np.argwhere((depths_mm >= BULGE_MM[0]) & (depths_mm <= BULGE_MM[1]))
    if not len(voxels):
        return Marks.empty()
    chances = lung_share[tuple(voxels.T)].astype(float).clip(1e-3) ** 6
    voxels = rng.choice(voxels, BULGES, p=chances / chances.sum())
    diameters_mm = 2 * depths_mm[tuple(voxels.T)] + rng.uniform(5, 45, BULGES)
    bulges = Marks.of(scan.case.id, distance.to_mm(2 * voxels), diameters_mm=diameters_mm)
    # A view that is this wide must not have a lesion near its middle.
    apart_mm = cdist(bulges.centres_mm, scan.case.lesions.centres_mm)
    large = scan.case.lesions.diameters_mm > diameters_mm[:, None] / 3
    reach_mm = (diameters_mm[:, None] + scan.case.lesions.diameters_mm) / 2
    return bulges.take(~(large & (apart_mm < reach_mm)).any(axis=1))


def _patch_examples(patches: Sequence[Patch]) -> Examples | None:
    if len({patch.is_lesion for patch in patches}) < 2:
        return None
    ones = np.ones(len(patches))
    labels = np.array([patch.is_lesion for patch in patches])
    scans = [patch.scan for patch in patches]
    return Examples(scans, np.arange(len(patches)), np.zeros((len(patches), 3)), labels, ones, ones)
