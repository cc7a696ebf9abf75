"""`train`: from a data set to a model."""

from __future__ import annotations

import logging
import math
import shutil
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from ctsieve.core.dataset import Dataset
from ctsieve.core.errors import InputError
from ctsieve.datasets.checks import check_dataset
from ctsieve.datasets.crops import Crop, read_crops
from ctsieve.datasets.layouts import read_dataset
from ctsieve.datasets.patches import Patch, read_patches
from ctsieve.datasets.verdicts import with_verdicts
from ctsieve.model.model import Model, load_model
from ctsieve.recipe import Recipe, load_recipe
from ctsieve.store.atomic import atomic_write
from ctsieve.training.data.labels import with_diameters
from ctsieve.training.device import torch_device
from ctsieve.training.experts.stage import fit_second_tier
from ctsieve.training.job import Job, without_patients
from ctsieve.training.packaging import check_output, write_model
from ctsieve.training.stages import first_tier_of
from ctsieve.workers.threads import thread_count

log = logging.getLogger(__name__)

BUNDLED_NAME = "bundled"
WORK_MARKER = "ctsieve-training"
FINE_TUNING_RATE, FINE_TUNING_STEPS = 0.1, 0.25  # of a new model's
CROSS_FIT_MINUTES = 20.0  # with less, a fold's model is too weak to say anything about the last
VERDICT_RATE = 0.1  # of that for fine-tuning on whole scans
STEPS_PER_VERDICT = 4
LEAST_VERDICT_STEPS = 40
STEPS_AFTER_VERDICTS = 3000  # as for fine-tuning a model of the default recipe


def train(
    dataset: Dataset | str | Path,
    *,
    output: str | Path,
    task: str | Path | None = None,
    recipe: Recipe | str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    crops: Sequence[Crop] | str | Path | None = None,
    patches: Sequence[Patch] | str | Path | None = None,
    leave_out: Collection[str] = (),
    verdicts: str | Path | None = None,
    start_from: Model | str | Path | None = None,
    minutes: float | None = None,
    seed: int = 0,
    device: str = "auto",
    work: str | Path | None = None,
    coordinates: str = "lps",
    notes: Sequence[str] = (),
    gallery: str | Path | None = None,
) -> Model:
    """Fit both tiers, or tier two alone where the data set brings candidates. See docs/train.md.

    The patients of `test` scans, crops and patches, and those in `leave_out`, are not used in any
    form. `task` defaults to lung nodules, or to that of `start_from`. Checkpoints go to `work`,
    by default a folder beside `output` that is removed at the end; a second call resumes there.
    A model holds no picture of a patient; the file `gallery` gets some of each category's, if any.
    """
    started, folder = time.monotonic(), Path(output)
    if minutes is not None and not (math.isfinite(minutes) and minutes > 0):
        raise InputError(f"minutes is {minutes:g}. Give a time above 0.")
    if seed < 0:
        raise InputError(f"the seed is {seed}. Give 0 or more.")
    check_output(folder)
    where, parent = torch_device(device), _parent(start_from)
    resolved = _recipe(task, recipe, parent).changed(**(settings or {}))
    if resolved.cross_fit and minutes is not None and minutes < CROSS_FIT_MINUTES:
        log.info("too little time to fit three times: some patients are held out of one fit")
        resolved = resolved.changed(cross_fit=False)
    if verdicts is not None:
        if isinstance(dataset, Dataset):
            raise InputError("verdicts need the path of the scans, not a Dataset in memory.")
        dataset = with_verdicts(Path(dataset), Path(verdicts))
    elif not isinstance(dataset, Dataset):
        dataset = read_dataset(dataset, coordinates=coordinates)
    check_dataset(dataset, resolved)
    home = Path(work) if work else folder.resolve().with_name(f"{folder.resolve().name}.work")
    job = without_patients(
        Job(
            dataset.name,
            tuple(with_diameters(case, resolved) for case in dataset.cases),
            tuple(read_crops(crops) if isinstance(crops, str | Path) else crops or ()),
            tuple(read_patches(patches) if isinstance(patches, str | Path) else patches or ()),
            resolved,
            home,
            None if minutes is None else 60 * minutes,
            seed,
            where,
            parent,
        ),
        dataset.test_patients | set(leave_out),
    )
    job = _checked(job, settings or {})
    torch.set_num_threads(thread_count())
    with _working_folder(home, keep=work is not None):
        job, first, clock = first_tier_of(job, started)
        second = fit_second_tier(job, first, first.folder / "experts", clock)
        if gallery and second.fitted.categories:
            with atomic_write(Path(gallery)) as temporary:
                shutil.copyfile(second.fitted.categories, temporary)
        write_model(job, first, second, folder, clock.spent_seconds, list(notes))
    return load_model(folder)


