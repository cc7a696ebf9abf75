"""Scans that the networks did not learn from: their scores, and the figures that they give."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from ctsieve.candidates.merge import merged
from ctsieve.candidates.regions import search_region
from ctsieve.core.findings import INCOMING, Findings
from ctsieve.core.marks import Marks
from ctsieve.evaluation.froc import FP_RATES, sensitivity_at
from ctsieve.evaluation.matching import Matches, match
from ctsieve.model.aggregate import SeenViews
from ctsieve.model.card import Calibration, OperatingPoint
from ctsieve.model.fusion import Fusion
from ctsieve.model.incoming import read_incoming
from ctsieve.model.masses import MassEvidence
from ctsieve.model.ranking import MOST_FINDINGS
from ctsieve.model.rejection_filter import RejectionFilter
from ctsieve.model.scoring import Evidence, TierTwo
from ctsieve.model.sessions import open_experts, open_outliner
from ctsieve.recipe import Recipe
from ctsieve.training.blending.transplant import renamed
from ctsieve.training.budget import Budget
from ctsieve.training.data.cache import StoredScan
from ctsieve.training.data.labels import FALSE, label_marks, reference_of, with_rims
from ctsieve.training.experts.fit import Fitted
from ctsieve.training.job import TrainingJob, can_host
from ctsieve.training.tier_one import FirstTier
from ctsieve.training.workers import counted
from ctsieve.views.poses import fixed_poses

FIRST_VIEWS = 16  # their mean is within about 0.03 of that of a hundred
FLOPS_PER_SECOND = 3e10  # a cautious guess; it only decides how much fits into a time limit
LEAST_FALSE_PER_SCAN = 20
ENOUGH_REAL_LESIONS = 200


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A scan's scored marks, with tier one's columns and a `weight`.

    A false mark's weight is how many it stands for, where time allowed only a sample.
    """

    scan: StoredScan
    marks: Marks

    def rescored(self, probabilities: np.ndarray) -> HeldOut:
        return HeldOut(self.scan, replace(self.marks, probabilities=probabilities))

    def fused(self, fusion: Fusion | None) -> HeldOut:
        """Of marks that have the model's own probability."""
        if fusion is None:
            return self
        return self.rescored(
            fusion.probability(self.marks.probabilities, self.marks.columns[INCOMING])
        )

    def merged(self, probabilities: np.ndarray) -> HeldOut:
        """With these probabilities, and one mark for one place."""
        marks = replace(self.marks, probabilities=probabilities)
        return HeldOut(self.scan, merged(marks, limit=len(marks)))

    def calibrated(self, calibration: Calibration) -> HeldOut:
        return self.merged(self.own_probabilities(calibration))

    def own_probabilities(self, calibration: Calibration) -> np.ndarray:
        return calibration.probability(self.marks.probabilities, self.marks.columns["logit"])

    def by_tier_one(self) -> HeldOut:
        return self.merged(expit(self.marks.columns["logit"]))


@dataclass(frozen=True, eq=False)
class FirstPass(HeldOut):
    """The candidates, with the uncalibrated mean of their first few views as probability.

    How many views `detect` takes depends on the calibration and the thresholds, so these cheap
    scores have to come first. `seen` keeps them, so that no view is computed twice.
    """

    tier_two: TierTwo
    seen: SeenViews
    flops_per_view: int

    @staticmethod
    def of(
        scan: StoredScan, marks: Marks, tier_two: TierTwo, *, views: int, flops_per_view: int
    ) -> FirstPass:
        seen = SeenViews(len(marks), len(tier_two.poses))
        scored = tier_two.score(scan.scan(), marks, _evidence(marks), views=views, seen=seen)
        return FirstPass(scan, scored, tier_two, seen, flops_per_view)

    @property
    def detection_seconds(self) -> float:
        """Roughly what `detected` takes. Adaptive views add about as many as the first pass had."""
        views = len(self.tier_two.poses)
        views = min(views, FIRST_VIEWS) if self.tier_two.recipe.adaptive_views else views
        return len(self.marks) * views * self.flops_per_view / FLOPS_PER_SECOND

    def scored(
        self, calibration: Calibration, points: Sequence[OperatingPoint], fusion: Fusion | None
    ) -> Findings:
        """What `score` would give each candidate with these settings."""
        tier_two = replace(self.tier_two, calibration=calibration, points=points, fusion=fusion)
        evidence = _evidence(self.marks)._replace(incoming=self.marks.columns.get(INCOMING))
        return tier_two.score(self.scan.scan(), self.marks, evidence, seen=self.seen)

    def detected(
        self,
        calibration: Calibration,
        points: Sequence[OperatingPoint],
        fusion: Fusion | None = None,
        *,
        outlined: bool = True,
    ) -> HeldOut:
        """What `detect` would report with this calibration and these thresholds."""
        tier_two = replace(self.tier_two, points=points)
        stored, scan = self.scan, self.scan.scan()
        scored = self.scored(calibration, points, fusion)
        if not outlined:
            return self.merged(scored.probabilities)
        searched = "distance" in stored.affines
        region = stored.region() if searched else search_region(scan, tier_two.recipe.region)
        # A copy holds more lesions than `detect` reports of one scan.
        limit = len(scored) if stored.copy_of else MOST_FINDINGS
        findings = tier_two.rank(scan, scored, region, limit=limit)
        return HeldOut(stored, replace(findings, outlines={}))


