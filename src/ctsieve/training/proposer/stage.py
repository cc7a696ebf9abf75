"""Tier one of a training run: fit the proposer, and list each scan's candidates for tier two."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

import numpy as np

from ctsieve.candidates.proposer import MOST_PEAKS, evidence_at
from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.model.sessions import Graph, open_graph
from ctsieve.recipe import Recipe
from ctsieve.training.clock import Clock
from ctsieve.training.data.cache import StoredScan, load_marks, save_marks
from ctsieve.training.data.labels import near_lesions
from ctsieve.training.data.preparation import counted
from ctsieve.training.job import Job, Round
from ctsieve.training.proposer.fit import fit_proposer, proposals_for

FOLD_EFFORT = 0.16  # of the steps, for each of the two folds; the last round goes on from one
LEAST_SCANS_SEARCHED = 4


@dataclass(frozen=True, eq=False)
class FirstTier:
    """`candidates[n]` belong to `scans[n]`; None if the time ran out before that scan.

    Their `logit` column and their diameters are what `Model.score` would see at those points.
    """

    scans: Sequence[StoredScan]
    candidates: Sequence[Marks | None]
    graph: Path | None
    folder: Path
    data_wait_share: float


def effort(job: Job, one: Round) -> float:
    """A round's share of the steps or of the time."""
    if len(job.rounds) == 1:
        return 1.0
    return 1 - 2 * FOLD_EFFORT if one.held is None else FOLD_EFFORT


def fit_first_tier(job: Job, scans: Sequence[StoredScan], folder: Path, clock: Clock) -> FirstTier:
    graphs: dict[int, Path | None] = dict.fromkeys((0, 1), job.inherited_proposer)
    last, waited = job.inherited_proposer, 0.0
    for one in job.rounds if job.fits_proposer else ():
        graph = folder / f"proposer-{one.name.replace(' ', '-')}.onnx"
        if graph.exists():
            clock.skip(f"proposer, {one.name}")
        else:
            with clock.stage(f"proposer, {one.name}") as seconds:
                waited = fit_proposer(
                    f"proposer, {one.name}",
                    [scan for scan in scans if scan.part in one.parts],
                    [scan for scan in scans if scan.part == one.held],
                    job.recipe,
                    graph=graph,
                    steps=max(1, round(job.recipe.proposer_steps * effort(job, one))),
                    seconds=seconds,
                    seed=job.seed + job.rounds.index(one),
                    device=job.device,
                    start_from=last if one.held is None else job.inherited_proposer,
                ).data_wait_share
        last = graph
        if len(job.rounds) == 1:
            graphs = dict.fromkeys((0, 1), graph)
        elif one.held is not None:
            graphs[one.held] = graph  # so that a scan's candidates come from a stranger to it
    with clock.stage("candidates") as seconds:
        candidates = _all_candidates(job, scans, graphs, folder / "candidates", seconds)
    return FirstTier(scans, candidates, last, folder, waited)


def _all_candidates(
    job: Job,
    scans: Sequence[StoredScan],
    graphs: dict[int, Path | None],
    folder: Path,
    seconds: float | None,
) -> list[Marks | None]:
    networks = {part: open_graph(graph) if graph else None for part, graph in graphs.items()}
    found: list[Marks | None] = [None] * len(scans)
    start, closed = time.monotonic(), (folder / "done").exists()
    for number, row in counted("candidates", list(enumerate(_fair_order(scans)))):
        scan, path = scans[row], folder / f"{row}.npz"
        late = seconds is not None and time.monotonic() - start > seconds
        if job.has_candidates and networks[scan.part] is None:
            found[row] = _candidates(scan, None, job.recipe, given=True)
        elif path.exists():
            found[row] = load_marks(path, scan.case.id)
        elif not closed and not (late and number >= LEAST_SCANS_SEARCHED):
            marks = _candidates(scan, networks[scan.part], job.recipe, given=job.has_candidates)
            save_marks(marks, path)
            found[row] = marks
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "done").touch()
    return found


def _fair_order(scans: Sequence[StoredScan]) -> list[int]:
    """The parts in turn, and the most telling scans first, in case the time runs out."""
    rows = sorted(
        range(len(scans)),
        key=lambda row: (not scans[row].case.fully_annotated, not len(scans[row].case.lesions)),
    )
    turns = zip_longest(*([row for row in rows if scans[row].part == part] for part in (0, 1)))
    return [row for turn in turns for row in turn if row is not None]


def _candidates(scan: StoredScan, network: Graph | None, recipe: Recipe, *, given: bool) -> Marks:
    case, peaks = scan.case, Marks.empty()
    if network is not None:
        peaks = proposals_for(scan, network, recipe, max(MOST_PEAKS, recipe.max_candidates))
        # Marks on blended lesions would crowd out the false ones that a real scan has room for.
        counts = ~near_lesions(peaks, case.lesions.take(~scan.is_real), recipe)
        peaks = peaks.take(np.cumsum(counts) <= recipe.max_candidates)
    if given:
        marks = case.candidates if case.candidates is not None else Marks.empty()
    elif network is not None:
        marks = peaks
    elif recipe.detector is not None:
        from ctsieve.candidates.classical import detect_candidates

        marks = detect_candidates(scan.scan(), recipe.detector)
    else:
        raise InputError(
            f"task {recipe.task} names no classical detector, and a learned one needs fully "
            "annotated scans. Add such scans, or a candidates.csv."
        )
    logits, diameters = evidence_at(marks.centres_mm, peaks)
    columns = {"logit": logits}
    if "class" in marks.columns:
        columns["class"] = marks.columns["class"].astype(float)
    return replace(marks, diameters_mm=diameters, columns=columns)
