"""Thresholds and a calibration, from the scores of scans that the networks did not learn from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from ctsieve.core.marks import Marks
from ctsieve.evaluation.froc import FP_RATES
from ctsieve.model.card import Calibration, Card, OperatingPoint, mean_logit
from ctsieve.model.fusion import Fusion
from ctsieve.recipe import Recipe
from ctsieve.training.budget import Timetable
from ctsieve.training.data.labels import FALSE, TRUE, label_marks
from ctsieve.training.fusing import (
    compared_with_incoming,
    fit_fusion,
    has_incoming,
    too_little_data,
)
from ctsieve.training.held_out import FirstPass, HeldOut, validation_figures
from ctsieve.training.job import TrainingJob
from ctsieve.training.logistic import fit_logistic
from ctsieve.training.workers import counted

SETTLING_ROUNDS = 2  # thresholds and adaptive views depend on each other, so they take turns
SUPPORT = 10  # patients, and false positives of one scan each, behind a threshold that is trusted
LEAST_LESIONS_PER_SCAN = 0.5
SCAN_ML = 8000.0  # about what is searched in a chest; it stands in where no whole scan is held out
PRIOR_WEIGHT = 0.5


@dataclass(frozen=True)
class Calibrated:
    """What the held-out scans add to a card. `patients` counts the fully annotated ones.

    `comparison` says how the model compares with the scores that the candidates came with.
    """

    calibration: Calibration
    points: list[OperatingPoint]
    patients: int
    figures: dict[str, float]
    notes: list[str]
    fusion: Fusion | None = None
    comparison: str = ""


def calibrate(
    job: TrainingJob, held_out: Sequence[FirstPass], timetable: Timetable, *, learned: bool
) -> Calibrated:
    """Fit the calibration on the first pass, and set the thresholds on what `detect` reports.

    `learned` says whether the model has a learned proposer.
    """
    recipe, parent = job.recipe, job.parent
    patients = {each.scan.case.patient_id for each in held_out if each.scan.case.fully_annotated}
    if parent and not patients:
        return _inherited(job, parent.card)
    if parent and not job.trains_networks:
        calibration = parent.card.calibration
    else:
        calibration = fit_calibration(held_out, recipe, fuse=recipe.fuse_tier_one and learned)
    own = [each.rescored(each.own_probabilities(calibration)) for each in held_out]
    earlier = parent.tier_two.fusion_in_use if parent else None
    fusion = fit_fusion(own, recipe, earlier=earlier, unseen=job.has_held_out)
    if parent and has_incoming(held_out) and fusion is None:
        return _inherited(job, parent.card)

    findings = [each.merged(each.fused(fusion).marks.probabilities) for each in own]
    shortened = _settle(findings, held_out, calibration, fusion, recipe, timetable)
    seen = sum(parent.has_seen(e.scan.scan()) for e in held_out) if parent else 0
    extrapolated = shortened > 0 or seen > 0 or not job.has_held_out
    points = operating_points(findings, recipe, extrapolated=extrapolated)
    notes = []
    if shortened:
        notes.append(
            f"Too little time: {shortened} of the {len(held_out)} scans behind the thresholds and "
            "the held-out figures were scored with fewer views than detection may use."
        )
    if seen:
        notes.append(
            f"The model that this one started from had learned from {seen} of the {len(held_out)} "
            "scans behind the thresholds and the held-out figures, so those are too good."
        )
    if not job.has_held_out:
        notes.append(
            "Too few patients to hold any out: the calibration and thresholds come from the "
            "training scans, so expect more false positives than they say."
        )
        comparison = too_little_data("no patient could be held out, so tier two gets no weight")
        return Calibrated(calibration, points, 0, {}, notes, fusion, comparison if fusion else "")

    figures, comparison = validation_figures(held_out, findings, recipe, learned=learned), ""
    if any((each.marks.columns["weight"] > 1).any() for each in held_out) and fusion:
        comparison = too_little_data(
            "time allowed only a sample of the candidates. Raise --minutes"
        )
    elif has_incoming(held_out):
        scored = [
            each.fused(fusion)
            if shortened
            else HeldOut(each.scan, first.scored(calibration, points, fusion))
            for each, first in zip(own, held_out, strict=True)
        ]
        gains, comparison = compared_with_incoming(scored, recipe, fusion)
        figures |= gains
    if job.parent and not has_incoming(held_out) and not job.trains_networks:
        fusion = job.parent.card.fusion
    return Calibrated(calibration, points, len(patients), figures, notes, fusion, comparison)


def _inherited(job: TrainingJob, card: Card) -> Calibrated:
    points = [one.model_copy(update={"extrapolated": True}) for one in card.operating_points]
    cause = "Too few fully annotated patients or lesions"
    if job.trains_networks and not (job.recipe.cross_fit or job.recipe.validation_share):
        cause = "No patient was held out"
    note = (
        f"{cause} to set thresholds: they and the calibration are those of the model that this "
        "one started from."
    )
    scored = any(np.isfinite(c.candidates.probabilities).any() for c in job.cases if c.candidates)
    comparison = too_little_data("both are weighed as before this training") if scored else ""
    return Calibrated(card.calibration, points, 0, {}, [note], card.fusion, comparison)


def _settle(
    findings: list[HeldOut],
    held_out: Sequence[FirstPass],
    calibration: Calibration,
    fusion: Fusion | None,
    recipe: Recipe,
    timetable: Timetable,
) -> int:
    """Replace the first pass's findings with `detect`'s. Gives how many had no time for that."""
    shortened = 0
    with timetable.stage("thresholds") as budget:
        settling = SETTLING_ROUNDS if recipe.adaptive_views and not budget.is_limited else 0
        for outlined in [False] * settling + [True]:
            points = operating_points(findings, recipe, extrapolated=True)
            for row, each in counted("setting thresholds", list(enumerate(held_out))):
                if each.detection_seconds < budget.left_seconds:
                    findings[row] = each.detected(calibration, points, fusion, outlined=outlined)
                else:
                    shortened += 1
    return shortened


def fit_calibration(held_out: Sequence[HeldOut], recipe: Recipe, *, fuse: bool) -> Calibration:
    """Logistic regression, with lesions weighted down to their rate in the real scans."""
    usable = [each for each in held_out if each.scan.case.fully_annotated]
    marks = Marks.concatenate(each.marks for each in usable)
    if not len(marks):
        return Calibration()
    labels = np.concatenate([label_marks(each.marks, each.scan.case, recipe) for each in usable])
    weights = marks.columns["weight"] * np.isin(labels, (TRUE, FALSE))
    if any(each.scan.copy_of or each.scan.case.sub_volume for each in usable):
        whole = [each.scan.is_real.sum() for each in usable if not each.scan.case.sub_volume]
        rate = max(LEAST_LESIONS_PER_SCAN, float(np.mean(whole)) if whole else 1.0)
        real = rate * sum(scans_worth(usable))
        weights[labels == TRUE] *= real / max(1, sum(len(e.scan.case.lesions) for e in usable))
    evidence = np.column_stack(
        [mean_logit(marks.probabilities), marks.columns["logit"] * fuse, np.ones(len(marks))]
    )
    prior, firmness = (1.0, 0.5 * fuse, 0.0), PRIOR_WEIGHT * np.array([1, 1, 0.05])
    # A slope above zero keeps the order of tier two's means, however poor the sample.
    bounds = [(0.05, 10.0), (0.0, 10.0 * fuse), (None, None)]
    fitted, _ = fit_logistic(evidence, labels == TRUE, weights, prior, firmness, bounds)
    slope, tier_one_slope, intercept = fitted
    return Calibration(slope=slope, tier_one_slope=tier_one_slope, intercept=intercept)


def operating_points(
    held_out: Sequence[HeldOut], recipe: Recipe, *, extrapolated: bool
) -> list[OperatingPoint]:
    """For each rate, the lowest threshold that keeps the held-out false positives within it.

    Patients differ widely, so where few support a rate, its upper limit has to stay within it.
    With `extrapolated`, every threshold is labelled as extrapolated.
    """
    usable = [each for each in held_out if each.scan.case.fully_annotated]
    scans_of: defaultdict[str, float] = defaultdict(float)
    parts = []
    for each, worth in zip(usable, scans_worth(usable), strict=True):
        scans_of[each.scan.case.patient_id] += worth
        marks = each.marks.take(label_marks(each.marks, each.scan.case, recipe) == FALSE)
        patient = np.full(len(marks), each.scan.case.patient_id)
        parts.append(
            replace(marks, columns={"weight": marks.columns["weight"], "patient": patient})
        )
    false = Marks.concatenate(parts).ranked()
    rates = np.cumsum(false.columns["weight"] / sum(scans_of.values()) if len(false) else [])
    limits = rates + _margins(false, rates, scans_of)
    # Sub-volumes add evidence, but they lack the hila and the like, so they vouch for no threshold.
    patients = sum(min(1.0, scans) for scans in scans_of.values())
    whole = len({each.scan.case.patient_id for each in usable if not each.scan.case.sub_volume})
    points = []
    for rate in FP_RATES:
        enough = min(rate, 1) * patients >= SUPPORT
        too_many = np.flatnonzero((rates if enough else limits) > rate)
        if len(too_many):
            threshold = min(1.0, float(np.nextafter(false.probabilities[too_many[0]], 2)))
        else:
            threshold = min([0.5, *false.probabilities[-1:].tolist()])
        supported = min(rate, 1) * whole >= SUPPORT and len(too_many) > 0 and not extrapolated
        points.append(
            OperatingPoint(fp_per_scan=rate, threshold=threshold, extrapolated=not supported)
        )
    return points


def scans_worth(held_out: Sequence[HeldOut]) -> list[float]:
    """How many scans each stands for: 1, or a sub-volume's share of what is searched in one."""
    scans = [each.scan for each in held_out]
    if not any(scan.case.sub_volume for scan in scans):
        return [1.0] * len(scans)
    whole = [s.searched_ml() for s in scans if not s.case.sub_volume and "distance" in s.affines]
    usual_ml = float(np.mean(whole)) if any(whole) else SCAN_ML
    return [scan.searched_ml() / usual_ml if scan.case.sub_volume else 1.0 for scan in scans]


def _margins(
    false: Marks, rates: NDArray[np.float64], scans_of: Mapping[str, float]
) -> NDArray[np.float64]:
    """Half the 95% interval of the rate over patients, as each ranked false mark is let in."""
    count = len(scans_of)
    if count < 2 or not len(false):
        return np.zeros(len(false))
    squares = np.zeros(len(false))
    for patient, scans in scans_of.items():
        own = np.cumsum(false.columns["weight"] * (false.columns["patient"] == patient))
        squares += (own - rates * scans) ** 2
    errors = np.sqrt(squares * count / (count - 1)) / sum(scans_of.values())
    return np.asarray(stdtrit(count - 1, 0.975) * errors)
