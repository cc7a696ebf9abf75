"""`train`: from a data set to a model."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import torch

from ctsieve.core.dataset import Dataset
from ctsieve.core.errors import InputError
from ctsieve.datasets.checks import check_dataset
from ctsieve.datasets.crops import Crop, crops_of, read_crops
from ctsieve.datasets.layouts import read_dataset
from ctsieve.datasets.patches import Patch, read_patches
from ctsieve.model.detector import Model, load_model
from ctsieve.recipe import Recipe, load_recipe
from ctsieve.recipe.continuation import adapting, fine_tuning
from ctsieve.recipe.tier_two import ScheduleFields
from ctsieve.review.dataset import reviewed_dataset
from ctsieve.store.atomic import atomic_write
from ctsieve.store.folders import training_folder
from ctsieve.training.budget import Budget
from ctsieve.training.calibration import calibrate
from ctsieve.training.data.labels import with_diameters
from ctsieve.training.held_out import with_outliner, with_rejection_filters
from ctsieve.training.job import TrainingJob, patients_named, without_patients
from ctsieve.training.kept import KeptJob, has_few_lesions
from ctsieve.training.loop import torch_device
from ctsieve.training.outlines import outliner_of
from ctsieve.training.packaging import card_of, check_output, model_files, write_model
from ctsieve.training.rejection.stage import learned_from_marks
from ctsieve.training.tier_one import first_tier_of
from ctsieve.training.tier_two import fit_second_tier
from ctsieve.workers.threads import thread_count

log = logging.getLogger(__name__)

BUNDLED_NAME, LUNG_TASK = "bundled", "lung-nodule"
SCHEDULE_SETTINGS = {*ScheduleFields.model_fields, "cross_fit", "validation_share"} - {
    "vary_tissue"
}
CROSS_FIT_MINUTES = 20.0  # with less, a fold's model is too weak to say anything about the last
LEAST_STEPS_PER_SECOND = 4  # of tier two; it only decides whether adapting fits a time limit


def train(
    dataset: Dataset | str | Path,
    *,
    output: str | Path,
    task: str | Path | None = None,
    recipe: Recipe | str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    crops: Sequence[Crop] | str | Path | None = None,
    cubes: Dataset | str | Path | None = None,
    masks: Sequence[Crop] = (),
    patches: Sequence[Patch] | str | Path | None = None,
    leave_out: Collection[str] = (),
    verdicts: str | Path | None = None,
    overrule: bool = False,
    start_from: Model | str | Path | None = None,
    minutes: float | None = None,
    seed: int = 0,
    device: str = "auto",
    work: str | Path | None = None,
    coordinates: str = "lps",
    trust_header: bool = False,
    notes: Sequence[str] = (),
    gallery: str | Path | None = None,
) -> Model:
    """Fit both tiers, or tier two alone where the data set brings candidates.

    `cubes` is a data set of annotated sub-volumes, to learn from beside `dataset`. The patients
    of `test` scans, cubes, crops and patches, and those in `leave_out`, are not used in any form.
    `masks` are the sub-volumes' own, for a `Dataset` in memory, which holds none.
    With `overrule`, rejected findings outweigh the parent's training lesions that look like them.
    Candidates for lung nodules start from the bundled model, unless a `recipe` is named.
    `task` defaults to lung nodules, or to that of `start_from`. Checkpoints go to `work`, by
    default a folder beside `output` that is removed at the end; a second call resumes there.
    A model holds no picture of a patient; the file `gallery` gets some of each category's, if any.
    """
    budget, folder = Budget.of_minutes(minutes), Path(output)
    if seed < 0:
        raise InputError(f"the seed is {seed}. Give 0 or more.")
    check_output(folder)
    where, parent = torch_device(device), _parent(start_from)
    _recipes(task, recipe, parent)[0].changed(**(settings or {}))  # refuse a wrong one at once
    masked = [*masks, *(crop for part in (dataset, cubes) for crop in _masked_lesions(part))]
    if verdicts is not None:
        if isinstance(dataset, Dataset):
            raise InputError("verdicts need the path of the scans, not a Dataset in memory.")
        dataset = reviewed_dataset(dataset, verdicts)
    elif not isinstance(dataset, Dataset):
        dataset = read_dataset(dataset, coordinates=coordinates)
    dataset = dataset.trusting_headers() if trust_header else dataset
    if parent is None and _suits_bundled(dataset, task, recipe, settings or {}):
        log.info("starting from the bundled lung model; name a --recipe to start from nothing")
        parent = load_model(device="cpu")
    resolved, base = _recipes(task, recipe, parent)
    resolved = resolved.changed(**(settings or {}))
    check_dataset(dataset, resolved)
    if cubes is not None:
        cubes = (
            cubes if isinstance(cubes, Dataset) else read_dataset(cubes, coordinates=coordinates)
        )
        check_dataset(cubes, resolved)
        dataset = joined(dataset, cubes)
    home = Path(work) if work else folder.resolve().with_name(f"{folder.resolve().name}.work")
    given = tuple(read_crops(crops) if isinstance(crops, str | Path) else crops or ())
    job = TrainingJob(
        dataset.name,
        tuple(with_diameters(case, resolved) for case in dataset.cases),
        (*given, *masked),
        tuple(read_patches(patches) if isinstance(patches, str | Path) else patches or ()),
        resolved,
        home,
        budget,
        seed,
        where,
        parent,
        base,
    )
    named = patients_named(leave_out, job.cases, [*job.crops, *job.patches])
    job = without_patients(job, dataset.test_patients | named)
    job = replace(job, outlined=tuple(crop for crop in job.crops if crop not in given))
    if not job.blends:
        job = replace(job, crops=tuple(crop for crop in job.crops if crop in given))
    _refuse_hopeless(job)
    job = _fitting(job, judged=verdicts is not None, settings=settings or {})
    torch.set_num_threads(thread_count())
    with training_folder(home, keep=work is not None):
        job, first, timetable = first_tier_of(job)
        outliner = outliner_of(job, first.scans, timetable)
        second = fit_second_tier(job, first, first.folder / "experts", timetable)
        learned = learned_from_marks(job, first, overrule=overrule)
        held_out = with_rejection_filters(
            with_outliner(second.held_out, outliner), learned.for_strangers
        )
        calibrated = calibrate(job, held_out, timetable, learned=first.graph is not None)
        calibrated = replace(calibrated, figures=calibrated.figures | learned.figures)
        notes = [*notes, *learned.notes]
        if gallery and second.fitted.categories:
            with atomic_write(Path(gallery)) as temporary:
                shutil.copyfile(second.fitted.categories, temporary)
        seconds = timetable.budget.spent_seconds
        files = model_files(first, second.fitted, outliner) | learned.files
        card = card_of(job, first, second.fitted, calibrated, files, seconds=seconds, notes=notes)
        write_model(card, files, folder)
    return load_model(folder)


def _masked_lesions(dataset: Dataset | str | Path | None) -> list[Crop]:
    """Those of a data set of sub-volumes, which are blended like any other crop."""
    return list(crops_of(dataset).values()) if isinstance(dataset, str | Path) else []


def joined(dataset: Dataset, cubes: Dataset) -> Dataset:
    if shared := {case.id for case in dataset.cases} & {case.id for case in cubes.cases}:
        raise InputError(
            f"{cubes.name}: {min(shared)} is in {dataset.name} too. Give each case its own id."
        )
    if dataset.has_candidates != cubes.has_candidates:
        raise InputError(
            f"{cubes.name} and {dataset.name}: only one has a candidates.csv. Give both one."
        )
    return replace(dataset, cases=(*dataset.cases, *cubes.cases))


def _parent(start_from: Model | str | Path | None) -> Model | None:
    if start_from is None or isinstance(start_from, Model):
        return start_from
    named = str(start_from) == BUNDLED_NAME and not Path(start_from).exists()
    return load_model(None if named else start_from, device="cpu")


def _recipes(
    task: str | Path | None, recipe: Recipe | str | Path | None, parent: Model | None
) -> tuple[Recipe, Recipe | None]:
    """The recipe to train with and, with a parent, its base. A `Recipe` is taken as it is."""
    if isinstance(recipe, Recipe):
        return recipe, fine_tuning().undone(recipe) if parent else None
    if parent is None:
        return load_recipe(task or LUNG_TASK, recipe or "default"), None
    base = parent.card.base
    if recipe is not None or (task is not None and load_recipe(task).task != base.task):
        levels = base.proposer_spacings_mm
        base = load_recipe(task or base.task, recipe or "default", proposer_spacings_mm=levels)
    return fine_tuning().applied(base), base


def _suits_bundled(
    dataset: Dataset, task: object, recipe: object, settings: Collection[str]
) -> bool:
    """Whether these are a detector's lung nodules, and nothing asks for other networks."""
    same_networks = recipe is None and set(settings) <= SCHEDULE_SETTINGS
    return dataset.has_candidates and str(task or LUNG_TASK) == LUNG_TASK and same_networks


