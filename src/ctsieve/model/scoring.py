"""The one path from candidates to findings, for `detect`, `score`, calibration and `study`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from ctsieve.anatomy.region import Region
from ctsieve.candidates.proposer import evidence_at
from ctsieve.core.errors import CtsieveError, InputError
from ctsieve.core.findings import INCOMING, OWN, Findings
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Floats, Scan
from ctsieve.model.aggregate import Scorer, SeenViews, StoppingRule, aggregate
from ctsieve.model.card import Calibration, OperatingPoint
from ctsieve.model.fusion import Fusion, VotingFusion
from ctsieve.model.masses import MassEvidence
from ctsieve.model.measuring import Measurer
from ctsieve.model.ranking import MOST_FINDINGS, Sifted, sifted
from ctsieve.model.rejection_filter import RejectionFilter
from ctsieve.model.sessions import Graph
from ctsieve.recipe import Recipe
from ctsieve.views.poses import Poses
from ctsieve.views.render import render_each
from ctsieve.workers.threads import map_threads, thread_count

EVIDENCE_PEAKS = 1000  # how many of the proposer's peaks a mark can take its evidence from
SAME_SCORE = 1e-3  # of a probability that was written to a table, or computed on another device
PIXELS_PER_PASS = 100_000  # small enough for a network's maps to stay in the cache
PIXELS_PER_GPU_PASS = 8_000_000
MOST_PASSES_PER_RENDER = 12


class Evidence(NamedTuple):
    """The learned proposer's logit and diameter at each mark, and the log odds that it came with.

    The last two may be NaN. `masses` is what the shape of the lungs says of each.
    """

    logits: Floats
    diameters_mm: Floats
    incoming: Floats | None = None
    masses: MassEvidence | None = None

    @staticmethod
    def at(marks: Marks, peaks: Marks) -> Evidence:
        logits, diameters_mm = evidence_at(marks.centres_mm, peaks)
        return Evidence(logits, diameters_mm)

    def with_incoming(self, incoming: Floats) -> Evidence:
        """The proposer's own scores add nothing, so `candidates` and `score` equal `detect`."""
        proposed = np.isfinite(self.diameters_mm).all()
        own = proposed and np.allclose(expit(incoming), expit(self.logits), atol=SAME_SCORE)
        return self._replace(incoming=np.full(len(incoming), np.nan) if own else incoming)


def zooms_for(diameters_mm: Floats, recipe: Recipe) -> Floats:
    """How much wider than usual the views have to be to hold each candidate."""
    if recipe.zoom_above_mm is None:
        return np.ones(len(diameters_mm))
    return np.fmax(1.0, diameters_mm / recipe.zoom_above_mm)


def operating_point(points: Sequence[OperatingPoint], fp_per_scan: float) -> OperatingPoint:
    for point in points:
        if np.isclose(point.fp_per_scan, fp_per_scan):
            return point
    rates = ", ".join(f"{point.fp_per_scan:g}" for point in points)
    raise InputError(
        f"the model has no threshold for {fp_per_scan:g} false positives per scan. "
        f"Choose one of {rates}."
    )


