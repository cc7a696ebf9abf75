"""Tier one of a training run: fit the proposer, and list each scan's candidates for tier two."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

import numpy as np

from ctsieve.anatomy.lung import lung_region
from ctsieve.anatomy.region import REGION_SPACING_MM
from ctsieve.candidates.classical import detect_candidates
from ctsieve.candidates.selection import is_selected
from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.geometry.resampling import resampled
from ctsieve.model.masses import mass_evidence, with_masses
from ctsieve.model.scoring import EVIDENCE_PEAKS, Evidence
from ctsieve.model.sessions import Graph, open_graph
from ctsieve.recipe import Recipe
from ctsieve.store.arrays import load_marks, save_marks
from ctsieve.store.keys import content_key, sha256
from ctsieve.training.budget import Budget, Timetable
from ctsieve.training.checkpoint import Progress, checkpoint_of, is_final, progress_in
from ctsieve.training.data.cache import StoredScan, case_key, crops_key, scan_key
from ctsieve.training.data.copies import store_copies
from ctsieve.training.data.labels import near_lesions
from ctsieve.training.data.preparation import counted, store_cases
from ctsieve.training.job import TrainingJob
from ctsieve.training.proposer.fit import fit_proposer
from ctsieve.training.proposer.mining import proposals_for
from ctsieve.training.proposer.targets import OWNED_UP_TO

log = logging.getLogger(__name__)

LEAST_SCANS_SEARCHED = 4
CROSS_FIT_MINUTES = 20.0  # with less, a fold's model is too weak to say anything about the last


@dataclass(frozen=True, eq=False)
class FirstTier:
    """`candidates[n]` belong to `scans[n]`; None if the time ran out before that scan.

    Their columns `logit` and `proposed_mm` are the evidence that `Model.score` would see there.
    """

    scans: Sequence[StoredScan]
    candidates: Sequence[Marks | None]
    graph: Path | None
    folder: Path
    progress: Progress | None  # of the last proposer that was fitted


def first_tier_of(job: TrainingJob) -> tuple[TrainingJob, FirstTier, Timetable]:
    """Do or resume everything before tier two. The job comes back with the levels that it needs.

    The work is kept under a name that changes with its inputs, and recipes that agree share it.
    The time limit is no part of the name, so a training that is given more time goes on.
    """
    job = _with_needed_levels(job)
    scan_keys = [scan_key(case) for case in job.cases]
    inputs = content_key(
        [case_key(case, key) for case, key in zip(job.cases, scan_keys, strict=True)],
        crops_key(job.crops),
        job.seed,
        job.mode,
        job.parent and job.parent.hash,
    )
    job = _with_affordable_rounds(job, job.work / f"single-fit-{inputs}")
    folder = job.work / f"tier-one-{content_key(inputs, job.recipe.tier_one_fields())}"
    record = folder / f"timetable-{content_key(job.recipe)}.json"
    timetable = Timetable(job.budget, job.time_shares(), record)

    scans = store_cases(job, scan_keys)
    if timetable.budget.spent_seconds > job.budget.seconds / 2:
        log.warning("reading the scans took over half of --minutes; the model will be weak")
    if job.blends or job.grows_tumours:
        with timetable.stage("blending") as budget:
            scans += store_copies(job, scans, folder / "copies", budget)
    first = _fitted(job, scans, folder, timetable)
    timetable.charge_shared(folder / f"cost-{job.budget.seconds:g}.json")
    return job, first, timetable


def _with_affordable_rounds(job: TrainingJob, marker: Path) -> TrainingJob:
    """A training that began as a single fit stays one, as its weights have seen every fold."""
    if not (job.recipe.cross_fit and job.trains_networks):
        return job
    if job.budget.seconds < 60 * CROSS_FIT_MINUTES:
        log.info("too little time for folds: some patients are held out of one fit")
        marker.touch()
    elif job.budget.is_limited and marker.exists():
        log.info("going on with the single fit that a shorter --minutes began")
    else:
        return job
    return replace(job, recipe=job.recipe.changed(cross_fit=False))


def _with_needed_levels(job: TrainingJob) -> TrainingJob:
    """A level that would never see a lesion of its size cannot be trained, so it is left out."""
    has_masses = job.grows_tumours or (job.blends and job.recipe.mass_share)
    if job.parent or not job.fits_proposer or has_masses:
        return job
    sizes = [size for case in job.cases for size in case.lesions.diameters_mm]
    largest = max([*sizes, *(crop.diameter_mm for crop in job.crops)], default=0)
    spacings = job.recipe.proposer_spacings_mm
    count = 1 + sum(largest > OWNED_UP_TO * spacing for spacing in spacings[:-1])
    return replace(job, recipe=job.recipe.changed(proposer_spacings_mm=spacings[:count]))


def _fitted(
    job: TrainingJob, scans: Sequence[StoredScan], folder: Path, timetable: Timetable
) -> FirstTier:
    graphs: dict[int, Path | None] = dict.fromkeys(job.parts, job.inherited_proposer)
    last, progress = job.inherited_proposer, None
    for one in job.rounds if job.fits_proposer else ():
        graph = folder / f"proposer-{one.name.replace(' ', '-')}.onnx"
        if is_final(graph, job.budget.seconds):
            timetable.skip(f"proposer, {one.name}")
        else:
            with timetable.stage(f"proposer, {one.name}") as budget:
                fit_proposer(
                    f"proposer, {one.name}",
                    [scan for scan in scans if scan.part in one.parts],
                    [scan for scan in scans if scan.part == one.held],
                    job.recipe,
                    graph=graph,
                    steps=max(1, round(job.recipe.proposer_steps * one.effort)),
                    budget=budget,
                    seed=job.seed + job.rounds.index(one),
                    device=job.device,
                    start_from=last if one.held is None else job.inherited_proposer,
                )
        last, progress = graph, progress_in(checkpoint_of(graph))
        if len(job.rounds) == 1:
            graphs = dict.fromkeys(job.parts, graph)
        elif one.held is not None:
            graphs[one.held] = graph  # a scan's candidates come from one that has not seen it
    name = content_key([graph and sha256(graph) for graph in graphs.values()])
    with timetable.stage("candidates") as budget:
        candidates = _all_candidates(job, scans, graphs, folder / f"candidates-{name}", budget)
    return FirstTier(scans, candidates, last, folder, progress)


def _all_candidates(
    job: TrainingJob,
    scans: Sequence[StoredScan],
    graphs: dict[int, Path | None],
    folder: Path,
    budget: Budget,
) -> list[Marks | None]:
    networks = {part: open_graph(graph) if graph else None for part, graph in graphs.items()}
    found: list[Marks | None] = [None] * len(scans)
    done = folder / f"done-{budget.limit_seconds:g}"
    closed = done.exists()
    for number, row in counted("candidates", list(enumerate(_fair_order(scans)))):
        scan, path = scans[row], folder / f"{row}.npz"
        if job.has_candidates and networks[scan.part] is None:
            found[row] = candidates_of(scan, None, job.recipe, given=True)
        elif path.exists():
            found[row] = load_marks(path, scan.case.id)
        elif not closed and not (budget.is_spent and number >= LEAST_SCANS_SEARCHED):
            marks = candidates_of(scan, networks[scan.part], job.recipe, given=job.has_candidates)
            save_marks(marks, path)
            found[row] = marks
    folder.mkdir(parents=True, exist_ok=True)
    done.touch()
    return found


def _fair_order(scans: Sequence[StoredScan]) -> list[int]:
    """The parts in turn, and the most telling scans first, in case the time runs out."""
    rows = sorted(
        range(len(scans)),
        key=lambda row: (
            not scans[row].case.fully_annotated,
            scans[row].case.sub_volume,
            not len(scans[row].case.lesions),
        ),
    )
    parts = sorted({scan.part for scan in scans})
    turns = zip_longest(*([row for row in rows if scans[row].part == part] for part in parts))
    return [row for turn in turns for row in turn if row is not None]


def candidates_of(scan: StoredScan, network: Graph | None, recipe: Recipe, *, given: bool) -> Marks:
    """The case's own list if it is `given`, or else those that `detect` would score."""
    case, peaks, lungs = scan.case, Marks.empty(), None
    if recipe.region == "lung" and network is not None and not (scan.copy_of or case.sub_volume):
        lungs = lung_region(resampled(scan.level(0), REGION_SPACING_MM))
    if network is not None:
        peaks = proposals_for(scan, network, recipe, max(EVIDENCE_PEAKS, recipe.max_candidates))
        peaks = with_masses(peaks, case.id, lungs.missing if lungs else None)
    if given:
        marks = case.candidates if case.candidates is not None else Marks.empty()
    elif network is not None:
        # Marks on blended lesions would crowd out the false ones that a real scan has room for.
        counts = ~near_lesions(peaks, case.lesions.take(~scan.is_real), recipe)
        chosen = np.cumsum(counts) <= recipe.max_candidates
        chosen[counts] = is_selected(peaks.take(counts), recipe.max_candidates)
        marks = peaks.take(chosen)
    elif recipe.detector is not None:
        marks = detect_candidates(scan.scan(), recipe.detector)
    else:
        raise InputError(
            f"task {recipe.task} names no classical detector, and a learned one needs fully "
            "annotated scans. Add such scans, or a candidates.csv."
        )
    evidence = Evidence.at(marks, peaks)
    columns = {"logit": evidence.logits, "proposed_mm": evidence.diameters_mm}
    if lungs and (
        masses := mass_evidence(scan.scan(), lungs, marks.centres_mm, evidence.diameters_mm)
    ):
        columns |= masses._asdict()
    if "class" in marks.columns:
        columns["class"] = marks.columns["class"].astype(float)
    return replace(marks, columns=columns)
