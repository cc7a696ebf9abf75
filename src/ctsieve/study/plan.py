"""The models that a study needs, each kept under a name that changes with any of its inputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ctsieve.core.dataset import Case, Dataset
from ctsieve.core.errors import InputError
from ctsieve.datasets.crops import Crop
from ctsieve.store.keys import code_key, content_key
from ctsieve.study.arms import Arm
from ctsieve.study.folds import Design, Fold
from ctsieve.training.data.keys import case_key, crops_key, marks_key
from ctsieve.training.data.preparation import ScanStore

FITS = "fits"  # the folder of all models and their scores


@dataclass(frozen=True, eq=False)
class TrainingOptions:
    """What every training of a study is given. `masks` are those of the sub-volumes."""

    crops: tuple[Crop, ...]
    minutes: float | None
    seed: int
    device: str
    masks: tuple[Crop, ...] = ()


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """A fold, or one group of it. The recipes trained here share `work`, and with it tier one."""

    fold: Fold
    group: str | None
    data_name: str
    work: Path

    @property
    def name(self) -> str:
        return f"fold {self.fold.name}" + ("" if self.group is None else f", {self.group}")

    @property
    def dataset(self) -> Dataset:
        """The held-out scans stay in as `test`, which keeps their patients' crops out too."""
        held_out = (replace(case, split="test") for case in self.fold.held_out)
        return Dataset((*self.fold.training, *held_out), f"{self.data_name}, {self.name}")


@dataclass(frozen=True, eq=False)
class PlannedModel:
    """One arm's model of one training set. `folder` holds the model and its scores."""

    arm: Arm
    training_set: TrainingSet
    folder: Path

    @property
    def model(self) -> Path:
        return self.folder / "model"

    @property
    def gallery(self) -> Path:
        return self.folder / "categories.npz"


@dataclass(frozen=True, eq=False)
class StudyPlan:
    """`scan_keys` names each case's scan by its content."""

    design: Design
    arms: tuple[Arm, ...]
    fits: tuple[PlannedModel, ...]
    options: TrainingOptions
    scan_keys: dict[str, str]
    store: ScanStore

    def scores_path(self, fit: PlannedModel, case: Case) -> Path:
        """Annotations are no part of the name, as they are read anew for every report."""
        return fit.folder / "scores" / f"{self._score_keys[case.id]}.npz"

    @cached_property
    def _score_keys(self) -> dict[str, str]:
        return {
            c.id: content_key(c.id, self.scan_keys[c.id], marks_key(c.candidates), c.sub_volume)
            for c in self.design.used
        }


def plan_of(
    dataset: Dataset,
    design: Design,
    arms: Sequence[Arm],
    options: TrainingOptions,
    work: Path,
    scan_keys: dict[str, str],
) -> StudyPlan:
    notes = ScanStore(work).notes
    keys = {case.id: case_key(case, scan_keys[case.id]) for case in design.used}
    extras = crops_key(options.crops, notes), crops_key(options.masks, notes)
    common = content_key(code_key(), extras, options.seed)
    fits = []
    for fold, group in parts_of(design, arms, has_crops=bool(options.crops)):
        key = content_key(
            common,
            [keys[case.id] for case in fold.training],
            [(case.id, case.patient_id) for case in fold.held_out],
        )
        training_set = TrainingSet(fold, group, dataset.name, work / "training" / key)
        timed = content_key(key, options.minutes)  # only the checkpoints outlast a limit
        fits += [
            PlannedModel(arm, training_set, work / FITS / content_key(timed, arm.name, arm.recipe))
            for arm in arms
            if arm.separate == (group is not None)
        ]
    return StudyPlan(design, tuple(arms), tuple(fits), options, scan_keys, ScanStore(work))


def parts_of(
    design: Design, arms: Sequence[Arm], *, has_crops: bool
) -> list[tuple[Fold, str | None]]:
    """Each fold, and each group of it that gets models of its own. All can be trained on."""
    groups = _groups(design) if any(arm.separate for arm in arms) else []
    parts = [(_of_group(fold, group), group) for fold in design.folds for group in (None, *groups)]
    parts = [(fold, group) for fold, group in parts if fold.scored]
    for fold, group in parts:
        _check_trainable(fold, group, has_crops=has_crops)
    return parts


def _groups(design: Design) -> list[str]:
    groups = {case.group for fold in design.folds for case in (*fold.training, *fold.scored)}
    if "" in groups or len(groups) < 2:
        raise InputError(
            "--by-group needs two or more groups, and one for every scan. Fill the `group` column "
            "of scans.csv."
        )
    return sorted(groups)


def _of_group(fold: Fold, group: str | None) -> Fold:
    def own(cases: Sequence[Case]) -> tuple[Case, ...]:
        return tuple(case for case in cases if group in (None, case.group))

    return replace(
        fold, training=own(fold.training), scored=own(fold.scored), rescored=own(fold.rescored)
    )


def _check_trainable(fold: Fold, group: str | None, *, has_crops: bool) -> None:
    """Better now than after the other folds' hours."""
    annotated = any(case.fully_annotated for case in fold.training)
    if not annotated or not (has_crops or any(len(case.lesions) for case in fold.training)):
        lacking = "lesion" if annotated else "fully annotated scan"
        whose = f" of the group {group}" if group else ""
        raise InputError(
            f"fold {fold.name} leaves no {lacking}{whose} to train on. Change the folds."
        )
