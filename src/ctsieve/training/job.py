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
from ctsieve.recipe import Recipe
from ctsieve.training.budget import Budget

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
FOLD_EFFORT = 0.16  # for each of the two folds; the last round goes on from one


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

    `outlined` are lesions in their own tissue, with masks to learn outlines from.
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
    def has_candidates(self) -> bool:
        return any(case.candidates is not None for case in self.cases)

    def inherited(self, name: str) -> Path | None:
        """A file of the model that this one starts from."""
        return self.parent.path / name if self.parent and name in self.parent.card.files else None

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

    @cached_property
    def _parts(self) -> dict[str, int]:
        if not self.trains_networks:
            return {}
        return divide(self.cases, self._held_share, self.seed, blended=self.blends)

    @property
    def _held_share(self) -> float:
        return 0.5 if self.recipe.cross_fit else self.recipe.validation_share

    @property
    def is_divided(self) -> bool:
        return any(self._parts.values())

    @property
    def has_held_out(self) -> bool:
        """Where no network learns, every patient is as good as held out."""
        return self.is_divided or not self.trains_networks

    def part_of(self, patient_id: str) -> int:
        """0 or 1, the same for a patient's scans, crops and patches."""
        if patient_id in self._parts or not self.is_divided:
            return self._parts.get(patient_id, 0)
        draw = np.random.default_rng([self.seed, zlib.crc32(patient_id.encode())]).random()
        return int(draw < self._held_share)

    @property
    def rounds(self) -> tuple[Round, ...]:
        """The last round gives the model. The held parts of all rounds give its calibration."""
        if not self.is_divided:
            return (Round("all", (0,), None),)
        if not self.recipe.cross_fit:
            return (Round("all", (0,), 1),)
        return (
            Round("fold 1", (1,), 0, FOLD_EFFORT),
            Round("fold 2", (0,), 1, FOLD_EFFORT),
            Round("all", (0, 1), None, 1 - 2 * FOLD_EFFORT),
        )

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
        if self.blends:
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


def divide(cases: Sequence[Case], share: float, seed: int, *, blended: bool) -> dict[str, int]:
    """Each patient's part: 1 for about `share` of each kind of patient, 0 for the others.

    Everyone is in part 0 unless both parts can have lesions and fully annotated scans.
    """
    patients = sorted({case.patient_id for case in cases})
    annotated = {case.patient_id for case in cases if case.fully_annotated}
    ill = {case.patient_id for case in cases if case.has_lesion}
    if blended:
        ill |= annotated
    parts = dict.fromkeys(patients, 0)
    rng = np.random.default_rng(seed)
    whole = {case.patient_id for case in cases if not case.sub_volume}
    kinds = (annotated & ill, annotated - ill, ill - annotated)
    for kind in (*(kind & whole for kind in kinds), *(kind - whole for kind in kinds)):
        members = [patient for patient in patients if patient in kind]
        count = max(1, int(share * len(members))) if len(members) > 1 else 0
        parts |= {members[row]: 1 for row in rng.permutation(len(members))[:count]}
    both = all({parts[patient] for patient in kind} == {0, 1} for kind in (annotated, ill))
    return parts if both else dict.fromkeys(patients, 0)
