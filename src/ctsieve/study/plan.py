"""The models that a study needs, each kept under a name that changes with any of its inputs."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ctsieve.core.dataset import Case, Dataset
from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Scan
from ctsieve.datasets.crops import Crop
from ctsieve.io.scans import source_files
from ctsieve.store.keys import code_key, content_key, files_key
from ctsieve.study.arms import Arm
from ctsieve.study.folds import Design, Fold


@dataclass(frozen=True, eq=False)
class Budget:
    """What every training of a study is given."""

    crops: tuple[Crop, ...]
    minutes: float | None
    seed: int
    device: str


@dataclass(frozen=True, eq=False)
class Site:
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
class Fit:
    """One arm's model at one site. `folder` holds the model and its scores."""

    arm: Arm
    site: Site
    folder: Path

    @property
    def model(self) -> Path:
        return self.folder / "model"

    @property
    def gallery(self) -> Path:
        return self.folder / "categories.npz"


@dataclass(frozen=True, eq=False)
class Plan:
    """`scan_keys` names each case by its content."""

    design: Design
    arms: tuple[Arm, ...]
    fits: tuple[Fit, ...]
    budget: Budget
    scan_keys: dict[str, str]

    def scores_path(self, fit: Fit, case: Case) -> Path:
        return fit.folder / "scores" / f"{self.scan_keys[case.id]}.npz"


def plan_of(
    dataset: Dataset, design: Design, arms: Sequence[Arm], budget: Budget, work: Path
) -> Plan:
    """Reads every scan's bytes once, since only the content shows that a scan is unchanged."""
    groups = _groups(design) if any(arm.separate for arm in arms) else []
    parts = [(_of_group(fold, group), group) for fold in design.folds for group in (None, *groups)]
    parts = [(fold, group) for fold, group in parts if fold.scored]
    for fold, group in parts:
        _check_trainable(fold, group, has_crops=bool(budget.crops))

    used = {case.id: case for fold in design.folds for case in (*fold.training, *fold.scored)}
    keys = {scan_id: _scan_key(case) for scan_id, case in used.items()}
    common = content_key(code_key(), _crops_key(budget.crops), budget.minutes, budget.seed)
    fits = []
    for fold, group in parts:
        key = content_key(
            common,
            [_training_key(case, keys[case.id]) for case in fold.training],
            [(case.id, case.patient_id) for case in fold.held_out],
        )
        site = Site(fold, group, dataset.name, work / "training" / key)
        fits += [
            Fit(
                arm,
                site,
                work / "fits" / content_key(key, arm.name, arm.recipe.model_dump(mode="json")),
            )
            for arm in arms
            if arm.separate == (group is not None)
        ]
    return Plan(design, tuple(arms), tuple(fits), budget, keys)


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
        fold, training=own(fold.training), scored=own(fold.scored), probed=own(fold.probed)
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


def _scan_key(case: Case) -> str:
    """Of all that a case's scores depend on. Its annotations are read anew for every report."""
    if isinstance(case.source, Scan):
        content = _array_key(case.source.hu), _array_key(case.source.affine)
    else:
        content = files_key(source_files(case.source)), case.source.series_uid or ""
    return content_key(case.id, content, _marks_key(case.candidates))


def _training_key(case: Case, scan_key: str) -> str:
    marks = [_marks_key(part) for part in (case.lesions, case.excluded, case.rejected)]
    return content_key(scan_key, marks, case.patient_id, case.fully_annotated, case.split)


def _crops_key(crops: Sequence[Crop]) -> str:
    rows = [
        (c.patient_id, c.scan_id, c.split, c.centre_mm.tolist(), c.diameter_mm, dict(c.columns))
        for c in crops
    ]
    return content_key(
        rows, files_key([path for crop in crops for path in (crop.image, crop.mask)])
    )


def _marks_key(marks: Marks | None) -> str | None:
    if marks is None:
        return None
    table = np.column_stack([marks.centres_mm, marks.diameters_mm, marks.probabilities])
    return content_key(_array_key(table), np.asarray(marks.columns.get("class", ())).tolist())


def _array_key(array: np.ndarray) -> str:
    return content_key(
        array.shape, hashlib.sha256(np.ascontiguousarray(array).tobytes()).hexdigest()
    )
