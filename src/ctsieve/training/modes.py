"""Whether a training fits, fine-tunes or adapts, and the model and recipe that it starts from."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from ctsieve.core.dataset import Dataset
from ctsieve.core.errors import InputError
from ctsieve.model.detector import Model, load_model
from ctsieve.recipe import Recipe, load_recipe
from ctsieve.recipe.continuation import adapting, fine_tuning
from ctsieve.recipe.tier_two import ScheduleFields
from ctsieve.training.budget import Budget
from ctsieve.training.job import Mode, TrainingJob

BUNDLED_NAME, LUNG_TASK = "bundled", "lung-nodule"
SCHEDULE_SETTINGS = {*ScheduleFields.model_fields, "cross_fit", "validation_share"} - {
    "vary_tissue"
}
LEAST_STEPS_PER_SECOND = 4  # of tier two; it only decides whether a brief tuning fits a time limit
ENOUGH_LESIONS = 100  # in fully annotated scans, for fine-tuning to be worth its risk


def load_parent(start_from: Model | str | Path | None) -> Model | None:
    if start_from is None or isinstance(start_from, Model):
        return start_from
    named = str(start_from) == BUNDLED_NAME and not Path(start_from).exists()
    return load_model(None if named else start_from, device="cpu")


def recipes_of(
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


def suits_bundled(
    dataset: Dataset, task: object, recipe: object, settings: Collection[str]
) -> bool:
    """Whether these are a detector's lung nodules, and nothing asks for other networks."""
    same_networks = recipe is None and set(settings) <= SCHEDULE_SETTINGS
    return dataset.has_candidates and str(task or LUNG_TASK) == LUNG_TASK and same_networks


def mode_of(job: TrainingJob, *, has_verdicts: bool, settings: Collection[str]) -> Mode:
    """A few lesions could only spoil the networks, unless the user asks for other settings."""
    if job.parent is None:
        return Mode.FIT
    annotated = any(case.fully_annotated for case in job.cases)
    for_tier_two = has_verdicts or job.has_candidates or not annotated
    same_recipe = job.base == job.parent.card.base and not settings
    if for_tier_two and same_recipe and _has_few_lesions(job):
        return Mode.ADAPT
    return Mode.FINE_TUNE if annotated else Mode.FINE_TUNE_EXPERTS


def in_mode(job: TrainingJob, mode: Mode, settings: Collection[str]) -> TrainingJob:
    """The job with that mode's recipe. `settings` names the fields that the user has set."""
    job = replace(job, mode=mode)
    if mode is Mode.ADAPT and job.parent:
        return replace(job, recipe=job.parent.card.recipe)
    if mode is not Mode.FINE_TUNE_EXPERTS:
        return job
    # The steps follow the number of verdicts. A time limit cuts them short, but is no target.
    verdicts = sum(len(case.rejected) + len(case.lesions) for case in job.cases)
    recipe, budget = adapting().applied(job.recipe, verdicts=verdicts, keep=settings), job.budget
    counted = "steps" not in settings and isinstance(recipe.steps, int)
    if counted and int(recipe.steps) < LEAST_STEPS_PER_SECOND * budget.seconds:
        budget = Budget(started=budget.started)
    return replace(job, recipe=recipe, budget=budget)


def _has_few_lesions(job: TrainingJob) -> bool:
    """Whether the job has nothing but a few lesions to fine-tune on."""
    lesions = 0
    for case in job.cases:
        classes = case.candidates.columns.get("class") if case.candidates else None
        listed = 0 if classes is None else int((classes == 1).sum())
        lesions += (len(case.lesions) or listed) * case.fully_annotated
    return lesions < ENOUGH_LESIONS and not (job.crops or job.patches)


def check_trainable(job: TrainingJob) -> None:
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
