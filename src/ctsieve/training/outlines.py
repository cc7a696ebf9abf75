"""The outliner of a training run: fitted where there are masks to learn from, or inherited."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ctsieve.model.card import OUTLINER
from ctsieve.store.keys import content_key
from ctsieve.training.budget import Timetable
from ctsieve.training.checkpoint import is_final
from ctsieve.training.data.cache import StoredScan
from ctsieve.training.data.keys import crops_key
from ctsieve.training.extending import folder_for
from ctsieve.training.job import TrainingJob, can_host
from ctsieve.training.outliner.fit import fit_outliner


def outliner_of(job: TrainingJob, scans: Sequence[StoredScan], timetable: Timetable) -> Path | None:
    """The model's graph. Without one, it will outline by thresholds."""
    inherited = job.inherited(OUTLINER)
    if not job.fits_outliner:
        return inherited
    chests = [scan for scan in scans if can_host(scan.case) and not scan.copy_of]
    steps, parent = job.recipe.outliner_steps, job.parent and job.parent.hash
    hosts = [scan.folder.name for scan in chests]
    name = content_key(crops_key(job.outlined, job.store.notes), hosts, job.seed, parent)
    graph = folder_for(job.work / f"outliner-{name}", [steps], extends=job.extends) / OUTLINER
    if is_final(graph, job.budget.seconds):
        timetable.skip("outliner")
        return graph
    with timetable.stage("outliner") as budget:
        fit_outliner(
            "outliner",
            job.outlined,
            graph=graph,
            steps=steps,
            budget=budget,
            seed=job.seed,
            device=job.device,
            start_from=inherited,
            chests=(scan.scan() for scan in chests),
        )
    return graph
