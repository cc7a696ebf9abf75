"""`study`: train in every fold, score what was held out, and report."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ctsieve.assessment.evaluate import check_resampling
from ctsieve.core.dataset import Case, Dataset
from ctsieve.core.errors import CtsieveError
from ctsieve.model.card import read_card
from ctsieve.recipe import Recipe
from ctsieve.study.arms import arms_of, tier_one_differences
from ctsieve.study.evaluator import check_scored
from ctsieve.study.folder import check_free, claimed, withdraw_report
from ctsieve.study.folds import design_of
from ctsieve.study.jobs import Scoring, Training, is_trained, reason_of, run_scoring, run_training
from ctsieve.study.plan import PlannedModel, StudyPlan, TrainingOptions, TrainingSet, plan_of
from ctsieve.study.report import write_report
from ctsieve.study.results import Study, outcomes_of
from ctsieve.training.budget import Budget
from ctsieve.training.inputs import read_inputs
from ctsieve.training.packaging import too_few_steps
from ctsieve.workers.executor import map_jobs

log = logging.getLogger(__name__)

Mapper = Callable[..., Iterator[tuple[Any, Any]]]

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
    workers: int = 1,
    scheduler: str | None = None,
) -> Study:
    """Cross-validate recipes by patient, and write report.html with its tables.

    `settings` change every recipe, and `vary` lists values to try for some fields. `minutes` is
    the time of each training. A second call with the same `output` does only what is missing,
    and with more `minutes` it trains the same networks on.
    `cubes` are annotated sub-volumes that join `dataset`, which may itself be such a data set.
    The patients in `leave_out` are neither trained on nor scored.
    """
    folder = Path(output).resolve()
    Budget.of_minutes(minutes)  # refuses a time that no training could have
    check_resampling(resamples, seed)
    check_free(folder)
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
    mapper = partial(map_jobs, workers=workers, scheduler=scheduler)

    with claimed(folder) as work:
        plan = plan_of(dataset, design, arms, options, work)
        withdraw_report(folder)
        failures = _train(plan, mapper)
        failures = _undertrained(plan) | failures
        failures |= _score(plan, mapper, dataset.has_candidates, skipped=failures)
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


def _train(plan: StudyPlan, mapper: Mapper) -> dict[str, str]:
    """Gives a reason for each arm that lacks a model."""
    missing: dict[TrainingSet, list[PlannedModel]] = {}
    for fit in plan.fits:
        if not is_trained(fit):
            missing.setdefault(fit.training_set, []).append(fit)
    count, minutes = sum(map(len, missing.values())), plan.options.minutes
    limit = f", for up to {minutes:g} minutes each" if minutes and count else ""
    log.info("Models to train: %d of %d%s.", count, len(plan.fits), limit)

    failures: dict[str, str] = {}
    trainings = [Training(tuple(fits), plan.options) for fits in missing.values()]
    for job, result in mapper(run_training, trainings, name=_name_of) if trainings else ():
        for fit in job.fits:
            if not is_trained(fit):
                reason = (
                    reason_of(result) if isinstance(result, Exception) else result[fit.arm.name]
                )
                failures.setdefault(fit.arm.name, f"{fit.training_set.name}: {reason}")
                log.warning("%s: %s failed: %s", fit.training_set.name, fit.arm.name, reason)
    return failures


def _name_of(job: Training | Scoring) -> str:
    """For the warning about a worker that was lost."""
    return job.case.id if isinstance(job, Scoring) else job.fits[0].training_set.name


def _undertrained(plan: StudyPlan) -> dict[str, str]:
    """Arms whose time left a network almost untrained. Their figures would be those of chance."""
    fits = filter(is_trained, plan.fits) if plan.options.minutes else ()
    reasons = ((fit, too_few_steps(read_card(fit.model).training)) for fit in fits)
    return {fit.arm.name: f"{fit.training_set.name}: {reason}" for fit, reason in reasons if reason}


def _score(
    plan: StudyPlan, mapper: Mapper, brings_candidates: bool, *, skipped: Mapping[str, str]
) -> dict[str, str]:
    """Gives a reason for each arm that lacks a scan's scores."""
    missing: dict[tuple[TrainingSet, Case], list[PlannedModel]] = {}
    for fit in plan.fits:
        for case in (*fit.training_set.fold.scored, *fit.training_set.fold.rescored):
            if fit.arm.name not in skipped and not plan.scores_path(fit, case).is_file():
                missing.setdefault((fit.training_set, case), []).append(fit)
    scorings = {
        Scoring(
            case,
            brings_candidates,
            tuple((fit.model, plan.scores_path(fit, case)) for fit in fits),
            plan.options.device,
        ): fits
        for (_, case), fits in missing.items()
    }
    failures: dict[str, str] = {}
    done = mapper(run_scoring, scorings, name=_name_of) if scorings else ()
    for number, (job, result) in enumerate(done, 1):
        if not job.case.sub_volume or number % LOGGED_SUB_VOLUMES == 0:
            log.info("Scored %d of %d: %s", number, len(scorings), job.case.id)
        for fit in scorings[job]:
            reason = reason_of(result) if isinstance(result, Exception) else result.get(fit.model)
            if reason is not None:
                failures.setdefault(fit.arm.name, f"scan {job.case.id}: {reason}")
    return failures
