"""From stored scores to evaluations: the folds' held-out scans are pooled into one curve."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ctsieve.core.dataset import Case
from ctsieve.core.marks import Marks
from ctsieve.evaluation.matching import Matches, match
from ctsieve.evaluation.roc import marks_auc
from ctsieve.evaluation.summary import Evaluation, summarise
from ctsieve.model.card import Card, read_card
from ctsieve.recipe import Recipe
from ctsieve.store.arrays import Arrays, load_arrays, marks_from_arrays
from ctsieve.store.keys import content_key
from ctsieve.study.arms import Arm
from ctsieve.study.jobs import CANDIDATES, REPORTED, SCORED, TIER_ONE, view_counts, views_part
from ctsieve.study.plan import Fit, Plan
from ctsieve.training.data.labels import reference_of


@dataclass(frozen=True, eq=False)
class FoldOutcome:
    """`evaluation` is None for a fold without a lesion or a fully annotated scan."""

    fit: Fit
    card: Card
    candidates: Matches
    evaluation: Evaluation | None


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
    plan: Plan
    varied: tuple[str, ...]
    outcomes: tuple[Outcome, ...]
    failures: Mapping[str, str]
    notes: tuple[str, ...]

    @property
    def tier_ones(self) -> dict[TierOne, list[Outcome]]:
        """Each distinct tier one, with the outcomes that share it."""
        shared: dict[TierOne, list[Outcome]] = {}
        for outcome in self.outcomes:
            shared.setdefault(outcome.tier_one, []).append(outcome)
        return shared


def outcomes_of(plan: Plan, arms: Sequence[Arm], *, resamples: int) -> tuple[Outcome, ...]:
    outcomes = []
    tier_ones: dict[str, TierOne] = {}
    for arm in arms:
        fits = [fit for fit in plan.fits if fit.arm is arm]
        scores = _Scores.load(plan, fits, resamples, probed=False)
        proposed = scores.marks(CANDIDATES)
        key = content_key(proposed.centres_mm, proposed.probabilities)
        if key not in tier_ones:
            name = f"tier one of {arm.name}" if tier_ones else "tier one"
            tier_ones[key] = TierOne(name, len(proposed) / len(scores.cases), None, np.nan)
            if np.isfinite(proposed.probabilities).all():
                own, auc = scores.evaluation(TIER_ONE), marks_auc(scores.candidates(CANDIDATES))
                tier_ones[key] = replace(tier_ones[key], evaluation=own, auc=auc)
        probes = _Scores.load(plan, fits, resamples, probed=True)
        outcomes.append(_outcome(fits, scores, probes.evaluation(), tier_ones[key]))
    return tuple(outcomes)


def _outcome(
    fits: Sequence[Fit],
    scores: _Scores,
    training: Evaluation | None,
    tier_one: TierOne,
) -> Outcome:
    arm, test = fits[0].arm, scores.evaluation()
    assert test is not None  # the reference was checked before any training
    by_views = {n: scores.evaluation(views_part(n)) for n in view_counts(arm.recipe.view_count)}
    by_group = {
        group: scores.of([case for case in scores.cases if case.group == group]).evaluation()
        for group in sorted({case.group for case in scores.cases} - {""})
    }
    folds = []
    for fit in fits:
        own = replace(scores.of(fit.site.fold.scored), resamples=0)
        folds.append(FoldOutcome(fit, read_card(fit.model), own.candidates(), own.evaluation()))
    return Outcome(
        arm,
        scores.marks(REPORTED),
        test,
        training,
        scores.candidates(),
        tier_one,
        {count: result for count, result in by_views.items() if result},
        {group: result for group, result in by_group.items() if result},
        tuple(folds),
    )


@dataclass(frozen=True, eq=False)
class _Scores:
    """One arm's stored scores on some cases. `study.jobs` names their parts."""

    cases: Sequence[Case]
    by_scan: Mapping[str, Arrays]
    recipe: Recipe
    resamples: int
    seed: int

    @staticmethod
    def load(plan: Plan, fits: Sequence[Fit], resamples: int, *, probed: bool) -> _Scores:
        pairs = [
            (case, plan.scores_path(fit, case))
            for fit in fits
            for case in (fit.site.fold.probed if probed else fit.site.fold.scored)
        ]
        pairs.sort(key=lambda pair: pair[0].id)
        by_scan = {case.id: load_arrays(path) for case, path in pairs}
        cases = [case for case, _ in pairs]
        return _Scores(cases, by_scan, fits[0].arm.recipe, resamples, plan.terms.seed)

    def of(self, cases: Sequence[Case]) -> _Scores:
        return replace(self, cases=cases, by_scan={c.id: self.by_scan[c.id] for c in cases})

    def marks(self, part: str) -> Marks:
        return Marks.concatenate(marks_from_arrays(a, id, part) for id, a in self.by_scan.items())

    def candidates(self, part: str = SCORED) -> Matches:
        return match(self.marks(part), reference_of(self.cases, self.recipe), max_marks=None)

    def evaluation(self, part: str = REPORTED) -> Evaluation | None:
        reference = reference_of(self.cases, self.recipe)
        if not (len(reference.lesions) and reference.fully_annotated.any()):
            return None
        matches = match(self.marks(part), reference)
        return summarise(matches, resamples=self.resamples, seed=self.seed)
