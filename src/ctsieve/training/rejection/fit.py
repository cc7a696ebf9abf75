"""Learn what rejected marks look like, against the model's exemplars of lesions."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve

from ctsieve.core.scan import Floats
from ctsieve.model.appearance import SIZE
from ctsieve.model.rejection_filter import RejectionFilter, kernel
from ctsieve.training.logistic import fit_logistic
from ctsieve.training.rejection.exemplars import ACCEPTED, LESION, REJECTED, Exemplars

FOLDS = 4
MOST_ROUNDS = 30
MOST_VERDICTS = 400  # of each kind in the regression, whose cost is cubic
LEAST_SPREAD, USUAL_SPREAD, PRIOR_ROWS = 0.02, 0.12, 30  # of a statistic among lesions
REACH = 1.3  # of the kernel, in the lesions' standard deviations per statistic
NOISE = {LESION: 0.1, ACCEPTED: 0.01, REJECTED: 0.1}  # the smaller, the more exactly it is fitted
TOUCHED_SHARE = 0.004  # of other patients' lesions may lie beyond the floor
TOUCHED_ELSEWHERE = 0.02  # and as other scanners would show them
LEAST_FLOOR, BLIND_FLOOR, ENOUGH_LESIONS = 0.25, 0.5, 100
SMOOTH_NOISE, OVERRULED_FROM = 1.0, 0.6
ROUNDING = 0.01
CURVE_PRIOR = (20.0, -5.0)  # slope and intercept, where the verdicts are too few to tell
REMOVED_BELOW = 0.1  # a mark that keeps less of its probability counts as removed


@dataclass(frozen=True, eq=False)
class FittedFilter:
    """A filter, the same without each fold of the patients, and what those did to their folds."""

    rejection_filter: RejectionFilter
    without_fold: list[RejectionFilter]
    figures: dict[str, float]

    def without_patient(self, patient: int) -> RejectionFilter:
        """The filter that has not seen this patient."""
        return self.without_fold[patient % FOLDS]


def fit_rejection_filter(exemplars: Exemplars) -> FittedFilter | None:
    """None if nothing was ever rejected."""
    if not (exemplars.roles == REJECTED).any():
        return None
    used = exemplars.with_most(MOST_VERDICTS, REJECTED).with_most(MOST_VERDICTS, ACCEPTED)
    folds, rejected, first = used.patients % FOLDS, used.roles == REJECTED, used.is_first
    others = [_regression(used.take(folds != fold)) for fold in range(FOLDS)]
    unseen = np.zeros(len(folds))
    for fold, other in enumerate(others):
        unseen[folds == fold] = other.likeness(used.looks[folds == fold].astype(np.float64))

    rejection_filter, floor = _regression(used), 0.0
    for rows, share in ((first & ~rejected, TOUCHED_SHARE), (~rejected, TOUCHED_ELSEWHERE)):
        floor = max(floor, float(np.quantile(unseen[rows], 1 - share)) if rows.any() else 0.0)
    least = LEAST_FLOOR if (first & ~rejected).sum() >= ENOUGH_LESIONS else BLIND_FLOOR
    kept = exemplars.looks[exemplars.roles == ACCEPTED].astype(np.float64)
    accepted = rejection_filter.likeness(kept).max(initial=0)
    slope, intercept = _curve(unseen, rejected)
    floor = max(floor, least, accepted + ROUNDING)
    rejection_filter, *others = (
        replace(each, floor=floor, slope=slope, intercept=intercept)
        for each in (rejection_filter, *others)
    )
    removed = rejection_filter.kept_shares(unseen) < REMOVED_BELOW
    figures = {
        "rejected": (first & rejected).sum(),
        "rejected_removed": (first & rejected & removed).sum(),
        "remembered_lesions": (first & ~rejected).sum(),
        "remembered_lesions_removed": (first & ~rejected & removed).sum(),
    }
    return FittedFilter(
        rejection_filter, others, {name: float(value) for name, value in figures.items()}
    )


def overruled(exemplars: Exemplars) -> Exemplars:
    """Without the exemplars of lesions that are of a rejected kind. Accepted findings stay.

    Those are the ones that a smooth fit, in which both sides weigh the same, takes for rejected.
    """
    used = exemplars.with_most(MOST_VERDICTS, REJECTED).with_most(MOST_VERDICTS, ACCEPTED)
    outnumbered = (used.roles == LESION).sum() / max(1, (used.roles == REJECTED).sum())
    noise = NOISE | {REJECTED: SMOOTH_NOISE, LESION: SMOOTH_NOISE * max(1, outnumbered)}
    alike = _regression(used, noise).likeness(exemplars.looks.astype(np.float64)) > OVERRULED_FROM
    gone = exemplars.places[alike & (exemplars.roles == LESION)]
    return exemplars.take(~np.isin(exemplars.places, gone))


def _regression(exemplars: Exemplars, noises: Mapping[int, float] = NOISE) -> RejectionFilter:
    """A support vector machine with a squared hinge and no bias, so it is 0 far from all rows."""
    looks, rejected = exemplars.looks.astype(np.float64), exemplars.roles == REJECTED
    if not rejected.any():
        return RejectionFilter(exemplars.window_hu, np.ones(SIZE), looks[:0], np.zeros(0))
    scales = _scales(looks[~rejected], looks[rejected])
    noise = np.array([noises[role] for role in exemplars.roles.tolist()])
    # The rows that lie on the wrong side of their target are fitted, until those stay the same.
    wrong = rejected
    for _ in range(MOST_ROUNDS):
        rows = np.flatnonzero(wrong)
        similar = kernel(looks, looks[rows], scales)
        weights = solve(similar[rows] + np.diag(noise[rows]), rejected[rows] * 1.0, assume_a="pos")
        likeness = similar @ weights
        before, wrong = wrong, np.where(rejected, likeness < 1, likeness > 0)
        if (wrong == before).all():
            break
    return RejectionFilter(exemplars.window_hu, scales, looks[rows], weights)


def _scales(lesions: Floats, rejected: Floats) -> Floats:
    """A statistic counts more if the rejected marks agree in it, and differ from lesions."""
    mean = (lesions if len(lesions) else rejected).mean(axis=0)
    squares = ((lesions - mean) ** 2).sum(axis=0) + PRIOR_ROWS * USUAL_SPREAD**2
    spread = np.sqrt(squares / (len(lesions) + PRIOR_ROWS)) + LEAST_SPREAD
    standard = (rejected - mean) / spread
    telling = np.sqrt((standard.mean(axis=0) ** 2 + 0.3) / (standard.var(axis=0) + 0.5))
    return np.asarray(np.sqrt(telling / telling.sum()) / spread / REACH)


def _curve(likeness: Floats, rejected: NDArray[np.bool_]) -> list[float]:
    """Platt's scaling on unseen patients, as if the kind were as common as lesions.

    Rejected marks that are like no others belong to no recurring kind, and would only flatten it.
    """
    recurring = rejected & (likeness > LEAST_FLOOR)
    weights = recurring + ~rejected * recurring.sum() / max(1, (~rejected).sum())
    evidence = np.column_stack([likeness, np.ones(len(likeness))])
    bounds = [(CURVE_PRIOR[0], None), (None, None)]
    return fit_logistic(evidence, rejected, weights, CURVE_PRIOR, (0.02, 0.1), bounds)[0]
