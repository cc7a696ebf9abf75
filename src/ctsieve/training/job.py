"""One training run: what it may learn from, and how its patients are divided."""

from __future__ import annotations

import logging
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from ctsieve.core.dataset import Case
from ctsieve.datasets.crops import Crop
from ctsieve.datasets.patches import Patch
from ctsieve.model.card import PROPOSER
from ctsieve.model.detector import Model
from ctsieve.networks.devices import is_gpu
from ctsieve.recipe import Recipe
from ctsieve.training.budget import Budget
from ctsieve.training.data.preparation import Preparation, ScanStore
from ctsieve.training.workers import JobRunner

log = logging.getLogger(__name__)

TIME_SHARES = {
    "blending": 8,
    "proposer": 48,
    "candidates": 6,
    "outliner": 20,
    "experts": 32,
    "calibration": 2,  # for each round that gives held-out scores
    "thresholds": 6,
}
LEAST_OUTLINES = 100  # with fewer masks, thresholds are the safer way to outline


class Mode(StrEnum):
    """What a training does to the networks."""

    FIT = "fitting new networks"
    FINE_TUNE = "fine-tuning the networks"
    FINE_TUNE_EXPERTS = "fine-tuning the experts briefly, as no scan is fully annotated"
    ADAPT = "adapting; the networks stay as they are, as there are too few lesions to fine-tune on"


@dataclass(frozen=True)
class Round:
    """One fit: the parts that it learns from, and the one that it is checked on, if any.

    `effort` is its share of the steps or of the time.
    """

    name: str
    parts: tuple[int, ...]
    held: int | None
    effort: float = 1.0


@dataclass(frozen=True, eq=False)
class TrainingJob:
    """Test patients are already gone from `cases`, `crops` and `patches`.

    `outlined` are lesions in their own tissue, with masks to learn outlines from. With `extends`,
    networks go on from the checkpoints in `work` that had fewer steps.
    """

    name: str
    cases: tuple[Case, ...]
    crops: tuple[Crop, ...]
    patches: tuple[Patch, ...]
    recipe: Recipe
    work: Path
    budget: Budget
    seed: int
    device: torch.device
    store: ScanStore
    runner: JobRunner
    extends: bool = True
    parent: Model | None = None
    base: Recipe | None = None  # with a parent, the recipe before its rates were lowered
    outlined: tuple[Crop, ...] = ()
    mode: Mode = Mode.FIT
    model_name: str = ""
    model_version: str = ""

    @property
    def trains_networks(self) -> bool:
        return self.mode is not Mode.ADAPT

    @property
    def device_name(self) -> str:
        return "cuda" if is_gpu(self.device) else "cpu"

    @property
    def is_searched(self) -> bool:
        """Whether tier one looks at the scans, for candidates or for evidence on given ones."""
        return not self.has_candidates or self.inherited_proposer is not None

    @property
    def preparations(self) -> list[Preparation]:
        return [Preparation(case, self.store, self.recipe, self.is_searched) for case in self.cases]

    @cached_property
    def has_candidates(self) -> bool:
        return any(case.candidates is not None for case in self.cases)

    def inherited(self, name: str) -> Path | None:
        """A file of the model that this one starts from."""
        is_listed = self.parent is not None and name in self.parent.card.files
        return self.parent.path.absolute() / name if self.parent and is_listed else None

    @property
    def inherited_proposer(self) -> Path | None:
        return self.inherited(PROPOSER)

    @property
    def fits_outliner(self) -> bool:
        """It knows the types and the tissue of lung nodules alone."""
        enough = self.trains_networks and len(self.outlined) >= LEAST_OUTLINES
        return enough and self.recipe.region == "lung" and self.recipe.outliner_steps > 0

    @property
    def fits_proposer(self) -> bool:
        """A proposer needs whole scans that are known to be healthy but for their lesions."""
        learned = self.recipe.tier_one == "learned" and not self.has_candidates
        return self.trains_networks and learned and any(case.fully_annotated for case in self.cases)

    @property
    def blends(self) -> bool:
        hosts = any(map(can_host, self.cases))
        return bool(self.crops and self.recipe.blended_copies and hosts and not self.has_candidates)

    @property
    def grows_tumours(self) -> bool:
        wanted = self.recipe.tumour_copies > 0 and self.recipe.region == "lung"
        hosts = any(map(can_host, self.cases))
        return wanted and hosts and self.trains_networks and not self.has_candidates

    @cached_property
    def _parts(self) -> dict[str, int]:
        """With fewer folds than the recipe asks for, if the patients fill no more."""
        recipe, blended = self.recipe, self.blends or self.grows_tumours
        if not self.trains_networks or not (recipe.cross_fit or recipe.validation_share):
            return {}
        if not recipe.cross_fit:
            return divide(self.cases, recipe.validation_share, self.seed, blended=blended)
        splits = (
            divide(self.cases, 1 / folds, self.seed, blended=blended, parts=folds)
            for folds in range(recipe.folds, 1, -1)
        )
        return next((parts for parts in splits if any(parts.values())), {})

    @cached_property
    def parts(self) -> tuple[int, ...]:
        return tuple(range(1 + max(self._parts.values(), default=0)))

    @property
    def is_divided(self) -> bool:
        return len(self.parts) > 1

    @property
    def has_held_out(self) -> bool:
        """Where no network learns, every patient is as good as held out."""
        return self.is_divided or not self.trains_networks

    def part_of(self, patient_id: str) -> int:
        """The same for a patient's scans, crops and patches."""
        if patient_id in self._parts or not self.is_divided:
            return self._parts.get(patient_id, 0)
        draw = np.random.default_rng([self.seed, zlib.crc32(patient_id.encode())]).random()
        if self.recipe.cross_fit:
            return self.parts[-1 - int(draw * len(self.parts))]
        return int(draw < self.recipe.validation_share)

    @property
    def rounds(self) -> tuple[Round, ...]:
        """The last round gives the model. The held parts of all rounds give its calibration."""
        if not self.is_divided:
            return (Round("all", (0,), None),)
        if not self.recipe.cross_fit:
            return (Round("all", (0,), 1),)
        effort, parts = self.recipe.fold_effort, self.parts
        folds = [Round(f"fold {n + 1}", parts[:n] + parts[n + 1 :], n, effort) for n in parts]
        # The last round goes on from a fold's weights, for the rest of the steps or as long again.
        return (*folds, Round("all", parts, None, max(effort, 1 - len(parts) * effort)))

    def calibrates_after(self, one: Round) -> bool:
        """Undivided, a new model has to make do with its training scans, and another inherits."""
        return one.held is not None or not (self.is_divided or self.parent)

    def time_shares(self) -> dict[str, float]:
        """The stages that this job runs, each with its weight in a time limit."""
        if not self.trains_networks:
            return {"candidates": 2, "calibration, all": 1, "thresholds": 1}
        shares: dict[str, float] = {"candidates": TIME_SHARES["candidates"]}
        if not self.fits_proposer and not self.has_candidates:
            shares["candidates"] += TIME_SHARES["proposer"] / 3
        if self.blends or self.grows_tumours:
            shares["blending"] = TIME_SHARES["blending"]
        if self.fits_outliner:
            shares["outliner"] = TIME_SHARES["outliner"]
        for one in self.rounds:
            for stage in ("proposer", "experts") if self.fits_proposer else ("experts",):
                shares[f"{stage}, {one.name}"] = TIME_SHARES[stage] * one.effort
            if self.calibrates_after(one):
                shares[f"calibration, {one.name}"] = TIME_SHARES["calibration"]
                shares["thresholds"] = TIME_SHARES["thresholds"]
        return shares


