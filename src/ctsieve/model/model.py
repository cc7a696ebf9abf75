"""A trained model: load it once, apply it to many scans."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctsieve.candidates.proposer import evidence_at, levels_of, propose
from ctsieve.candidates.regions import search_region
from ctsieve.core.errors import InputError
from ctsieve.core.findings import Findings
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Floats, Scan
from ctsieve.geometry.organ import REGION_SPACING_MM, Region
from ctsieve.geometry.resampling import resampled
from ctsieve.io.scans import as_scan
from ctsieve.model.aggregate import Scorer, StoppingRule, aggregate, view_scorer, zooms_for
from ctsieve.model.card import CARD, EXPERTS, PROPOSER, Card, OperatingPoint, read_card, sha256
from ctsieve.model.domain import acquisition_of, departures
from ctsieve.model.ranking import ranked_findings
from ctsieve.model.sessions import Graph, open_graph, providers_for
from ctsieve.views.poses import Poses

BUNDLED = Path(__file__).parent / "bundled" / "lung-nodule"
EVIDENCE_PEAKS = 1000


def load_model(
    path: str | Path | None = None, *, device: str = "auto", threads: int | None = None
) -> Model:
    """The model in a folder that `train` wrote, or the bundled lung model."""
    folder = BUNDLED if path is None else Path(path)
    card = read_card(folder)
    providers_for(device)
    return Model(folder, card, sha256(folder / CARD), device, threads)


@dataclass(frozen=True, eq=False)
class _Survey:
    """What tier one makes of a scan. `peaks` is empty without a learned proposer."""

    region: Region
    peaks: Marks
    limits: tuple[str, ...]
    seconds: dict[str, float]


@dataclass(frozen=True, eq=False)
class Model:
    """Both tiers and their calibration. `hash` covers the card, and through it every file.

    A scan is a `Scan`, a path, a SimpleITK image, or a pair of array and LPS affine.
    """

    path: Path
    card: Card
    hash: str
    device: str = "auto"
    threads: int | None = None
    _surveys: WeakKeyDictionary[Scan, _Survey] = field(
        default_factory=WeakKeyDictionary, repr=False
    )

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.path, self.card, self.hash, self.device, self.threads)

    def threshold(self, fp_per_scan: float = 1.0) -> OperatingPoint:
        """The stored operating point for a rate of false positives per scan."""
        for point in self.card.operating_points:
            if np.isclose(point.fp_per_scan, fp_per_scan):
                return point
        rates = ", ".join(f"{point.fp_per_scan:g}" for point in self.card.operating_points)
        raise InputError(
            f"the model has no threshold for {fp_per_scan:g} false positives per scan. "
            f"Choose one of {rates}."
        )

    def candidates(self, scan: Any) -> Findings:
        """Tier one's marks, ranked, with its own probability and diameter. None is flagged yet."""
        scan = as_scan(scan)
        survey = self._survey(scan)
        return Findings(**vars(self._candidates(scan, survey)), limits=survey.limits)

    def detect(self, scan: Any, *, fp_per_scan: float = 1.0, all_views: bool = False) -> Findings:
        """The best 100 findings, ranked. Read `limits` before calling a scan clear."""
        point, scan = self.threshold(fp_per_scan), as_scan(scan)
        survey = self._survey(scan)
        scored = self._score(scan, self._candidates(scan, survey), survey, point, all_views)
        return self._rank(scan, scored, survey.region)

    def score(
        self,
        scan: Any,
        marks: Marks | ArrayLike,
        *,
        fp_per_scan: float = 1.0,
        all_views: bool = False,
    ) -> Findings:
        """The same marks, or (N, 3) LPS points, in the same order, with the model's probability."""
        point, scan = self.threshold(fp_per_scan), as_scan(scan)
        marks = _on_scan(marks, scan)
        survey = self._surveys[scan] = self._survey(scan)
        return self._score(scan, marks, survey, point, all_views)

    def rank(self, scan: Any, scored: Findings) -> Findings:
        """What `score` gave, as `detect` would report it: merged, ranked and measured."""
        scan = as_scan(scan)
        survey = self._surveys.pop(scan, None) or self._survey(scan)
        return self._rank(scan, scored, survey.region)

    def view_probabilities(self, scan: Any, marks: Marks | ArrayLike) -> NDArray[np.float32]:
        """Each expert's uncalibrated probability for each view, as (marks, views, experts)."""
        scan = as_scan(scan)
        centres = _on_scan(marks, scan).centres_mm
        if not len(centres):
            return np.zeros((0, len(self._poses), self.card.experts), np.float32)
        zoomed = self.card.recipe.zoom_above_mm is not None
        _, diameters = evidence_at(centres, self._survey(scan).peaks if zoomed else Marks.empty())
        return self._scorer(scan, centres, diameters)(np.arange(len(centres)), slice(None))

    @cached_property
    def _proposer(self) -> Graph | None:
        present = PROPOSER in self.card.files
        return open_graph(self.path / PROPOSER, self.device, self.threads) if present else None

    @cached_property
    def _experts(self) -> Graph:
        return open_graph(self.path / EXPERTS, self.device, self.threads)

    @cached_property
    def _poses(self) -> Poses:
        try:
            return Poses.from_lists(self.card.poses)
        except InputError as error:
            raise InputError(f"{self.path / CARD}: {error}") from error

    def _survey(self, scan: Scan) -> _Survey:
        recipe, peaks = self.card.recipe, Marks.empty()
        seconds: dict[str, float] = {}
        with _timed(seconds, "resample"):
            levels = levels_of(scan, recipe) if self._proposer else [scan]
            coarse = resampled(levels[0], REGION_SPACING_MM)
        with _timed(seconds, "region"):
            region = search_region(scan, recipe.region, coarse=coarse)
            limits = region.limits + departures(acquisition_of(scan, region), self.card.known)
        if self._proposer:
            with _timed(seconds, "propose"):
                limit = max(EVIDENCE_PEAKS, recipe.max_candidates)
                peaks = propose(levels, region, self._proposer, recipe, limit=limit)
        return _Survey(region, peaks, limits, seconds)

    def _candidates(self, scan: Scan, survey: _Survey) -> Marks:
        recipe = self.card.recipe
        if self._proposer:
            return replace(survey.peaks.take(slice(recipe.max_candidates)), columns={})
        if recipe.detector is None:
            raise InputError(
                f"{self.path}: this model is tier two alone, and its task names no detector. "
                "Use `ctsieve score` with your own candidates."
            )
        from ctsieve.candidates.classical import DETECTORS, detect_candidates

        region = survey.region if DETECTORS[recipe.detector].region == recipe.region else None
        with _timed(survey.seconds, "propose"):
            return detect_candidates(scan, recipe.detector, region=region)

    def _scorer(self, scan: Scan, centres_mm: Floats, diameters_mm: Floats) -> Scorer:
        zooms = zooms_for(diameters_mm, self.card.recipe)
        return view_scorer(scan, centres_mm, zooms, self._poses, self._experts, self.card.recipe)

    def _score(
        self, scan: Scan, marks: Marks, survey: _Survey, point: OperatingPoint, all_views: bool
    ) -> Findings:
        seconds = dict(survey.seconds)
        logits, diameters = evidence_at(marks.centres_mm, survey.peaks)

        def calibrate(rows: Any, means: Floats) -> Floats:
            return self.card.calibration.probability(means, logits[rows])

        thresholds = [each.threshold for each in self.card.operating_points]
        rule = StoppingRule(calibrate, thresholds, self.threshold().threshold)
        adaptive = self.card.recipe.adaptive_views and not all_views
        with _timed(seconds, "score"):
            scores = aggregate(
                self._scorer(scan, marks.centres_mm, diameters),
                len(marks),
                len(self._poses),
                settle=rule if adaptive else None,
            )
        probabilities = calibrate(slice(None), scores.means)
        columns: dict[str, NDArray[Any]] = {
            "flagged": probabilities >= point.threshold,
            "spread_views": scores.spread_views,
            "spread_experts": scores.spread_experts,
            "views": scores.views,
        }
        return Findings(
            marks.scan_ids,
            marks.centres_mm,
            np.where(marks.diameters_mm > 0, marks.diameters_mm, diameters),
            probabilities,
            {**marks.columns, **columns},
            survey.limits,
            seconds=seconds,
        )

    def _rank(self, scan: Scan, scored: Findings, region: Region) -> Findings:
        seconds = dict(scored.seconds)
        # Whatever any operating point would flag is measured, so the rows never depend on it.
        lowest = min(point.threshold for point in self.card.operating_points)
        with _timed(seconds, "measure"):
            findings = ranked_findings(scan, scored, region, self.card.recipe, lowest)
        return replace(findings, seconds=seconds)


def _on_scan(marks: Marks | ArrayLike, scan: Scan) -> Marks:
    """The marks, once it is clear that they are this scan's and lie in it."""
    if not isinstance(marks, Marks):
        marks = Marks.of(scan.id, marks)
    if len(set(marks.scan_ids.tolist())) > 1:
        raise InputError("the marks belong to several scans. Pass `marks.by_scan()[scan_id]`.")
    from ctsieve.geometry.coordinates import to_lps

    return to_lps(marks, scan)


@contextmanager
def _timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[stage] = time.perf_counter() - start