def _parent(start_from: Model | str | Path | None) -> Model | None:
    if start_from is None or isinstance(start_from, Model):
        return start_from
    named = str(start_from) == BUNDLED_NAME and not Path(start_from).exists()
    return load_model(None if named else start_from, device="cpu")


def _recipe(
    task: str | Path | None, recipe: Recipe | str | Path | None, parent: Model | None
) -> Recipe:
    if isinstance(recipe, Recipe):
        return recipe
    if parent is None:
        return load_recipe(task or "lung-nodule", recipe or "default")
    own = parent.card.recipe
    if recipe is not None or (task is not None and load_recipe(task).task != own.task):
        own = load_recipe(task or own.task, recipe or "default")
        own = own.changed(proposer_spacings_mm=parent.card.recipe.proposer_spacings_mm)
    if parent.card.trained_on.started_from and own is parent.card.recipe:
        # It is already gentle, but a count of steps that suited some verdicts suits nothing else.
        from_verdicts = not parent.card.trained_on.fully_annotated_scans
        return own.changed(steps=STEPS_AFTER_VERDICTS) if from_verdicts else own
    steps = max(1, int(own.steps * FINE_TUNING_STEPS)) if isinstance(own.steps, int) else own.steps
    return own.changed(
        learning_rate=own.learning_rate * FINE_TUNING_RATE,
        proposer_rate=own.proposer_rate * FINE_TUNING_RATE,
        steps=steps,
        proposer_steps=max(1, int(own.proposer_steps * FINE_TUNING_STEPS)),
        freeze_norm=True,
    )


def _checked(job: Job, settings: Mapping[str, Any]) -> Job:
    """Refuse a job that cannot succeed, and fit one from verdicts alone to their number."""
    annotated = any(case.fully_annotated for case in job.cases)
    if not job.cases:
        raise InputError(
            f"{job.name}: every patient is on the test side. Nothing is left to train on."
        )
    if job.crops and not job.blends:
        raise InputError(
            f"{job.name}: crops are blended into fully annotated scans, whose candidates tier one "
            "then finds. Leave out --crops, or use such scans without a candidates.csv."
        )
    if job.patches and not (job.recipe.network == "planes" and job.recipe.patch_share):
        raise InputError(
            f"the recipe {job.recipe.name} cannot learn from --patches. Leave them out."
        )
    if not (job.crops or job.has_candidates or any(len(case.lesions) for case in job.cases)):
        raise InputError(
            f"{job.name}: no lesion to learn from. Annotate or accept one, or give --crops."
        )
    if annotated:
        return job
    rejected = sum(len(case.rejected) for case in job.cases)
    if not rejected:
        raise InputError(
            f"{job.name}: nothing is known to be healthy. Add fully annotated scans, or reject "
            "some findings in the review page."
        )
    if job.parent is None:
        raise InputError(
            f"{job.name}: without fully annotated scans, a model can only be adapted. "
            f"Add --from {BUNDLED_NAME}, or --from the model that made the findings."
        )
    # At a higher rate, a few rejected look-alikes pull every lesion's score down with them.
    if "learning_rate" not in settings and job.parent.card.trained_on.fully_annotated_scans:
        rate = job.recipe.learning_rate * VERDICT_RATE
        job = replace(job, recipe=job.recipe.changed(learning_rate=rate))
    if "steps" in settings or not isinstance(job.recipe.steps, int):
        return job
    # Longer training on a few verdicts makes a model forget what it knew, so time is no target.
    count = rejected + sum(len(case.lesions) for case in job.cases)
    steps = max(LEAST_VERDICT_STEPS, STEPS_PER_VERDICT * count)
    quick = job.seconds is None or steps < job.seconds * 4
    return replace(
        job, recipe=job.recipe.changed(steps=steps), seconds=None if quick else job.seconds
    )


@contextmanager
def _working_folder(folder: Path, *, keep: bool) -> Iterator[None]:
    """A folder of ours alone. Unless it is to be kept, it goes once training has succeeded."""
    marker = folder / WORK_MARKER
    if not keep and folder.exists() and any(folder.iterdir()) and not marker.exists():
        raise InputError(f"{folder} holds other files. Move it, or name another with --work.")
    folder.mkdir(parents=True, exist_ok=True)
    marker.touch()
    try:
        with FileLock(marker.with_suffix(".lock"), timeout=0):
            yield
    except Timeout as error:
        raise InputError(f"{folder}: another training is at work there. Wait for it.") from error
    if not keep:
        shutil.rmtree(folder)
