"""`study`: train in every fold, score what was held out, and report."""

from __future__ import annotations

import logging
import shutil
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

from ctsieve.assessment.evaluate import check_resampling
from ctsieve.core.dataset import Case, Dataset
from ctsieve.core.devices import check_device
from ctsieve.core.errors import CtsieveError
from ctsieve.model.card import read_card
from ctsieve.networks.devices import torch_device
from ctsieve.recipe import Recipe
from ctsieve.study.arms import Arm, arms_of, tier_one_differences
from ctsieve.study.evaluator import check_scored
from ctsieve.study.fitting import Training, is_trained, run_training
from ctsieve.study.folder import check_free, claimed, withdraw_report
from ctsieve.study.folds import Design, design_of
from ctsieve.study.plan import (
    FITS,
    PlannedModel,
    StudyPlan,
    TrainingOptions,
    TrainingSet,
    parts_of,
    plan_of,
)
from ctsieve.study.report import write_report
from ctsieve.study.results import Study, outcomes_of
from ctsieve.study.scoring import Scoring, reason_of, run_scoring
from ctsieve.training.budget import Budget
from ctsieve.training.data.labels import with_diameters
from ctsieve.training.data.preparation import Preparation, ScanStore, prepare_all
from ctsieve.training.estimate import Estimate, announce, estimate_of
from ctsieve.training.inputs import read_inputs
from ctsieve.training.packaging import too_few_steps
from ctsieve.training.workers import JobRunner
from ctsieve.workers.executor import map_jobs

log = logging.getLogger(__name__)

LOGGED_SUB_VOLUMES = 100  # one in so many gets a line of progress


def run_study(
    dataset: Dataset | str | Path,
    *,
    output: str | Path,
    task: str | Path = "lung-nodule",
    recipes: Sequence[Recipe | str | Path] = ("default",),
    settings: Mapping[str, Any] | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    by_group: bool = False,
    folds: int | str = "auto",
    crops: str | Path | None = None,
    cubes: Dataset | str | Path | None = None,
    leave_out: Collection[str] = (),
    minutes: float | None = None,
    seed: int = 0,
    resamples: int = 1000,
    coordinates: str = "lps",
    trust_header: bool = False,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
) -> Study:
    """Cross-validate recipes by patient, and write report.html with its tables.

    `settings` change every recipe, and `vary` lists values to try for some fields. `minutes` is
    the time of each training. A second call with the same `output` does only what is missing,
    and with more `minutes` it trains the same networks on.
    `cubes` are annotated sub-volumes that join `dataset`, which may itself be such a data set.
    The patients in `leave_out` are neither trained on nor scored, nor are a few faulty scans.
    Without `workers`, one model is trained at a time, and each core reads or scores a scan.
    """
    folder = Path(output).resolve()
    Budget.of_minutes(minutes)  # refuses a time that no training could have
    check_resampling(resamples, seed)
    check_free(folder)
    _check_device(device, scheduler)
    arms = arms_of(task, recipes, settings=settings or {}, vary=vary or {}, by_group=by_group)
    inputs = read_inputs(
        _absolute(dataset),
        cubes=_absolute(cubes),
        crops=_absolute(crops or None),
        coordinates=coordinates,
        trust_header=trust_header,
    )
    inputs.check(arms[0].recipe)
    dataset, left_out = inputs.dataset, inputs.patients_named(leave_out)
    design = design_of(dataset, folds, seed, left_out)
    notes = check_scored(design.scored, arms[0].recipe)
    if not dataset.has_candidates and (fields := tier_one_differences(arms)):
        notes.append(
            f"The recipes differ in {', '.join(fields)}, so they cannot all share a tier one. "
            "To compare their second tiers alone, give all the same value with --set."
        )
    for line in (design.description, *notes):
        log.info("%s", line)
    donors, masks = (
        tuple(crop for crop in some if crop.patient_id not in left_out)
        for some in (inputs.crops, inputs.masks)
    )
    options = TrainingOptions(donors, minutes, seed, device, masks)
    parts_of(design, arms, has_crops=bool(donors))  # refuses a fold that cannot be trained on
    # Unless more are asked for, one process has the GPU.
    scorers = 1 if workers is None and device == "cuda" else workers

    with claimed(folder) as work, closing(JobRunner(workers, scheduler)) as runner:
        store = ScanStore(work)
        if not any(work.glob(f"{FITS}/*")):  # this plan knows no scan yet, and only counts models
            local = replace(options, device="auto") if scheduler else options
            _announce(plan_of(dataset, design, arms, local, work, defaultdict(str)), runner)
        keys = _checked_scans(design, arms, store, runner, dataset.has_candidates)
        if faulty := [case.id for case in design.used if case.id not in keys]:
            design = design.with_only(keys)
            check_scored(design.scored, arms[0].recipe)
            notes.append(
                f"{len(faulty)} unreadable or doubtful scan(s) were neither trained on nor "
                f"scored, so no figure counts their lesions: {', '.join(faulty)}."
            )
        plan = plan_of(dataset, design, arms, options, work, keys)
        withdraw_report(folder)
        is_shared = workers is not None or scheduler is not None
        failures = _train(plan, runner if is_shared else JobRunner(), workers)
        if not failures:  # as large as the data set, and only the trainings need them
            shutil.rmtree(store.voxels, ignore_errors=True)
        failures = _undertrained(plan) | failures
        alone = scorers == 1 and scheduler is None
        failures |= _score(plan, JobRunner() if alone else runner, dataset.has_candidates, failures)
        runner.close()  # the report needs the workers' memory
        whole = [arm for arm in arms if arm.name not in failures]
        if not whole:
            raise CtsieveError("\n".join(f"{arm}: {reason}" for arm, reason in failures.items()))
        log.info("Writing the report.")
        outcomes = outcomes_of(plan, whole, resamples=resamples)
        varied = tuple(vary or ())
        study = Study(folder, dataset.name, plan, varied, outcomes, failures, tuple(notes))
        write_report(study)
    return study


