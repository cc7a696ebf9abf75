"""Which scans each model learns from, and which it is judged on. The unit is the patient."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ctsieve.core.dataset import Case, Dataset
from ctsieve.core.errors import InputError
from ctsieve.store.keys import name_tag

DEFAULT_FOLDS = 5
LEAST_RESCORED = 20  # training scans scored for the training curve of a fixed split
MOST_RESCORED = 50  # in one fold, as they serve only to show overfitting


@dataclass(frozen=True, eq=False)
class Fold:
    """`scored` scans give the test curve. `rescored` ones are trained on: the training curve.

    `held_out` has every scan that may not be trained on: those of the patients who are scored,
    `test` or left out.
    """

    name: str
    training: tuple[Case, ...]
    held_out: tuple[Case, ...]
    scored: tuple[Case, ...]
    rescored: tuple[Case, ...]


@dataclass(frozen=True, eq=False)
class Design:
    """The folds, and a sentence on how they were made."""

    folds: tuple[Fold, ...]
    description: str

    @property
    def scored(self) -> list[Case]:
        return [case for fold in self.folds for case in fold.scored]

    @property
    def used(self) -> list[Case]:
        """Every scan that is trained on or scored, once."""
        return list({c.id: c for f in self.folds for c in (*f.training, *f.scored)}.values())

    def with_only(self, scan_ids: Collection[str]) -> Design:
        """Every other scan stays in its fold, and the patients who were held out still are."""

        def kept(cases: Sequence[Case]) -> tuple[Case, ...]:
            return tuple(case for case in cases if case.id in scan_ids)

        folds = (
            replace(f, training=kept(f.training), scored=kept(f.scored), rescored=kept(f.rescored))
            for f in self.folds
        )
        return replace(self, folds=tuple(folds))


def design_of(
    dataset: Dataset, folds: int | str, seed: int, left_out: Collection[str] = ()
) -> Design:
    """`folds` is a number, "given", "split", or "auto" for whichever the data set has.

    The patients in `left_out` are neither trained on nor scored.
    """
    used = tuple(case for case in dataset.cases if case.patient_id not in left_out)
    gone = tuple(case for case in dataset.cases if case.patient_id in left_out)
    if not used:
        raise InputError(f"{dataset.name}: every patient is left out. Shorten the list.")
    design = _design(replace(dataset, cases=used), folds, seed)
    note = f" The {len(gone)} scans of left-out patients are not used." * bool(gone)
    parts = tuple(replace(fold, held_out=fold.held_out + gone) for fold in design.folds)
    return Design(parts, design.description + note)


def _design(dataset: Dataset, folds: int | str, seed: int) -> Design:
    reserved = dataset.test_patients
    free = [case for case in dataset.cases if case.patient_id not in reserved]
    if folds == "auto":
        patients = len({case.patient_id for case in free})
        given = any(case.fold for case in free)
        folds = "given" if given else "split" if reserved else max(2, min(DEFAULT_FOLDS, patients))
    if folds == "split":
        return _fixed_split(dataset, free, seed)
    if folds == "given":
        parts, how = _given(free), "as the data set gives them"
    elif str(folds).isdecimal():
        parts, how = _dealt(free, int(folds), seed), f"dealt by patient with seed {seed}"
    else:
        raise InputError(f"--folds is {folds!r}. Give a number, given, split or auto.")
    description = f"{len(parts)} folds, {how}."
    if left_out := len(dataset.cases) - len(free):
        description += f" The {left_out} scans of test patients are neither trained on nor scored."
    # Each model is rescored on the next fold, so the training curve covers each scan at most once.
    lists = list(parts.values())
    return Design(
        tuple(
            _fold(dataset, name, scored, rescored)
            for name, scored, rescored in zip(parts, lists, [*lists[1:], lists[0]], strict=True)
        ),
        description,
    )


def _fold(dataset: Dataset, name: str, scored: Sequence[Case], rescored: Sequence[Case]) -> Fold:
    barred = dataset.test_patients | {case.patient_id for case in scored}
    rescored = [case for case in rescored if case.patient_id not in barred]
    # Whole scans come first, since they give the rate of false positives where there are any.
    rescored.sort(key=lambda case: (case.sub_volume, name_tag(case.id)))
    return Fold(
        name,
        training=tuple(case for case in dataset.cases if case.patient_id not in barred),
        held_out=tuple(case for case in dataset.cases if case.patient_id in barred),
        scored=tuple(scored),
        rescored=tuple(rescored[:MOST_RESCORED]),
    )


def _fixed_split(dataset: Dataset, free: Sequence[Case], seed: int) -> Design:
    scored = [case for case in dataset.cases if case.split == "test"]
    if not scored:
        raise InputError(
            f"{dataset.name}: no scan has the split test. Fill the `split` column of scans.csv, "
            "or give --folds a number."
        )
    rows = np.random.default_rng(seed).permutation(len(free))[: max(LEAST_RESCORED, len(scored))]
    fold = _fold(dataset, "test", scored, [free[row] for row in sorted(rows)])
    return Design((fold,), "The data set's fixed split: its test scans are scored.")


def _given(cases: Sequence[Case]) -> dict[str, list[Case]]:
    if blank := [case.id for case in cases if not case.fold]:
        raise InputError(
            f"{len(blank)} scans have no fold, such as {blank[0]}. Fill the `fold` column of "
            "scans.csv, or give --folds a number."
        )
    names = sorted({case.fold for case in cases}, key=lambda name: (len(name), name))
    if len(names) < 2:
        raise InputError("the data set gives fewer than two folds. Give --folds a number.")
    return {name: [case for case in cases if case.fold == name] for name in names}


def _dealt(cases: Sequence[Case], count: int, seed: int) -> dict[str, list[Case]]:
    """Patients go round like cards, kind by kind, so that each fold gets its share of each kind."""
    scans_of: dict[str, list[Case]] = {}
    for case in cases:
        scans_of.setdefault(case.patient_id, []).append(case)
    if not 2 <= count <= len(scans_of):
        raise InputError(
            f"cannot make {count} folds of the {len(scans_of)} patients outside the test split. "
            "Give at least 2 folds, and no more than there are patients."
        )

    def kind(patient: str) -> tuple[bool, str, bool, bool]:
        own = scans_of[patient]
        annotated = any(case.fully_annotated for case in own)
        ill, small = any(len(case.lesions) for case in own), all(case.sub_volume for case in own)
        return small, min(case.group for case in own), annotated, ill

    patients = sorted(scans_of)
    shuffled = [patients[row] for row in np.random.default_rng(seed).permutation(len(patients))]
    fold_of = {patient: n % count for n, patient in enumerate(sorted(shuffled, key=kind))}
    return {
        str(fold + 1): [case for case in cases if fold_of[case.patient_id] == fold]
        for fold in range(count)
    }