def _evidence(marks: Marks) -> Evidence:
    shape = [marks.columns[name] for name in MassEvidence._fields if name in marks.columns]
    masses = MassEvidence(*shape) if shape else None
    return Evidence(marks.columns["logit"], marks.columns["proposed_mm"], masses=masses)


def first_passes(
    job: TrainingJob, first: FirstTier, part: int, fitted: Fitted, budget: Budget
) -> list[FirstPass]:
    """Of the scans of one part. Short of time, it takes fewer views, and then fewer false marks."""
    experts = open_experts(fitted.graph, job.recipe, fitted.experts, job.device_name)
    tier_two = TierTwo(job.recipe, fixed_poses(job.recipe), experts, device=job.device_name)
    # Blended lesions stand in for real ones only where those are too few.
    real = [case for case in job.cases if case.fully_annotated]
    enough = sum(len(case.lesions) for case in real) >= ENOUGH_REAL_LESIONS
    candidates = _with_incoming(first) if job.has_candidates else first.candidates
    pairs = [
        (scan, marks)
        for scan, marks in zip(first.scans, candidates, strict=True)
        if scan.part == part and marks is not None and not (scan.copy_of and enough)
    ]
    flops = fitted.flops_per_view
    affordable = budget.seconds * FLOPS_PER_SECOND / flops / max(1, sum(len(m) for _, m in pairs))
    views = int(np.clip(affordable, 1, min(FIRST_VIEWS, max(2, len(tier_two.poses) // 6))))
    results, rng = [], np.random.default_rng(job.seed)
    for scan, marks in counted("scoring held-out scans", pairs):
        false = label_marks(marks, scan.case, job.recipe) == FALSE
        share = min(1.0, max(affordable, LEAST_FALSE_PER_SCAN / max(1, false.sum())))
        marks = replace(marks, columns={**marks.columns, "weight": np.where(false, 1 / share, 1.0)})
        marks = marks.take(~false | (rng.random(len(marks)) < share))
        results.append(FirstPass.of(scan, marks, tier_two, views=views, flops_per_view=flops))
    return results


def _with_incoming(first: FirstTier) -> list[Marks | None]:
    """The user's candidates with their scores, whose scale is read from the whole list."""
    given = [marks for marks in first.candidates if marks is not None]
    scale, logits = read_incoming(Marks.concatenate(given))
    if scale == "ignore":
        return list(first.candidates)
    parts = iter(np.split(logits, np.cumsum([len(marks) for marks in given])))

    def joined(marks: Marks) -> Marks:
        incoming: Any = _evidence(marks).with_incoming(next(parts)).incoming
        return replace(marks, columns={**marks.columns, INCOMING: incoming})

    return [None if marks is None else joined(marks) for marks in first.candidates]


def with_rejection_filters(
    passes: Sequence[FirstPass], filters: Mapping[str, RejectionFilter]
) -> list[FirstPass]:
    """`filters` has, for each patient, one that did not learn from their verdicts."""
    return [
        replace(
            e, tier_two=replace(e.tier_two, rejection_filter=filters.get(e.scan.case.patient_id))
        )
        for e in passes
    ]


def with_outliner(passes: Sequence[FirstPass], graph: Path | None, device: str) -> list[FirstPass]:
    """Outlines decide which marks are one finding, so the thresholds depend on them."""
    outliner = open_outliner(graph, device) if graph else None
    return [replace(each, tier_two=replace(each.tier_two, outliner=outliner)) for each in passes]


def held_out_matches(held_out: Sequence[HeldOut], recipe: Recipe) -> Matches:
    """A copy holds a hundred times a real scan's lesions, so stray marks on their rims would swamp
    its false positives. They count as nothing, and no cap on marks applies.
    """
    cases = []
    for each in held_out:
        case = each.scan.case
        if each.scan.copy_of:
            rims = replace(case.lesions, diameters_mm=with_rims(case.lesions.diameters_mm))
            case = replace(case, excluded=Marks.concatenate([rims, case.excluded]))
        cases.append(case)
    marks = Marks.concatenate(renamed(each.marks, each.scan.case.id) for each in held_out)
    return match(marks, reference_of(cases, recipe), max_marks=None)


def validation_figures(
    candidates: Sequence[HeldOut], findings: Sequence[HeldOut], recipe: Recipe, *, learned: bool
) -> dict[str, float]:
    """Nothing, where time allowed only a sample of the false candidates to be scored."""
    sampled = any((each.marks.columns["weight"] > 1).any() for each in candidates)
    judged = any(can_host(each.scan.case) for each in candidates)
    if sampled or not judged or not any(len(each.scan.case.lesions) for each in candidates):
        return {}
    both = held_out_matches(findings, recipe)
    figures = {
        "scans": sum(not each.scan.case.sub_volume for each in findings),
        "lesions": len(both.lesions),
        "candidate_ceiling": both.reached.mean(),
        "cpm": sensitivity_at(both, FP_RATES).mean(),
    }
    if sub_volumes := sum(each.scan.case.sub_volume for each in findings):
        figures["sub_volumes"] = sub_volumes
    if learned:
        first = held_out_matches([each.by_tier_one() for each in candidates], recipe)
        figures["tier_one_cpm"] = sensitivity_at(first, FP_RATES).mean()
    return {name: float(np.round(value, 4)) for name, value in figures.items()}
