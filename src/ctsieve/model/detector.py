"""A trained model: load it once, apply it to many scans."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctsieve.anatomy.header_checks import scan_limits
from ctsieve.anatomy.region import REGION_SPACING_MM, Region
from ctsieve.candidates.proposer import levels_of, propose
from ctsieve.candidates.regions import known_region
from ctsieve.candidates.selection import PLAUSIBLE_LOGIT, is_selected, selection_limits
from ctsieve.core.dataset import ScanSource
from ctsieve.core.errors import InputError
from ctsieve.core.findings import INCOMING, OWN, Findings
from ctsieve.core.limits import Limit, LimitKind
from ctsieve.core.marks import Marks
from ctsieve.core.model_id import ModelId
from ctsieve.core.scan import Floats, Scan
from ctsieve.core.timing import timed
from ctsieve.geometry.coordinates import to_lps
from ctsieve.geometry.resampling import resampled
from ctsieve.geometry.strays import candidates_in_lps
from ctsieve.io.marks import as_marks
from ctsieve.io.scans import as_scan
from ctsieve.measure.measurement import Measurement
from ctsieve.model.card import (
    CARD,
    EXPERTS,
    OUTLINER,
    PROPOSER,
    REJECTION_FILTER,
    Card,
    OperatingPoint,
    read_card,
)
from ctsieve.model.domain import acquisition_of, departures
from ctsieve.model.incoming import read_incoming
from ctsieve.model.masses import mass_evidence, with_masses
from ctsieve.model.ranking import Sifted
from ctsieve.model.rejection_filter import RejectionFilter
from ctsieve.model.scoring import EVIDENCE_PEAKS, Evidence, TierTwo, operating_point
from ctsieve.model.seen import picture_key, tags_of
from ctsieve.model.sessions import Graph, device_used, open_experts, open_outliner, open_proposer
from ctsieve.store.keys import sha256
from ctsieve.views.poses import Poses
from ctsieve.workers.threads import in_background, thread_count

BUNDLED = Path(__file__).parent / "bundled" / "lung-nodule"


def load_model(
    path: str | Path | None = None, *, device: str = "auto", threads: int | None = None
) -> Model:
    """The model in a folder that `train` wrote, or the bundled lung model."""
    folder = BUNDLED if path is None else Path(path)
    card = read_card(folder)
    used = device_used(device, card.flops_per_view * card.recipe.view_count)
    return Model(folder, card, sha256(folder / CARD), used, threads)


@dataclass(frozen=True, eq=False)
class Proposals:
    """What tier one makes of a scan. `peaks` is empty without a learned proposer."""

    region: Region
    peaks: Marks
    limits: tuple[Limit, ...]
    seconds: dict[str, float]

    def evidence(self, scan: Scan, marks: Marks) -> Evidence:
        """What the peaks and the shape of the lungs say of any marks in the scan."""
        evidence = Evidence.at(marks, self.peaks)
        masses = mass_evidence(scan, self.region, marks.centres_mm, evidence.diameters_mm)
        return evidence._replace(masses=masses)


@dataclass(frozen=True, eq=False)
class Model:
    """Both tiers and their calibration. `hash` covers the card, and through it every file.

    A scan is a `Scan`, a path, a pair of array and LPS affine, or an image of nibabel, MONAI,
    TorchIO or SimpleITK. `device` is where the networks run: `cpu` or `cuda`.
    """

    path: Path
    card: Card
    hash: str
    device: str = "cpu"
    threads: int | None = None
    _surveys: WeakKeyDictionary[Scan, Proposals] = field(
        default_factory=WeakKeyDictionary, repr=False
    )
    _proposers: dict[int, Graph] = field(default_factory=dict, init=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.path, self.card, self.hash, self.device, self.threads)

    @property
    def id(self) -> ModelId:
        """The name, version and hash by which runs and reports cite the model."""
        return ModelId.of(self.hash, self.card.name, self.card.version)

    def threshold(self, fp_per_scan: float = 1.0) -> OperatingPoint:
        """The stored operating point for a rate of false positives per scan."""
        return operating_point(self.card.operating_points, fp_per_scan)

    def candidates(self, scan: Any) -> Findings:
        """Tier one's marks, ranked, with its own probability and diameter. None is flagged yet."""
        scan = as_scan(scan)
        return self.proposals(scan, self.survey(scan))

    def detect(self, scan: Any, *, fp_per_scan: float = 1.0, all_views: bool = False) -> Findings:
        """The findings, ranked. Read `limits` before calling a scan clear.

        They are all that any operating point flags, and the next best up to 100 in all.
        """
        self.threshold(fp_per_scan)
        scan = as_scan(scan)
        survey = self.survey(scan)
        candidates = self.proposals(scan, survey)
        scored = self._score(scan, candidates, survey, fp_per_scan, all_views)
        limits = candidates.limits + self._classical_cap(scored)
        return self._sift(scan, replace(scored, limits=limits), survey.region).findings

    def score(
        self,
        scan: Any,
        marks: Marks | ArrayLike,
        *,
        fp_per_scan: float = 1.0,
        all_views: bool = False,
        input_scores: str = "auto",
    ) -> Findings:
        """The same marks, or (N, 3) LPS points, in the same order, with a new probability.

        The marks' own probabilities are fused with the model's. `input_scores` names their scale:
        `probability`, `percent`, `logit`, `order`, `reversed` or `ignore`.
        """
        self.threshold(fp_per_scan)
        scan = as_scan(scan)
        marks = candidates_in_lps(_of_one_scan(marks, scan), scan)
        incoming = read_incoming(marks, input_scores)[1]
        survey = self._surveys[scan] = self.survey(scan)
        inside = scan.contains(marks.centres_mm)
        scored = self._score(
            scan, marks.take(inside), survey, fp_per_scan, all_views, incoming[inside]
        )
        return scored if inside.all() else self._with_strays(scored, marks, inside, incoming)

    def rank(self, scan: Any, scored: Findings) -> Findings:
        """What `score` gave, as `detect` would report it: merged, ranked and measured."""
        return self.sift(scan, scored).findings

    def sift(self, scan: Any, scored: Findings) -> Sifted:
        """The findings of `rank`, and the marks again, of which one for each lesion is flagged.

        Their column `finding` has the number of the finding that each went into, from 1, or 0.
        """
        scan = as_scan(scan)
        survey = self._surveys.pop(scan, None) or self.survey(scan)
        return self._sift(scan, scored, survey.region)

    def measure(
        self, scan: Any, points: Marks | ArrayLike, diameters_mm: ArrayLike | None = None
    ) -> list[Measurement]:
        """The lesion at each of some marks or (N, 3) LPS points, measured as `detect` would.

        `diameters_mm` are rough sizes, one for all or one for each, and NaN where unknown. Without
        them, marks give their own. Nothing is scored, merged or left out.
        """
        scan = as_scan(scan)
        marks = _on_scan(points, scan)
        hints = np.asarray(marks.diameters_mm if diameters_mm is None else diameters_mm, float)
        if hints.shape not in ((), (len(marks),)):
            raise InputError(
                f"expected one diameter, or one for each of the {len(marks)} points, "
                f"got shape {hints.shape}."
            )
        measurer = self.tier_two.measurer(scan, known_region(scan, self.card.recipe.region))
        found = measurer.at_each(marks.centres_mm, np.broadcast_to(hints, len(marks)))
        return measurer.placed(found, marks.centres_mm)

    def has_seen(self, scan: Scan, source: ScanSource | None = None, *, picture: str = "") -> bool:
        """Whether the model learned from this scan, or from any part of its series.

        Pass `picture`, the key of the scan's voxels, if you have it.
        """
        ids = (scan.id, source.series_uid if source else None)
        return not tags_of([picture or picture_key(scan)], ids).isdisjoint(self.card.scan_tags)

    def view_probabilities(self, scan: Any, marks: Marks | ArrayLike) -> NDArray[np.float32]:
        """Each expert's uncalibrated probability for each view, as (marks, views, experts)."""
        scan = as_scan(scan)
        marks = _on_scan(marks, scan)
        if not len(marks):
            return np.zeros((0, len(self.tier_two.poses), self.card.experts), np.float32)
        zoomed = self.card.recipe.zoom_above_mm is not None
        evidence = Evidence.at(marks, self.survey(scan).peaks if zoomed else Marks.empty())
        return self.tier_two.view_scorer(scan, marks, evidence)(np.arange(len(marks)), slice(None))

    @property
    def _proposer(self) -> Graph | None:
        """A session's threads are fixed, and a long-lived worker's share of the cores is not."""
        threads = (self.threads or thread_count()) if self.device == "cpu" else 1
        graph = self._proposers.get(threads)
        if graph is None and PROPOSER in self.card.files:
            self._proposers.clear()
            graph = open_proposer(self.path / PROPOSER, self.card.recipe, self.device, threads)
            self._proposers[threads] = graph
        return graph

    @cached_property
    def tier_two(self) -> TierTwo:
        card = self.card
        try:
            poses = Poses.from_lists(card.poses)
        except InputError as error:
            raise InputError(f"{self.path / CARD}: {error}") from error
        return TierTwo(
            card.recipe,
            poses,
            open_experts(self.path / EXPERTS, card.recipe, card.experts, self.device),
            card.calibration,
            card.operating_points,
            open_outliner(self.path / OUTLINER, self.device) if OUTLINER in card.files else None,
            card.fusion,
            RejectionFilter.load(self.path / REJECTION_FILTER)
            if REJECTION_FILTER in card.files
            else None,
            self.threads,
            self.device,
        )

    def survey(self, scan: Scan) -> Proposals:
        """The search region and, with a learned proposer, its peaks.

        The weak peaks serve only as evidence for others' marks.
        """
        recipe, peaks = self.card.recipe, Marks.empty()
        seconds: dict[str, float] = {}
        with timed(seconds, "resample"):
            levels = levels_of(scan, recipe) if self._proposer else [scan]
            coarse = resampled(levels[0], REGION_SPACING_MM)
        with timed(seconds, "region"):
            region = known_region(scan, recipe.region, coarse=coarse, anew=True)
            lungs = region if recipe.region == "lung" else None
            own_limits = in_background(lambda: scan_limits(scan, lungs))
            limits = region.limits + departures(acquisition_of(scan, region), self.card.known)
        if self._proposer:
            with timed(seconds, "propose"):
                limit = max(EVIDENCE_PEAKS, recipe.max_candidates)
                peaks = propose(
                    levels, region, self._proposer, recipe, limit=limit, all_above=PLAUSIBLE_LOGIT
                )
                peaks = with_masses(peaks, scan.id, region.missing)
        return Proposals(region, peaks, own_limits() + limits, seconds)

    def proposals(self, scan: Scan, survey: Proposals) -> Findings:
        """The candidates that `detect` scores: the best peaks, or the classical detector's.

        Their `limits` are the scan's, and say so if there were too many to keep.
        """
        recipe = self.card.recipe
        if self._proposer:
            marks = survey.peaks.take(is_selected(survey.peaks, recipe.max_candidates))
            limits = survey.limits + selection_limits(survey.peaks)
            return Findings(**vars(replace(marks, columns={})), limits=limits)
        if recipe.detector is None:
            raise InputError(
                f"{self.path}: this model is tier two alone, and its task names no detector. "
                "Use `ctsieve score` with your own candidates."
            )
        from ctsieve.candidates.classical import DETECTORS, detect_candidates

        region = survey.region if DETECTORS[recipe.detector].region == recipe.region else None
        with timed(survey.seconds, "propose"):
            marks = detect_candidates(scan, recipe.detector, region=region)
        return Findings(**vars(marks), limits=survey.limits)

    def _classical_cap(self, scored: Findings) -> tuple[Limit, ...]:
        """A classical detector gives a fixed number of marks, and as a rule few are lesions."""
        if self._proposer or self.card.recipe.detector is None:
            return ()
        from ctsieve.candidates.classical import DETECTORS

        most = DETECTORS[self.card.recipe.detector].most
        if (scored.probabilities >= self.tier_two.strictest).sum() < most / 2:
            return ()
        sentence = f"Lesions fill most of the detector's {most} candidates, so there may be more."
        return (LimitKind.UNSCORED.saying(sentence),)

    def _score(
        self,
        scan: Scan,
        marks: Marks,
        survey: Proposals,
        fp_per_scan: float,
        all_views: bool,
        incoming: Floats | None = None,
    ) -> Findings:
        seconds, evidence = dict(survey.seconds), survey.evidence(scan, marks)
        with timed(seconds, "score"):
            scored = self.tier_two.score(
                scan,
                marks,
                evidence if incoming is None else evidence.with_incoming(incoming),
                fp_per_scan=fp_per_scan,
                views=len(self.tier_two.poses) if all_views else None,
            )
        return replace(scored, limits=survey.limits, seconds=seconds)

    def _with_strays(
        self, scored: Findings, marks: Marks, inside: NDArray[np.bool_], incoming: Floats
    ) -> Findings:
        """The model sees nothing at a stray, so only its own score is left. It is never flagged."""

        def filled(values: NDArray[Any], others: NDArray[Any]) -> NDArray[Any]:
            result = others.astype(values.dtype)
            result[inside] = values
            return result

        nothing = np.zeros(len(marks))
        added = ("flagged", "spread_views", "spread_experts", "views", OWN)
        columns = {name: filled(scored.columns[name], nothing) for name in added}
        unseen = self.tier_two.fusion_in_use.probability(nothing, incoming)
        limit = LimitKind.UNSCORED.saying(
            f"{(~inside).sum():,} of the {len(marks):,} candidates lie outside the scan and were "
            "not examined. It may have lost slices since your detector saw it."
        )
        return replace(
            scored,
            scan_ids=marks.scan_ids,
            centres_mm=marks.centres_mm,
            diameters_mm=filled(scored.diameters_mm, marks.diameters_mm),
            probabilities=filled(scored.probabilities, unseen),
            columns={**marks.columns, **columns, INCOMING: incoming},
            limits=(*scored.limits, limit),
        )

    def _sift(self, scan: Scan, scored: Findings, region: Region) -> Sifted:
        seconds = dict(scored.seconds)
        with timed(seconds, "measure"):
            findings, marks = self.tier_two.sift(scan, scored, region)
        return Sifted(replace(findings, seconds=seconds), marks)


def _on_scan(marks: Marks | ArrayLike, scan: Scan) -> Marks:
    """The marks, once it is clear that they are this scan's and lie in it."""
    return to_lps(_of_one_scan(marks, scan), scan)


def _of_one_scan(marks: Marks | ArrayLike, scan: Scan) -> Marks:
    marks = as_marks(marks, scan.id)
    if len(set(marks.scan_ids.tolist())) > 1:
        raise InputError("the marks belong to several scans. Pass `marks.by_scan()[scan_id]`.")
    return marks
