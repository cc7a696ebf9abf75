"""From stored scores to evaluations: the folds' held-out scans are pooled into one curve."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ctsieve.core.marks import Marks
from ctsieve.core.scan import Floats
from ctsieve.evaluation.matching import Matches, match
from ctsieve.evaluation.roc import marks_auc
from ctsieve.evaluation.summary import Evaluation
from ctsieve.model.card import Card, read_card
from ctsieve.store.keys import content_key
from ctsieve.study.arms import Arm
from ctsieve.study.evaluator import StudyEvaluator, Unit, reference_in, unit_of
from ctsieve.study.plan import PlannedModel, StudyPlan
from ctsieve.study.scores import (
    CANDIDATES,
    REPORTED,
    SCORED,
    TIER_ONE,
    ArmScores,
    view_counts,
    views_part,
)


@dataclass(frozen=True, eq=False)
class FoldOutcome:
    """`evaluation` is None for a fold without a lesion or a fully annotated scan.

    `by_expert` has a row for each of the `scored` candidates, with each expert's uncalibrated mean
    over all views.
    """

    fit: PlannedModel
    card: Card
    candidates: Matches
    evaluation: Evaluation | None
    scored: Marks
    by_expert: Floats

    def judged_by(self, probabilities: Floats) -> Matches:
        """`candidates`, with other scores for them."""
        marks = replace(self.scored, probabilities=probabilities)
        return match(marks, self.candidates.reference, max_marks=None)


@dataclass(frozen=True, eq=False)
class TierOne:
    """The candidates of one or more arms, judged by their own scores, if they came with any."""

    name: str
    candidates_per_scan: float
    evaluation: Evaluation | None
    auc: float


@dataclass(frozen=True, eq=False)
class Outcome:
    """One arm on the held-out scans of all folds.

    `marks` are what `test` judges. `candidates` matches every candidate, with no merging and no
    cap: it gives the ceiling and the ROC AUC.
    """

    arm: Arm
    marks: Marks
    test: Evaluation
    training: Evaluation | None
    candidates: Matches
    tier_one: TierOne
    by_views: Mapping[int, Evaluation]
    by_group: Mapping[str, Evaluation]
    folds: tuple[FoldOutcome, ...]


@dataclass(frozen=True, eq=False)
class Study:
    """What `run_study` found. An arm that failed anywhere is in `failures`, and has no outcome."""

    folder: Path
    data_name: str
    plan: StudyPlan
    varied: tuple[str, ...]
    outcomes: tuple[Outcome, ...]
    failures: Mapping[str, str]
    notes: tuple[str, ...]

    @property
    def unit(self) -> Unit:
        """What every rate of false positives is counted in."""
        return unit_of(self.plan.design.scored)

    @property
    def tier_ones(self) -> dict[TierOne, list[Outcome]]:
        """Each distinct tier one, with the outcomes that share it."""
        shared: dict[TierOne, list[Outcome]] = {}
        for outcome in self.outcomes:
            shared.setdefault(outcome.tier_one, []).append(outcome)
        return shared


def outcomes_of(plan: StudyPlan, arms: Sequence[Arm], *, resamples: int) -> tuple[Outcome, ...]:
    unit, judges = unit_of(plan.design.scored), {}

    def evaluator_of(scores: ArmScores) -> StudyEvaluator:
        """All arms have the same rules and cases, so a reference is made only once."""
        ids = tuple(case.id for case in scores.cases)
        if ids not in judges:
            reference = reference_in(unit, scores.cases, arms[0].recipe)
            judges[ids] = StudyEvaluator(reference, resamples, plan.options.seed)
        return judges[ids]

    outcomes = []
    tier_ones: dict[str, TierOne] = {}
    for arm in arms:
        fits = [fit for fit in plan.fits if fit.arm is arm]
        scores, in_sample = (_stored(plan, fits, rescored=rescored) for rescored in (False, True))
        proposed, judge = scores.marks(CANDIDATES), evaluator_of(scores)
        key = content_key(proposed.centres_mm, proposed.probabilities)
        if key not in tier_ones:
            name = f"tier one of {arm.name}" if tier_ones else "tier one"
            # Whole scans and sub-volumes have no mean in common.
            counted = [case for case in scores.cases if case.sub_volume == (unit != "scan")]
            per_scan = len(scores.of(counted).marks(CANDIDATES)) / len(counted)
            tier_ones[key] = TierOne(name, per_scan, None, np.nan)
            if np.isfinite(proposed.probabilities).all():
                own = judge.evaluation(scores.marks(TIER_ONE))
                auc = marks_auc(judge.candidates(proposed))
                tier_ones[key] = replace(tier_ones[key], evaluation=own, auc=auc)
        training = evaluator_of(in_sample).evaluation(in_sample.marks(REPORTED))
        outcomes.append(_outcome(fits, scores, evaluator_of, training, tier_ones[key]))
    return tuple(outcomes)


def _stored(plan: StudyPlan, fits: Sequence[PlannedModel], *, rescored: bool) -> ArmScores:
    return ArmScores.load(
        {
            case: plan.scores_path(fit, case)
            for fit in fits
            for case in (
                fit.training_set.fold.rescored if rescored else fit.training_set.fold.scored
            )
        }
    )


def _outcome(
    fits: Sequence[PlannedModel],
    scores: ArmScores,
    evaluator_of: Callable[[ArmScores], StudyEvaluator],
    training: Evaluation | None,
    tier_one: TierOne,
) -> Outcome:
    arm, judge, marks = fits[0].arm, evaluator_of(scores), scores.marks(REPORTED)
    test = judge.evaluation(marks)
    assert test is not None  # the reference was checked before any training
    by_views = {}
    for count in view_counts(arm.recipe.view_count):
        own = scores.marks(views_part(count))
        is_same = np.array_equal(own.probabilities, marks.probabilities)
        by_views[count] = test if is_same else judge.evaluation(own)
    by_group = {}
    for group in sorted({case.group for case in scores.cases} - {""}):
        part = scores.of([case for case in scores.cases if case.group == group])
        by_group[group] = evaluator_of(part).evaluation(part.marks(REPORTED))
    folds = []
    for fit in fits:
        part = scores.of(fit.training_set.fold.scored)
        quick, scored = replace(evaluator_of(part), resamples=0), part.marks(SCORED)
        figures = quick.candidates(scored), quick.evaluation(part.marks(REPORTED))
        folds.append(FoldOutcome(fit, read_card(fit.model), *figures, scored, part.by_expert()))
    return Outcome(
        arm,
        marks,
        test,
        training,
        judge.candidates(scores.marks(SCORED)),
        tier_one,
        {count: result for count, result in by_views.items() if result},
        {group: result for group, result in by_group.items() if result},
        tuple(folds),
    )
