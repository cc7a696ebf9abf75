"""Thresholds and a calibration, from the scores of scans that the networks did not learn from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import stdtrit

from ctsieve.candidates.merge import merged
from ctsieve.core.marks import Marks
from ctsieve.model.aggregate import aggregate, view_scorer, zooms_for
from ctsieve.model.card import FP_RATES, Calibration, OperatingPoint, mean_logit
from ctsieve.model.sessions import open_graph
from ctsieve.recipe import Recipe
from ctsieve.training.data.cache import StoredScan
from ctsieve.training.data.labels import FALSE, TRUE, label_marks
from ctsieve.training.data.preparation import counted
from ctsieve.training.experts.fit import Fitted
from ctsieve.training.job import Job
from ctsieve.training.proposer.stage import FirstTier
from ctsieve.views.poses import fixed_poses

MOST_VIEWS = 16  # their mean is within about 0.03 of that of a hundred
FLOPS_PER_SECOND = 3e10  # a cautious guess; it only decides how much fits into a time limit
LEAST_FALSE_PER_SCAN = 20
SUPPORT = 10  # patients, and false positives of one scan each, behind a threshold that is trusted
LEAST_LESIONS_PER_SCAN = 0.5
PRIOR_WEIGHT = 0.5


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A scan's candidates, with tier two's mean as probability and the columns `logit`, `weight`.

    A false candidate's weight is how many it stands for, where time allowed only a sample.
    """

    scan: StoredScan
    marks: Marks


def held_out_scores(
    job: Job, first: FirstTier, part: int, fitted: Fitted, seconds: float | None
) -> list[HeldOut]:
    recipe, experts, poses = job.recipe, open_graph(fitted.graph), fixed_poses(job.recipe)
    pairs = [
        (scan, marks)
        for scan, marks in zip(first.scans, first.candidates, strict=True)
        if scan.part == part and marks is not None
    ]
    views, false_share = min(MOST_VIEWS, len(poses)), 1.0
    if seconds is not None:
        passes = seconds * FLOPS_PER_SECOND / fitted.flops_per_view
        each = passes / max(1, sum(len(marks) for _, marks in pairs))
        views, false_share = int(np.clip(each, 1, views)), min(1.0, each)
    results, rng = [], np.random.default_rng(job.seed)
    for scan, marks in counted("scoring held-out scans", pairs):
        false = label_marks(marks, scan.case, recipe) == FALSE
        share = min(1.0, max(false_share, LEAST_FALSE_PER_SCAN / max(1, false.sum())))
        marks = replace(marks, columns={**marks.columns, "weight": np.where(false, 1 / share, 1.0)})
        marks = marks.take(~false | (rng.random(len(marks)) < share))
        zooms = zooms_for(marks.diameters_mm, recipe)
        scorer = view_scorer(scan.scan(), marks.centres_mm, zooms, poses, experts, recipe)
        means = aggregate(scorer, len(marks), views).means
        results.append(HeldOut(scan, replace(marks, probabilities=means)))
    return results


def fit_calibration(held_out: Sequence[HeldOut], recipe: Recipe, *, fuse: bool) -> Calibration:
    """Logistic regression, with lesions weighted down to their rate in the real scans."""
    usable = [each for each in held_out if each.scan.case.fully_annotated]
    marks = Marks.concatenate(each.marks for each in usable)
    if not len(marks):
        return Calibration()
    labels = np.concatenate([label_marks(each.marks, each.scan.case, recipe) for each in usable])
    weights = marks.columns["weight"] * np.isin(labels, (TRUE, FALSE))
    if any(each.scan.copy_of for each in usable):
        real = max(LEAST_LESIONS_PER_SCAN * len(usable), sum(e.scan.is_real.sum() for e in usable))
        weights[labels == TRUE] *= real / sum(len(each.scan.case.lesions) for each in usable)
    evidence = np.column_stack(
        [mean_logit(marks.probabilities), marks.columns["logit"] * fuse, np.ones(len(marks))]
    )
    signs, prior = np.where(labels == TRUE, 1.0, -1.0), np.array([1.0, 0.5 * fuse, 0.0])

    def loss(values: NDArray[np.float64]) -> float:
        misfit = weights @ np.logaddexp(0, -signs * (evidence @ values))
        return float(misfit + PRIOR_WEIGHT * ((values - prior) ** 2) @ (1, 1, 0.05))

    # A slope above zero keeps the order of tier two's means, however poor the sample.
    bounds = [(0.05, 10.0), (0.0, 10.0 * fuse), (None, None)]
    slope, tier_one_slope, intercept = minimize(loss, prior, bounds=bounds).x.round(6).tolist()
    return Calibration(slope=slope, tier_one_slope=tier_one_slope, intercept=intercept)


def calibrated(held: HeldOut, calibration: Calibration) -> Marks:
    """The scan's marks as `detect` would give them."""
    marks = held.marks
    probabilities = calibration.probability(marks.probabilities, marks.columns["logit"])
    return merged(replace(marks, probabilities=probabilities), limit=len(marks))


def operating_points(
    held_out: Sequence[HeldOut], calibration: Calibration, recipe: Recipe, *, in_sample: bool
) -> list[OperatingPoint]:
    """For each rate, the lowest threshold that keeps the held-out false positives within it.

    Patients differ widely, so where few support a rate, its upper limit has to stay within it.
    """
    usable = [each for each in held_out if each.scan.case.fully_annotated]
    scans_of = Counter(each.scan.case.patient_id for each in usable)
    parts = []
    for each in usable:
        marks = calibrated(each, calibration)
        marks = marks.take(label_marks(marks, each.scan.case, recipe) == FALSE)
        patient = np.full(len(marks), each.scan.case.patient_id)
        parts.append(replace(marks, columns={**marks.columns, "patient": patient}))
    false = Marks.concatenate(parts).ranked()
    rates = np.cumsum(false.columns["weight"]) / len(usable) if len(false) else np.zeros(0)
    limits = rates + _margins(false, scans_of)
    points = []
    for rate in FP_RATES:
        enough = min(rate, 1) * len(scans_of) >= SUPPORT
        too_many = np.flatnonzero((rates if enough else limits) > rate)
        if len(too_many):
            threshold = min(1.0, float(np.nextafter(false.probabilities[too_many[0]], 2)))
        else:
            threshold = min([0.5, *false.probabilities[-1:].tolist()])
        supported = enough and len(too_many) > 0 and not in_sample
        points.append(
            OperatingPoint(fp_per_scan=rate, threshold=threshold, extrapolated=not supported)
        )
    return points


def _margins(false: Marks, scans_of: Counter[str]) -> NDArray[np.float64]:
    """Half the 95% interval of the patients' mean rate, as each ranked false mark is let in."""
    count = len(scans_of)
    if count < 2 or not len(false):
        return np.zeros(len(false))
    total, squares = np.zeros(len(false)), np.zeros(len(false))
    for patient, scans in scans_of.items():
        rates = np.cumsum(false.columns["weight"] * (false.columns["patient"] == patient)) / scans
        total += rates
        squares += rates**2
    variances = (squares - total**2 / count).clip(0) / (count - 1)
    return np.asarray(stdtrit(count - 1, 0.975) * np.sqrt(variances / count))