def can_host(case: Case) -> bool:
    """Whether lesions may be blended into it."""
    return case.fully_annotated and not case.sub_volume


def without_patients(job: TrainingJob, patients: Collection[str]) -> TrainingJob:
    """The job without these patients, nor those of `test` crops and patches, in any form."""
    extras: list[Crop | Patch] = [*job.crops, *job.patches]
    gone = {*patients, *(each.patient_id for each in extras if each.split == "test")}
    # A crop may name its patient otherwise than the data set does, but not its scan.
    scans = {case.cut_from or case.id for case in job.cases if case.patient_id in gone}
    gone |= {each.patient_id for each in extras if each.scan_id in scans}
    scans |= {each.scan_id for each in extras if each.patient_id in gone}
    gone |= {case.patient_id for case in job.cases if (case.cut_from or case.id) in scans}
    kept = replace(
        job,
        cases=tuple(case for case in job.cases if case.patient_id not in gone),
        crops=tuple(crop for crop in job.crops if crop.patient_id not in gone),
        patches=tuple(patch for patch in job.patches if patch.patient_id not in gone),
    )
    for kind in ("cases", "crops", "patches"):
        given, used = len(getattr(job, kind)), len(getattr(kept, kind))
        if given:
            name = "scans" if kind == "cases" else kind
            log.info("%s: %d for training, %d of test patients left out", name, used, given - used)
    return kept


def without_part(job: TrainingJob, part: int) -> TrainingJob:
    """What one fold learns from."""
    return replace(
        job,
        cases=tuple(case for case in job.cases if job.part_of(case.patient_id) != part),
        crops=tuple(crop for crop in job.crops if job.part_of(crop.patient_id) != part),
        patches=tuple(patch for patch in job.patches if job.part_of(patch.patient_id) != part),
    )


def divide(
    cases: Sequence[Case], share: float, seed: int, *, blended: bool, parts: int = 2
) -> dict[str, int]:
    """Each patient's part. Every part but 0 has about `share` of each kind of patient.

    Everyone is in part 0 unless all parts can have lesions and fully annotated scans.
    """
    patients = sorted({case.patient_id for case in cases})
    annotated = {case.patient_id for case in cases if case.fully_annotated}
    ill = {case.patient_id for case in cases if case.has_lesion}
    if blended:
        ill |= annotated
    part_of = dict.fromkeys(patients, 0)
    rng = np.random.default_rng(seed)
    whole = {case.patient_id for case in cases if not case.sub_volume}
    kinds = (annotated & ill, annotated - ill, ill - annotated)
    for kind in (*(kind & whole for kind in kinds), *(kind - whole for kind in kinds)):
        members = [patient for patient in patients if patient in kind]
        count = max(1, int(share * len(members)))
        held = rng.permutation(len(members))[: min(count * (parts - 1), max(0, len(members) - 1))]
        part_of |= {members[row]: 1 + rank // count for rank, row in enumerate(held)}
    filled = all(len({part_of[patient] for patient in kind}) == parts for kind in (annotated, ill))
    return part_of if filled else dict.fromkeys(patients, 0)
