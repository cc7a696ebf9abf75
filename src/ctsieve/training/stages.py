"""A training job from its inputs, and its stages in their order."""

from __future__ import annotations

import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from ctsieve.model.card import Card
from ctsieve.model.detector import Model
from ctsieve.recipe import Recipe
from ctsieve.store.atomic import atomic_write
from ctsieve.training.adapting import unchanged_second_tier
from ctsieve.training.budget import Budget
from ctsieve.training.calibration import calibrate
from ctsieve.training.data.labels import with_diameters, with_spiculation
from ctsieve.training.data.preparation import Prepared, ScanStore, prepare_all
from ctsieve.training.fold_models import write_fold_models
from ctsieve.training.held_out import with_outliner, with_rejection_filters
from ctsieve.training.inputs import TrainingInputs
from ctsieve.training.job import TrainingJob, without_patients
from ctsieve.training.modes import check_trainable
from ctsieve.training.outlines import outliner_of
from ctsieve.training.packaging import card_of, model_files, write_model
from ctsieve.training.rejection.stage import learned_from_marks
from ctsieve.training.tier_one import first_tier_of
from ctsieve.training.tier_two import fit_second_tier
from ctsieve.training.workers import JobRunner
from ctsieve.workers.threads import thread_count


def job_for(
    inputs: TrainingInputs,
    recipe: Recipe,
    *,
    work: Path,
    budget: Budget,
    seed: int,
    device: torch.device,
    runner: JobRunner,
    leave_out: Collection[str] = (),
    parent: Model | None = None,
    base: Recipe | None = None,
) -> TrainingJob:
    """Without the test patients, and those to `leave_out`."""
    cases = with_spiculation(inputs.dataset.cases, inputs.masks)
    job = TrainingJob(
        name=inputs.dataset.name,
        cases=tuple(with_diameters(case, recipe) for case in cases),
        crops=(*inputs.crops, *inputs.masks),
        patches=inputs.patches,
        recipe=recipe,
        work=work,
        budget=budget,
        seed=seed,
        device=device,
        store=ScanStore(work),
        runner=runner,
        parent=parent,
        base=base,
    )
    job = without_patients(job, inputs.dataset.test_patients | inputs.patients_named(leave_out))
    donors = set(inputs.crops)
    job = replace(job, outlined=tuple(crop for crop in job.crops if crop not in donors))
    if not job.blends:
        job = replace(job, crops=tuple(crop for crop in job.crops if crop in donors))
    check_trainable(job)
    return job


def run_job(
    job: TrainingJob,
    output: Path,
    *,
    overrule: bool = False,
    notes: Sequence[str] = (),
    gallery: str | Path | None = None,
    fold_models: bool = False,
) -> None:
    """Write the model. Its card counts the scans that were left out, as ids can name patients."""
    torch.set_num_threads(thread_count())
    prepared = prepare_all(job.preparations, job.runner)
    if faulty := len(job.cases) - len(prepared):
        notes = [f"{faulty} unreadable or doubtful scan(s) were left out of training.", *notes]
        job = replace(job, cases=tuple(case for case in job.cases if case.id in prepared))
        check_trainable(job)
    write_model(*_run_stages(job, prepared, overrule, notes, gallery, fold_models), output)


def _run_stages(
    job: TrainingJob,
    prepared: Mapping[str, Prepared],
    overrule: bool,
    notes: Sequence[str],
    gallery: str | Path | None,
    fold_models: bool,
) -> tuple[Card, dict[str, Path]]:
    """The model's card, and where its files lie in the working folder."""
    job, first, timetable = first_tier_of(job, prepared)
    outliner = outliner_of(job, first.scans, timetable)
    if job.trains_networks:
        second = fit_second_tier(job, first, first.folder / "experts", timetable)
    else:
        second = unchanged_second_tier(job, first, timetable)
    learned = learned_from_marks(job, first, overrule=overrule)
    held_out = with_outliner(second.held_out, outliner, job.device_name)
    held_out = with_rejection_filters(held_out, learned.held_out)
    calibrated = calibrate(job, held_out, timetable, learned=first.graph is not None)
    calibrated = replace(calibrated, figures=calibrated.figures | learned.figures)
    if fold_models:
        write_fold_models(job, first, second, calibrated, outliner)
    if gallery and second.fitted.categories:
        with atomic_write(Path(gallery)) as temporary:
            shutil.copyfile(second.fitted.categories, temporary)
    seconds, notes = timetable.budget.spent_seconds, [*notes, *learned.notes]
    files = model_files(first, second.fitted, outliner) | learned.files
    card = card_of(job, first, second.fitted, calibrated, files, seconds=seconds, notes=notes)
    return card, files
