"""Train a study's models on one set of scans."""

from __future__ import annotations

import logging
import shutil
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from ctsieve.model.card import CARD
from ctsieve.networks.devices import torch_device
from ctsieve.store.folders import training_folder
from ctsieve.store.records import TRAINING
from ctsieve.study.plan import PlannedModel, TrainingOptions
from ctsieve.study.scoring import reason_of
from ctsieve.training.budget import Budget
from ctsieve.training.data.preparation import ScanStore
from ctsieve.training.inputs import TrainingInputs
from ctsieve.training.job import TrainingJob
from ctsieve.training.stages import job_for, run_job
from ctsieve.training.workers import JobRunner

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Training:
    """The fits of one training set. They run in turn, so that one tier one serves all.

    `workers` are those of each fit's own work on scans.
    """

    fits: tuple[PlannedModel, ...]
    options: TrainingOptions
    store: ScanStore
    workers: int | None = None

    @property
    def name(self) -> str:
        return self.fits[0].training_set.name

    def job_of(self, fit: PlannedModel, runner: JobRunner) -> TrainingJob:
        """Arms may differ in their steps alone, so none goes on from another's checkpoints."""
        options = self.options
        job = job_for(
            TrainingInputs(fit.training_set.dataset, (), options.crops, options.masks, ()),
            fit.arm.recipe,
            work=fit.training_set.work,
            budget=Budget.of_minutes(options.minutes),
            seed=options.seed,
            device=torch_device(options.device),
            runner=runner,
        )
        return replace(job, store=self.store, extends=False)


def is_trained(fit: PlannedModel) -> bool:
    return (fit.model / CARD).is_file()


def run_training(training: Training) -> dict[str, str]:
    """Gives the reason for each arm that failed. The others go on."""
    work, failures = training.fits[0].training_set.work, {}
    _discard_longer_training(work, Budget.of_minutes(training.options.minutes))
    with closing(JobRunner(training.workers)) as runner:
        for fit in training.fits:
            log.info("%s: training %s", training.name, fit.arm.name)
            shutil.rmtree(fit.model, ignore_errors=True)  # what an interrupted run may have left
            try:
                with training_folder(work, keep=True):
                    run_job(training.job_of(fit, runner), fit.model, gallery=fit.gallery)
            except Exception as error:  # such as a network too large for the GPU's memory
                failures[fit.arm.name] = reason_of(error)
    return failures


def _discard_longer_training(work: Path, budget: Budget) -> None:
    """Checkpoints that have had more time than the report will state must not be used."""
    record = work / "limit.json"
    if (stored := TRAINING.read(record)) and stored["limit"] > budget.seconds:
        shutil.rmtree(work)
    TRAINING.write(record, {"limit": budget.seconds})
