"""Tier one of a training run: fit the proposer, and list each scan's candidates for tier two."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path

from ctsieve.core.marks import Marks
from ctsieve.model.sessions import Graph, open_proposer
from ctsieve.store.arrays import load_marks, save_marks
from ctsieve.store.keys import content_key, sha256
from ctsieve.training.budget import Budget, Timetable
from ctsieve.training.checkpoint import checkpoint_of, is_final, progress_in
from ctsieve.training.copies import store_copies
from ctsieve.training.data.cache import StoredScan
from ctsieve.training.data.keys import case_key, crops_key
from ctsieve.training.data.preparation import Prepared, opened
from ctsieve.training.extending import folder_for
from ctsieve.training.job import TrainingJob
from ctsieve.training.proposer.fit import fit_proposer
from ctsieve.training.proposer.searching import Search, candidates_of, searched
from ctsieve.training.proposer.targets import OWNED_UP_TO
from ctsieve.training.schedule import Progress
from ctsieve.training.workers import counted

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
    part_graphs: Mapping[int, Path | None] = field(default_factory=dict)  # behind the candidates


def first_tier_of(
    job: TrainingJob, prepared: Mapping[str, Prepared]
) -> tuple[TrainingJob, FirstTier, Timetable]:
    """Do or resume everything before tier two. The job comes back with the levels that it needs.

    The work is kept under a name that changes with its inputs, and recipes that agree share it.
    Neither time nor steps are part of the name, so a training that is given more goes on.
    """
    job = _with_needed_levels(job)
    inputs = content_key(
        [case_key(case, prepared[case.id].key) for case in job.cases],
        crops_key(job.crops, job.store.notes),
        job.seed,
        job.mode,
        job.parent and job.parent.hash,
    )
    job = _with_affordable_rounds(job, job.work / f"single-fit-{inputs}")
    fields = job.recipe.tier_one_fields()
    steps = fields.pop("proposer_steps")
    folder = job.work / f"tier-one-{content_key(inputs, fields)}"
    record = folder / f"timetable-{content_key(job.recipe)}.json"
    timetable = Timetable(job.budget, job.time_shares(), record)

    scans = [opened(case, prepared[case.id], job.part_of(case.patient_id)) for case in job.cases]
    if timetable.budget.spent_seconds > job.budget.seconds / 2:
        log.warning("reading the scans took over half of --minutes; the model will be weak")
    if job.blends or job.grows_tumours:
        with timetable.stage("blending") as budget:
            scans += store_copies(job, scans, folder / "copies", budget)
    # A time limit takes the place of the steps, so those cannot make a training longer.
    home = folder_for(folder, [steps], extends=job.extends and not job.budget.is_limited)
    first = _fitted(job, scans, folder, home, timetable)
    timetable.charge_shared(home / f"cost-{job.budget.seconds:g}.json")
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
    job: TrainingJob, scans: Sequence[StoredScan], folder: Path, home: Path, timetable: Timetable
) -> FirstTier:
    """The proposers lie in `home`."""
    graphs: dict[int, Path | None] = dict.fromkeys(job.parts, job.inherited_proposer)
    last, progress = job.inherited_proposer, None
    for one in job.rounds if job.fits_proposer else ():
        graph = home / f"proposer-{one.name.replace(' ', '-')}.onnx"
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
                    runner=job.runner,
                )
        last, progress = graph, progress_in(checkpoint_of(graph))
        if len(job.rounds) == 1:
            graphs = dict.fromkeys(job.parts, graph)
        elif one.held is not None:
            graphs[one.held] = graph  # a scan's candidates come from one that has not seen it
    name = content_key([graph and sha256(graph) for graph in graphs.values()])
    with timetable.stage("candidates") as budget:
        candidates = _all_candidates(job, scans, graphs, folder / f"candidates-{name}", budget)
    return FirstTier(scans, candidates, last, folder, progress, graphs)


def _all_candidates(
    job: TrainingJob,
    scans: Sequence[StoredScan],
    graphs: dict[int, Path | None],
    folder: Path,
    budget: Budget,
) -> list[Marks | None]:
    on_gpu = job.device_name == "cuda"
    proposers: dict[int, Path | Graph | None] = {
        part: open_proposer(graph, job.recipe, "cuda") if graph and on_gpu else graph
        for part, graph in graphs.items()
    }
    searches = [Search(s, job.recipe, proposers[s.part], job.has_candidates) for s in scans]
    if not job.is_searched:
        return list(map(candidates_of, searches))
    paths = [folder / f"{row}.npz" for row in range(len(scans))]
    done = folder / f"done-{budget.limit_seconds:g}"
    rows = [] if done.exists() else [row for row in _fair_order(scans) if not paths[row].exists()]
    waiting = [searches[row] for row in rows]
    with closing(searched(candidates_of, waiting, job.runner, on_gpu=on_gpu)) as found:
        for number, row in enumerate(counted("candidates", rows), len(scans) - len(rows)):
            if budget.is_spent and number >= LEAST_SCANS_SEARCHED:
                break
            save_marks(next(found), paths[row])
    folder.mkdir(parents=True, exist_ok=True)
    done.touch()
    return [
        load_marks(path, scan.case.id) if path.exists() else None
        for scan, path in zip(scans, paths, strict=True)
    ]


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
