"""`train`: from a data set to a model."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ctsieve.core.dataset import Dataset
from ctsieve.core.errors import InputError
from ctsieve.datasets.crops import Crop
from ctsieve.datasets.patches import Patch
from ctsieve.model.detector import Model, load_model
from ctsieve.networks.devices import torch_device
from ctsieve.recipe import Recipe
from ctsieve.store.folders import training_folder
from ctsieve.training.budget import Budget
from ctsieve.training.estimate import announce, estimate_of
from ctsieve.training.inputs import read_inputs
from ctsieve.training.modes import (
    in_mode,
    load_parent,
    mode_of,
    recipes_of,
    suits_bundled,
)
from ctsieve.training.packaging import check_name, check_output
from ctsieve.training.stages import job_for, run_job
from ctsieve.training.workers import JobRunner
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
    workers: int | None = None,
    scheduler: str | None = None,
) -> Model:
    """Fit both tiers, or tier two alone where the data set brings candidates.

    `cubes` is a data set of annotated sub-volumes, to learn from beside `dataset`. The patients
    of `test` scans, cubes, crops and patches, and those in `leave_out`, are not used in any form.
    `masks` are the sub-volumes' own, for a `Dataset` in memory, which holds none.
    With `overrule`, rejected findings outweigh the parent's training lesions that look like them.
    Candidates for lung nodules start from the bundled model, unless a `recipe` is named.
    `task` defaults to lung nodules, or to that of `start_from`. Checkpoints go to `work`, by
    default a folder beside `output` that is removed at the end; a second call resumes there,
    and with more `minutes` or steps it trains on. Scans are prepared and searched by `workers`, by
    default one for each core, or by the Dask cluster of a `scheduler`.
    Every run shows the model's `name` and `model_version`.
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
    work_folder = Path(work) if work else Path(f"{folder.resolve()}.work")
    with closing(JobRunner(workers, scheduler)) as runner:
        job = job_for(
            inputs,
            resolved,
            work=work_folder.absolute(),
            budget=budget,
            seed=seed,
            device=where,
            runner=runner,
            leave_out=leave_out,
            parent=parent,
            base=base,
        )
        mode = mode_of(job, has_verdicts=verdicts is not None, settings=settings)
        log.info("%s", mode)
        job = replace(in_mode(job, mode, settings), model_name=name, model_version=model_version)
        keep = work is not None
        with training_folder(job.work, keep=keep), closing(runner):
            torch.set_num_threads(thread_count())
            announce(estimate_of(job), job.work)
            run_job(job, folder, overrule=overrule, notes=notes, gallery=gallery, fold_models=keep)
    return load_model(folder)