@dataclass(frozen=True, eq=False)
class TierTwo:
    """All that turns candidates into findings. Uncalibrated, a probability is the plain mean.

    Threads share out the views and the lesions, so each graph should run on one thread.
    """

    recipe: Recipe
    poses: Poses
    experts: Graph
    calibration: Calibration = field(default_factory=Calibration)
    points: Sequence[OperatingPoint] = field(
        default_factory=lambda: [OperatingPoint(fp_per_scan=1, threshold=0.5, extrapolated=True)]
    )
    outliner: Graph | None = None
    fusion: Fusion | None = None
    rejection_filter: RejectionFilter | None = None
    threads: int | None = None
    device: str = "cpu"

    def score(
        self,
        scan: Scan,
        marks: Marks,
        evidence: Evidence,
        *,
        fp_per_scan: float = 1.0,
        views: int | None = None,
        seen: SeenViews | None = None,
    ) -> Findings:
        """The same marks in the same order, with their calibrated probabilities.

        Each gets the views that the recipe says, or else exactly the first `views`. Calls on the
        same marks that share `seen` compute no view twice. With incoming scores, the column
        `model_probability` has what the model would say without them.
        """
        kept = (
            self.rejection_filter.kept_at(scan, marks.centres_mm)
            if self.rejection_filter
            else np.ones(len(marks))
        )

        def alone(rows: Any, means: Floats) -> Floats:
            own = self.calibration.probability(means, evidence.logits[rows])
            return evidence.masses.applied(own, rows) if evidence.masses else own

        def calibrate(rows: Any, means: Floats) -> Floats:
            own = alone(rows, means)
            if evidence.incoming is not None:
                own = self.fusion_in_use.probability(own, evidence.incoming[rows])
            return np.asarray(kept[rows] * own)

        rule = StoppingRule(calibrate, self.lowest, operating_point(self.points, 1.0).threshold)
        scorer = self.view_scorer(scan, marks, evidence)
        scores = aggregate(
            seen.caching(scorer) if seen else scorer,
            len(marks),
            min(views or len(self.poses), len(self.poses)),
            settle=rule if self.recipe.adaptive_views and views is None else None,
        )
        probabilities = calibrate(slice(None), scores.means)
        columns: dict[str, NDArray[Any]] = {
            "flagged": probabilities >= operating_point(self.points, fp_per_scan).threshold,
            "spread_views": scores.spread_views,
            "spread_experts": scores.spread_experts,
            "views": scores.views,
        }
        if evidence.incoming is not None:
            columns[INCOMING] = evidence.incoming
            columns[OWN] = kept * alone(slice(None), scores.means)
        return Findings(
            marks.scan_ids,
            marks.centres_mm,
            np.where(marks.diameters_mm > 0, marks.diameters_mm, evidence.diameters_mm),
            probabilities,
            {**marks.columns, **columns},
        )

    @property
    def lowest(self) -> float:
        """The least probability that any operating point flags."""
        return min(point.threshold for point in self.points)

    @property
    def strictest(self) -> float:
        """The least probability that every operating point flags."""
        return max(point.threshold for point in self.points)

    @property
    def fusion_in_use(self) -> Fusion:
        """Without one of its own, the model votes at its default threshold."""
        return self.fusion or VotingFusion(threshold=operating_point(self.points, 1.0).threshold)

    def rank(
        self, scan: Scan, scored: Findings, region: Region, *, limit: int = MOST_FINDINGS
    ) -> Findings:
        """What `score` gave, as it is reported: merged, ranked and measured."""
        return self.sift(scan, scored, region, limit=limit).findings

    def sift(
        self, scan: Scan, scored: Findings, region: Region, *, limit: int = MOST_FINDINGS
    ) -> Sifted:
        """`rank`, together with the finding that each mark went into."""
        # Whatever any operating point would flag is measured, so the rows never depend on it.
        measurer = self.measurer(scan, region)
        findings, marks = sifted(scored, measurer, measured_from=self.lowest, limit=limit)
        if region.missing is None:
            return Sifted(findings, marks)
        # Nor does the status: only what every operating point flags explains missing lung.
        sure = findings.probabilities >= self.strictest
        outlines = [outline for row, outline in findings.outlines.items() if sure[row]]
        limits = region.missing.restated(scored.limits, outlines)
        return Sifted(replace(findings, limits=limits), replace(marks, limits=limits))

    def measurer(self, scan: Scan, region: Region) -> Measurer:
        return Measurer(scan, region, self.recipe, self.outliner, self.threads)

    def view_scorer(self, scan: Scan, marks: Marks, evidence: Evidence) -> Scorer:
        """Each expert's uncalibrated probability, for any of the marks in any of the views."""
        recipe, zooms = self.recipe, zooms_for(evidence.diameters_mm, self.recipe)
        pixels = recipe.view_pixels ** (3 if recipe.layout == "3d" else 2) * 3
        per_pass = max(4, PIXELS_PER_PASS // pixels)
        if self.device == "cuda":  # a power of two, which needs no padding
            per_pass = 2 ** (max(1, PIXELS_PER_GPU_PASS // pixels).bit_length() - 1)

        def score(rows: NDArray[np.intp], span: slice) -> NDArray[np.float32]:
            numbers = np.arange(len(self.poses))[span]
            candidates, posed = np.repeat(rows, len(numbers)), np.tile(numbers, len(rows))

            def judged(starts: NDArray[np.intp]) -> NDArray[np.float32]:
                part = slice(starts[0], starts[-1] + per_pass)
                centres_mm, poses = marks.centres_mm[candidates[part]], self.poses[posed[part]]
                views = render_each(scan, centres_mm, poses, recipe, zooms=zooms[candidates[part]])
                passes = np.split(views, starts[1:] - starts[0])
                return np.concatenate([self.experts(each) for each in passes])

            # The passes are the same for any number of threads, and so is every bit of a score.
            # A spline's last bits depend on what is rendered together, so that stays the same too.
            starts, threads = (
                np.arange(0, len(candidates), per_pass),
                self.threads or thread_count(),
            )
            even = threads if recipe.interpolation == "linear" else 1
            renders = even * math.ceil(len(starts) / (even * MOST_PASSES_PER_RENDER))
            runs = np.array_split(starts, min(renders, len(starts)))
            probabilities = np.concatenate(map_threads(judged, runs, threads))
            probabilities = probabilities.reshape(len(rows), len(numbers), -1)
            if not np.isfinite(probabilities).all():
                raise CtsieveError("the model gave scores that are not finite. Train it again.")
            return probabilities

        return score
