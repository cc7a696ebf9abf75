"""`train`: from a data set to a model."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ctsieve.core.dataset import Dataset
from ctsieve.core.errors import InputError
from ctsieve.datasets.crops import Crop
from ctsieve.datasets.patches import Patch
from ctsieve.model.card import Card
from ctsieve.model.detector import Model, load_model
from ctsieve.recipe import Recipe
from ctsieve.store.atomic import atomic_write
from ctsieve.store.folders import training_folder
from ctsieve.training.adapting import unchanged_second_tier
from ctsieve.training.budget import Budget
from ctsieve.training.calibration import calibrate
from ctsieve.training.data.labels import with_diameters, with_spiculation
from ctsieve.training.held_out import with_outliner, with_rejection_filters
from ctsieve.training.inputs import read_inputs
from ctsieve.training.job import TrainingJob, without_patients
from ctsieve.training.loop import torch_device
from ctsieve.training.modes import (
    check_trainable,
    in_mode,
    load_parent,
    mode_of,
    recipes_of,
    suits_bundled,
)
from ctsieve.training.outlines import outliner_of
from ctsieve.training.packaging import card_of, check_name, check_output, model_files, write_model
from ctsieve.training.rejection.stage import learned_from_marks
from ctsieve.training.tier_one import first_tier_of
from ctsieve.training.tier_two import fit_second_tier
from ctsieve.workers.threads import thread_count

log = logging.getLogger(__name__)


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
    name: str = "",
    model_version: str = "",
) -> Model:
    """Fit both tiers, or tier two alone where the data set brings candidates.

    `cubes` is a data set of annotated sub-volumes, to learn from beside `dataset`. The patients
    of `test` scans, cubes, crops and patches, and those in `leave_out`, are not used in any form.
    `masks` are the sub-volumes' own, for a `Dataset` in memory, which holds none.
    With `overrule`, rejected findings outweigh the parent's training lesions that look like them.
    Candidates for lung nodules start from the bundled model, unless a `recipe` is named.
    `task` defaults to lung nodules, or to that of `start_from`. Checkpoints go to `work`, by
    default a folder beside `output` that is removed at the end; a second call resumes there,
    and with more `minutes` it trains on. Every run shows the model's `name` and `model_version`.
    A model holds no picture of a patient; the file `gallery` gets some of each category's, if any.
    """
    budget, folder, settings = Budget.of_minutes(minutes), Path(output), settings or {}
    if seed < 0:
        raise InputError(f"the seed is {seed}. Give 0 or more.")
    check_name("name", name)
    check_name("version", model_version)
    check_output(folder)
    where, parent = torch_device(device), load_parent(start_from)
    recipes_of(task, recipe, parent)[0].changed(**settings)  # refuse a wrong one at once

    inputs = read_inputs(
        dataset,
        cubes=cubes,
        crops=crops,
        masks=masks,
        patches=patches,
        verdicts=verdicts,
        coordinates=coordinates,
        trust_header=trust_header,
    )
    if parent is None and suits_bundled(inputs.dataset, task, recipe, settings):
        log.info("starting from the bundled lung model; name a --recipe to start from nothing")
        parent = load_model(device="cpu")
    resolved, base = recipes_of(task, recipe, parent)
    resolved = resolved.changed(**settings)
    inputs.check(resolved)
    cases = with_spiculation(inputs.dataset.cases, inputs.masks)
    job = TrainingJob(
        name=inputs.dataset.name,
        cases=tuple(with_diameters(case, resolved) for case in cases),
        crops=(*inputs.crops, *inputs.masks),
        patches=inputs.patches,
        recipe=resolved,
        work=Path(work) if work else folder.resolve().with_name(f"{folder.resolve().name}.work"),
        budget=budget,
        seed=seed,
        device=where,
        parent=parent,
        base=base,
        model_name=name,
        model_version=model_version,
    )
    job = without_patients(job, inputs.dataset.test_patients | inputs.patients_named(leave_out))
    job = replace(job, outlined=tuple(crop for crop in job.crops if crop not in inputs.crops))
    if not job.blends:
        job = replace(job, crops=tuple(crop for crop in job.crops if crop in inputs.crops))
    check_trainable(job)
    mode = mode_of(job, has_verdicts=verdicts is not None, settings=settings)
    log.info("%s", mode)
    job = in_mode(job, mode, settings)

    torch.set_num_threads(thread_count())
    with training_folder(job.work, keep=work is not None):
        write_model(*_run_stages(job, overrule=overrule, notes=notes, gallery=gallery), folder)
    return load_model(folder)


def _run_stages(
    job: TrainingJob, *, overrule: bool, notes: Sequence[str], gallery: str | Path | None
) -> tuple[Card, dict[str, Path]]:
    """The model's card, and where its files lie in the working folder."""
    job, first, timetable = first_tier_of(job)
    outliner = outliner_of(job, first.scans, timetable)
    if job.trains_networks:
        second = fit_second_tier(job, first, first.folder / "experts", timetable)
    else:
        second = unchanged_second_tier(job, first, timetable)
    learned = learned_from_marks(job, first, overrule=overrule)
    held_out = with_rejection_filters(with_outliner(second.held_out, outliner), learned.held_out)
    calibrated = calibrate(job, held_out, timetable, learned=first.graph is not None)
    calibrated = replace(calibrated, figures=calibrated.figures | learned.figures)
    if gallery and second.fitted.categories:
        with atomic_write(Path(gallery)) as temporary:
            shutil.copyfile(second.fitted.categories, temporary)
    seconds, notes = timetable.budget.spent_seconds, [*notes, *learned.notes]
    files = model_files(first, second.fitted, outliner) | learned.files
    card = card_of(job, first, second.fitted, calibrated, files, seconds=seconds, notes=notes)
    return card, files