def _fitting(job: TrainingJob, *, judged: bool, settings: Collection[str]) -> TrainingJob:
    """The job, made to suit how much there is to learn from and how much time."""
    annotated = any(case.fully_annotated for case in job.cases)
    for_tier_two = judged or job.has_candidates or not annotated
    parent = job.parent
    unchanged = parent is not None and job.base == parent.card.base and not settings
    if parent and unchanged and for_tier_two and has_few_lesions(job):
        log.info("too few lesions to fine-tune on: the networks stay as they are")
        given = {field.name: getattr(job, field.name) for field in fields(job)}
        return replace(KeptJob(**given), recipe=parent.card.recipe)
    if job.recipe.cross_fit and job.budget.seconds < 60 * CROSS_FIT_MINUTES:
        log.info("too little time to fit three times: some patients are held out of one fit")
        job = replace(job, recipe=job.recipe.changed(cross_fit=False))
    return job if annotated else _adapting(job, keep=settings)


def _adapting(job: TrainingJob, keep: Collection[str]) -> TrainingJob:
    """Fit a job to its number of verdicts. A time limit then cuts it short, but is no target."""
    verdicts = sum(len(case.rejected) + len(case.lesions) for case in job.cases)
    recipe, budget = adapting().applied(job.recipe, verdicts=verdicts, keep=keep), job.budget
    counted = "steps" not in keep and isinstance(recipe.steps, int)
    if counted and int(recipe.steps) < LEAST_STEPS_PER_SECOND * budget.seconds:
        budget = Budget(started=budget.started)
    return replace(job, recipe=recipe, budget=budget)


