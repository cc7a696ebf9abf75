"""Checks on a whole data set. Only that of its frame reads voxels, and of a few scans."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ctsieve.core.dataset import Case, Dataset, ScanSource
from ctsieve.core.marks import Marks
from ctsieve.datasets.checks.frames import dataset_verdict
from ctsieve.datasets.checks.problems import Problem, enforce, some
from ctsieve.datasets.layouts.images import has_image
from ctsieve.evaluation.matching import hits
from ctsieve.geometry.coordinates import converted_to_lps
from ctsieve.io.scans import volume_id

if TYPE_CHECKING:
    from ctsieve.recipe.task import TaskFields

SAME_LESION_MM = 1.0
LIKELY_MEDIAN_DIAMETER_MM = (2.5, 150.0)
LOW_CEILING = 0.9


def check_dataset(dataset: Dataset, recipe: TaskFields) -> None:
    """Raise `InputError` for what would spoil training, and log what deserves a look."""
    problems = list(dataset_problems(dataset, recipe))
    if absent := [case.id for case in dataset.cases if not has_image(case.source)]:
        text = f"no image was found for {some(absent)}. Put the images in the data set's folder."
        problems.append(Problem(text, is_error=True))
    if not any(problem.is_error for problem in problems):
        verdict = dataset_verdict(dataset.cases)
        problems += [verdict.problem] if verdict else []
    enforce(replace(problem, text=f"{dataset.name}: {problem.text}") for problem in problems)


def dataset_problems(dataset: Dataset, recipe: TaskFields) -> Iterator[Problem]:
    if not dataset.cases:
        yield Problem("there are no scans. List some in scans.csv.", is_error=True)
        return
    yield from _files(dataset)
    yield from _patients(dataset)
    yield from _lesions(dataset)
    yield from _candidates(dataset, recipe)


def reached(cases: Iterable[Case], recipe: TaskFields) -> int:
    """How many lesions have a candidate on them: the most that tier two can find."""
    rule = recipe.hit_radius_mm, recipe.default_diameter_mm
    return sum(
        int(hits(case.candidates, case.lesions, *rule).any(axis=0).sum())
        for case in cases
        if case.candidates is not None
    )


def with_several(
    cases: Iterable[Case], key: Callable[[Case], Hashable], value: Callable[[Case], str]
) -> list[list[Case]]:
    """The groups of cases that share a `key` but not their `value`. An empty key groups nothing."""
    groups = defaultdict(list)
    for case in cases:
        if shared := key(case):
            groups[shared].append(case)
    return [group for group in groups.values() if len(set(map(value, group))) > 1]


def leaks(group: Iterable[Case], dataset: Dataset) -> bool:
    """Whether some of the cases would be trained on and others tested on."""
    test_patients = dataset.test_patients
    return len({case.patient_id in test_patients for case in group}) > 1


def _files(dataset: Dataset) -> Iterator[Problem]:
    counts = Counter(case.id for case in dataset.cases)
    if repeated := [scan_id for scan_id, count in counts.items() if count > 1]:
        yield Problem(f"several scans have the id {some(repeated)}. Rename them.", is_error=True)
    sources = [case.source for case in dataset.cases if has_image(case.source)]
    paths = [source.path for source in sources if isinstance(source, ScanSource)]
    if missing := [str(path) for path in paths if not os.path.exists(path)]:  # noqa: PTH110
        text = f"no such file or folder: {some(missing)}. Paths in scans.csv start at its folder."
        yield Problem(text, is_error=True)
    for group in with_several(dataset.cases, _volume_file, lambda case: case.id):
        names = some([case.id for case in group])
        text = f"{names} are all {_volume_file(group[0])}. List it once."
        yield Problem(text, is_error=leaks(group, dataset))


def _volume_file(case: Case) -> str:
    """A folder or a zip may hold many scans, but a volume file is one."""
    if isinstance(case.source, ScanSource) and volume_id(case.source.path):
        return os.path.realpath(case.source.path)
    return ""


def _patients(dataset: Dataset) -> Iterator[Problem]:
    cases = dataset.cases

    def patient(case: Case) -> str:
        return case.patient_id

    for group in with_several(cases, lambda case: case.patient_id.casefold().lstrip("0"), patient):
        names = sorted(set(map(patient, group)))
        text = f"the patients {' and '.join(names)} look like one. Spell them alike, or rename one."
        same_letters = len({name.casefold() for name in names}) < len(names)
        yield Problem(text, is_error=same_letters and leaks(group, dataset))
    for group in with_several([case for case in cases if case.fold], patient, lambda c: c.fold):
        folds = " and ".join(sorted({case.fold for case in group}))
        yield Problem(
            f"patient {group[0].patient_id} is in two folds ({folds}), so a model scored on one "
            "may have seen them in the other."
        )
    mixed = with_several(cases, patient, lambda case: str(case.split == "test"))
    if mixed:
        yield Problem(
            f"patient {some([group[0].patient_id for group in mixed])} has scans both in the "
            "test split and outside it. None of them is trained on."
        )
    if not any(case.fully_annotated or len(case.rejected) for case in cases):
        yield Problem("no scan is annotated `fully`, so none gives negatives.")


def _lesions(dataset: Dataset) -> Iterator[Problem]:
    lesions = Marks.concatenate(case.lesions for case in dataset.cases)
    if not any(case.has_lesion for case in dataset.cases):
        yield Problem("there are no lesions, so every scan counts as healthy.")
    known_mm = lesions.diameters_mm[lesions.diameters_mm > 0]
    low_mm, high_mm = LIKELY_MEDIAN_DIAMETER_MM
    if len(known_mm) and not low_mm <= np.median(known_mm) <= high_mm:
        yield Problem(
            f"the median diameter is {np.median(known_mm):.3g} mm. Are the sizes in millimetres?"
        )
    twice = [
        case.id
        for case in dataset.cases
        if hits(case.lesions, case.lesions, SAME_LESION_MM).sum() > len(case.lesions)
    ]
    if twice:
        yield Problem(f"a lesion is listed twice in {some(twice)}, and so counts twice.")


def _candidates(dataset: Dataset, recipe: TaskFields) -> Iterator[Problem]:
    total = sum(len(case.lesions) for case in dataset.cases)
    if not dataset.has_candidates or not total:
        return
    found = reached(dataset.cases, recipe)
    if found >= LOW_CEILING * total:
        return
    turned = (
        replace(case, candidates=converted_to_lps(replace(case.candidates, columns={}), "ras"))
        for case in dataset.cases
        if case.candidates is not None
    )
    mirrored = reached(turned, recipe)
    text = f"the candidates reach {found:,} of {total:,} lesions, and tier two can find no more."
    if mirrored > max(2 * found, total / 2):
        text += (
            f" With x and y negated they reach {mirrored:,}: one table is in RAS and the other in "
            "LPS. Give both in one frame."
        )
        yield Problem(text, is_error=True)
    else:
        yield Problem(text)
