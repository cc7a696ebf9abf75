"""How many batches one core makes, and how long a GPU beside 16 cores would wait for each."""

import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.speed.row import Row
from ctsieve import load_recipe
from ctsieve.phantoms import make_phantom
from ctsieve.training.batching import Ahead
from ctsieve.training.data.cache import LazyScans, StoredScan, open_stored, store_scan
from ctsieve.training.experts.batches import Sampler
from ctsieve.training.experts.examples import EVERY_EXPERT, Examples
from ctsieve.training.experts.steps import step_batch
from ctsieve.training.proposer.batches import CropSampler
from ctsieve.training.schedule import Progress, Schedule
from ctsieve.workers.threads import map_threads, thread_count

CORES, BATCHES, SCANS, CANDIDATES = 16, 60, 3, 600
SCHEDULE = Schedule(10_000)


def expert_batches(scans: list[StoredScan], method: str) -> Callable[[int, float], object]:
    rng, recipe = np.random.default_rng(0), load_recipe(method=method)
    points_mm = np.concatenate([rng.choice(s.region().points_mm(), CANDIDATES) for s in scans])
    rows, ones = np.arange(len(points_mm)), np.ones(len(points_mm))
    examples = Examples(LazyScans(scans), rows // CANDIDATES, points_mm, rows % 9 == 0, ones, ones)
    sampler = Sampler.of(examples, np.full(len(rows), EVERY_EXPERT), recipe)
    return partial(step_batch, sampler, None, SCHEDULE, 0)


def making_seconds(make: Callable[[int, float], object]) -> float:
    """On one core, once the sampling kernel is compiled."""
    for step in range(3 * BATCHES):
        make(step, 0)
    began = time.process_time()
    map_threads(lambda step: make(step, 0), range(BATCHES), thread_count())
    return (time.process_time() - began) / BATCHES


def taking_seconds(make: Callable[[int, float], object]) -> float:
    """The training process's own CPU time for a batch that another process has made."""
    with closing(Ahead(make, SCHEDULE)) as batches:
        began = time.process_time()
        for step in range(BATCHES):
            batches.take(Progress(step))
        return (time.process_time() - began) / BATCHES


def run(work: Path) -> list[Row]:
    recipe, scans, rows = load_recipe(), [], []
    for case in (make_phantom(number=number) for number in range(SCANS)):
        store_scan(case.source, work / case.id, recipe)
        scans.append(open_stored(case, work / case.id, part=0))
    makers = {"the proposer": CropSampler(scans, recipe, 0).batch}
    makers |= {name: expert_batches(scans, name) for name in ("default", "volume", "eun-ae")}
    for name, make in makers.items():
        making, taking = making_seconds(make), taking_seconds(make)
        wait = max(making / (CORES - 1), taking)
        rows.append(
            Row(
                f"Batches of {name}",
                f"{1 / making:.0f} a second and core; receiving one costs {1000 * taking:.1f} ms",
                f"with {CORES} cores and free steps, {1000 * wait:.1f} ms of waiting a step",
                f"{wait / making:.0%} of one core's",
            )
        )
    return rows