def _refuse_hopeless(job: TrainingJob) -> None:
    if not job.cases:
        raise InputError(
            f"{job.name}: every patient is on the test side. Nothing is left to train on."
        )
    if job.crops and not job.blends:
        raise InputError(
            f"{job.name}: crops are blended into fully annotated scans, whose candidates tier one "
            "then finds. Leave out --crops, or use such scans without a candidates.csv."
        )
    if job.patches and not job.recipe.takes_patches:
        raise InputError(
            f"the recipe {job.recipe.name} cannot learn from --patches. Leave them out."
        )
    rejections = job.parent is not None and any(len(case.rejected) for case in job.cases)
    if not (
        job.crops or job.has_candidates or rejections or any(len(c.lesions) for c in job.cases)
    ):
        raise InputError(
            f"{job.name}: no lesion to learn from. Annotate or accept one, or give --crops."
        )
    if any(case.fully_annotated for case in job.cases):
        return
    if not any(len(case.rejected) for case in job.cases):
        raise InputError(
            f"{job.name}: nothing is known to be healthy. Add fully annotated scans, or reject "
            "some findings in the review page."
        )
    if job.parent is None:
        raise InputError(
            f"{job.name}: without fully annotated scans, a model can only be adapted. "
            f"Add --from {BUNDLED_NAME}, or --from the model that made the findings."
        )