def _absolute(given: Any) -> Any:
    """Workers may run in another folder."""
    return Path(given).resolve() if isinstance(given, str | Path) else given


def _check_device(device: str, scheduler: str | None) -> None:
    """Now, and where the work will be done. Training and scoring need the same of a GPU."""
    check_device(device)
    for _, outcome in map_jobs(torch_device, [device] * (device == "cuda"), scheduler=scheduler):
        if isinstance(outcome, Exception):
            raise outcome


def _announce(plan: StudyPlan, runner: JobRunner) -> None:
    """An arm's first model stands for all of them."""
    estimates: list[Estimate] = []
    for arm in plan.arms:
        fits = tuple(fit for fit in plan.fits if fit.arm is arm)
        training = Training(fits, plan.options, plan.store)
        fold = fits[0].training_set.fold
        one = estimate_of(training.job_of(fits[0], runner), len(fold.scored) + len(fold.rescored))
        estimates += [one] * len(fits)
    announce(reduce(Estimate.with_another, estimates), plan.store.home)


def _checked_scans(
    design: Design, arms: Sequence[Arm], store: ScanStore, runner: JobRunner, has_candidates: bool
) -> dict[str, str]:
    """The keys of the sound scans. One that has to be read for its check is stored as well."""
    recipe = arms[0].recipe
    jobs = [
        Preparation(with_diameters(case, recipe), store, recipe, not has_candidates, True)
        for case in design.used
    ]
    return {scan_id: prepared.key for scan_id, prepared in prepare_all(jobs, runner).items()}


def _train(plan: StudyPlan, runner: JobRunner, workers: int | None) -> dict[str, str]:
    """Gives a reason for each arm that lacks a model."""
    missing: dict[TrainingSet, list[PlannedModel]] = {}
    for fit in plan.fits:
        if not is_trained(fit):
            missing.setdefault(fit.training_set, []).append(fit)
    count, minutes = sum(map(len, missing.values())), plan.options.minutes
    limit = f", for up to {minutes:g} minutes each" if minutes and count else ""
    log.info("Models to train: %d of %d%s.", count, len(plan.fits), limit)

    failures: dict[str, str] = {}
    own = None if workers is None else 1
    trainings = [Training(tuple(fits), plan.options, plan.store, own) for fits in missing.values()]
    for job, result in zip(trainings, runner.outcomes(run_training, trainings), strict=True):
        for fit in job.fits:
            if not is_trained(fit):
                reason = (
                    reason_of(result) if isinstance(result, Exception) else result[fit.arm.name]
                )
                failures.setdefault(fit.arm.name, f"{job.name}: {reason}")
                log.warning("%s: %s failed: %s", job.name, fit.arm.name, reason)
    return failures


def _undertrained(plan: StudyPlan) -> dict[str, str]:
    """Arms whose time left a network almost untrained. Their figures would be those of chance."""
    fits = filter(is_trained, plan.fits) if plan.options.minutes else ()
    reasons = ((fit, too_few_steps(read_card(fit.model).training)) for fit in fits)
    return {fit.arm.name: f"{fit.training_set.name}: {reason}" for fit, reason in reasons if reason}


def _score(
    plan: StudyPlan, runner: JobRunner, brings_candidates: bool, skipped: Mapping[str, str]
) -> dict[str, str]:
    """Gives a reason for each arm that lacks a scan's scores."""
    missing: dict[tuple[TrainingSet, Case], list[PlannedModel]] = {}
    for fit in plan.fits:
        for case in (*fit.training_set.fold.scored, *fit.training_set.fold.rescored):
            if fit.arm.name not in skipped and not plan.scores_path(fit, case).is_file():
                missing.setdefault((fit.training_set, case), []).append(fit)
    rescored = {each: {case.id for case in each.fold.rescored} for each, _ in missing}
    scorings = {
        Scoring(
            case,
            brings_candidates,
            tuple((fit.model, plan.scores_path(fit, case)) for fit in fits),
            plan.options.device,
            is_held_out=case.id not in rescored[training_set],
        ): fits
        for (training_set, case), fits in missing.items()
    }
    failures: dict[str, str] = {}
    done = zip(scorings, runner.outcomes(run_scoring, list(scorings)), strict=True)
    for number, (job, result) in enumerate(done, 1):
        if not job.case.sub_volume or number % LOGGED_SUB_VOLUMES == 0:
            log.info("Scored %d of %d: %s", number, len(scorings), job.case.id)
        for fit in scorings[job]:
            reason = reason_of(result) if isinstance(result, Exception) else result.get(fit.model)
            if reason is not None:
                failures.setdefault(fit.arm.name, f"scan {job.case.id}: {reason}")
    return failures
