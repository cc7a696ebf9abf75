"""The time and the disk space that a training will take, roughly, before it starts."""

from __future__ import annotations

import logging
import math
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ctsieve.measure.window import SIZE
from ctsieve.networks.building import build_members, placed
from ctsieve.networks.devices import half_precision, is_gpu
from ctsieve.networks.experts import Network
from ctsieve.networks.outliner import Outliner
from ctsieve.networks.proposer import build_proposer
from ctsieve.training.batching import MOST_THREADS
from ctsieve.training.copies import copy_counts
from ctsieve.training.data.cache import open_stored
from ctsieve.training.data.preparation import Preparation, Prepared, prepare_each
from ctsieve.training.experts.autoencoder import Autoencoder
from ctsieve.training.experts.categories import FALLBACK_EXPERTS
from ctsieve.training.experts.member import make_schedule
from ctsieve.training.experts.steps import AUTOENCODER_BATCH
from ctsieve.training.job import TrainingJob
from ctsieve.training.outliner.batches import BATCH
from ctsieve.training.proposer.fit import CHECKS
from ctsieve.training.proposer.mining import scans_per_round
from ctsieve.training.proposer.targets import CROP
from ctsieve.training.workers import JobRunner
from ctsieve.views.grids import view_shape
from ctsieve.workers.threads import thread_count

log = logging.getLogger(__name__)

SAMPLE = 3  # of the whole scans, and of the sub-volumes
LEAST_TIMED_STEPS = 100  # fewer take less than the estimate's error
# On one core of a server of today: for a voxel that is stored, one that is sampled, and a scan.
PREPARING_SECONDS, SAMPLING_SECONDS, SCAN_SECONDS = 15e-9, 35e-9, 0.02
COPYING_SECONDS, COPY_SHARE = 60e-9, 0.6  # a copy is cut to its organ
SEARCHED_SHARE = 0.4  # of a level, the box around the organ
PASSES_PER_STEP = 3  # learning from an example costs as much as judging it so often


@dataclass(frozen=True)
class Estimate:
    """`seconds` and `own_bytes` are those of one training. Several may share the scans."""

    seconds: float
    own_bytes: float
    scan_seconds: float
    scan_bytes: float

    def with_another(self, other: Estimate) -> Estimate:
        return Estimate(
            self.seconds + other.seconds,
            self.own_bytes + other.own_bytes,
            max(self.scan_seconds, other.scan_seconds),
            max(self.scan_bytes, other.scan_bytes),
        )


@dataclass(frozen=True)
class _Sizes:
    """Of some scans: their number, and the mean of their voxels, stored and on the finest level."""

    count: int
    stored: float
    level: float


def estimate_of(job: TrainingJob, scored: int = 0) -> Estimate:
    """It stores a few scans to learn their size, and times a few steps of each network.

    The model is to score so many further scans, in all views.
    """
    whole, small = (
        _sizes([each for each in job.preparations if each.case.sub_volume == kind], job.runner)
        for kind in (False, True)
    )
    cores, copies = thread_count(), sum(copy_counts(job))
    voxels, copied = sum(s.count * s.stored for s in (whole, small)), copies * whole.stored
    reading = (voxels * PREPARING_SECONDS + len(job.cases) * SCAN_SECONDS) / cores
    if job.budget.is_limited:
        seconds = max(0.0, job.budget.seconds - reading)
    else:
        seconds = copied * COPY_SHARE * COPYING_SECONDS / cores
        seconds += _tier_one_seconds(job, whole, small, copies) + _tier_two_seconds(job, scored)
        seconds += scored * (whole if whole.count else small).stored * PREPARING_SECONDS / cores
    return Estimate(seconds, 2 * copied * COPY_SHARE, reading, 2 * voxels)


def announce(estimate: Estimate, work: Path) -> None:
    needed = estimate.own_bytes + estimate.scan_bytes
    log.info(
        "Expect about %s on this machine in all, and %s of disk in %s.",
        _in_words(estimate.seconds + estimate.scan_seconds),
        _in_units(needed),
        work,
    )
    if needed > (free := shutil.disk_usage(work).free):
        log.warning("warning: that disk has only %s free.", _in_units(free))


def _sizes(jobs: Sequence[Preparation], runner: JobRunner) -> _Sizes:
    rows = np.unique(np.linspace(0, len(jobs) - 1, min(SAMPLE, len(jobs))).astype(int))
    sample = [jobs[row] for row in rows]
    shapes = [
        open_stored(job.case, outcome.folder, part=0).shapes
        for job, outcome in zip(sample, prepare_each(sample, runner), strict=True)
        if isinstance(outcome, Prepared)
    ]
    stored = sum(math.prod(shape) for each in shapes for shape in each.values())
    level = sum(math.prod(each.get("level-0", [0])) for each in shapes)
    return _Sizes(len(jobs), stored / max(1, len(shapes)), level / max(1, len(shapes)))


def _tier_one_seconds(job: TrainingJob, whole: _Sizes, small: _Sizes, copies: int) -> float:
    """With the outliner's."""
    recipe, seconds = job.recipe, 0.0
    if job.fits_outliner:
        shape = (BATCH, 3, SIZE, SIZE, SIZE)
        step = _step_seconds(job, Outliner, shape, recipe.outliner_steps)
        seconds += recipe.outliner_steps * _with_batch(job, step, shape)
    if not (job.fits_proposer or job.inherited_proposer):
        return seconds
    shape, searches = (recipe.proposer_batch, 1, CROP, CROP, CROP), whole.count + copies
    step = _step_seconds(job, lambda: build_proposer(recipe), shape, recipe.proposer_steps)
    for one in job.rounds if job.fits_proposer else ():
        steps = round(recipe.proposer_steps * one.effort)
        seconds += steps * _with_batch(job, step, shape)
        searches += (CHECKS - 1) * scans_per_round(whole.count, steps // CHECKS)
    voxels = searches * whole.level * SEARCHED_SHARE + small.count * small.level
    return seconds + voxels * step / PASSES_PER_STEP / math.prod(shape)


def _tier_two_seconds(job: TrainingJob, scored: int) -> float:
    recipe = job.recipe
    experts = FALLBACK_EXPERTS if recipe.experts == "auto" else recipe.experts
    networks, heads = (1, experts) if recipe.shared_trunk else (experts, 1)
    listed = [c.candidates for c in job.cases if not c.sub_volume]
    candidates = sum(recipe.max_candidates if each is None else len(each) for each in listed)
    steps = make_schedule(recipe, candidates, job.budget).steps
    size = recipe.stages[0][1] if recipe.schedule == "stages" else recipe.batch_size
    shape = (size, *view_shape(recipe))
    step = _step_seconds(job, lambda: build_members(recipe, heads)[0], shape, steps)
    held_out = 1.0 if recipe.cross_fit or not job.trains_networks else recipe.validation_share
    views = held_out * candidates * min(recipe.view_count, 8 if recipe.adaptive_views else math.inf)
    views += scored * candidates / len(job.cases) * recipe.view_count
    crops = 10 if recipe.network == "roth" and recipe.ten_crop else 1
    seconds = views * networks * crops * step / size / PASSES_PER_STEP
    if not job.trains_networks:
        return seconds
    seconds += sum(o.effort for o in job.rounds) * steps * networks * _with_batch(job, step, shape)
    if recipe.split in ("autoencoder", "denoising"):
        patches = (AUTOENCODER_BATCH, recipe.view_pixels, recipe.view_pixels)
        steps = recipe.autoencoder_steps * len(job.rounds)
        step = _step_seconds(job, lambda: Autoencoder(recipe), patches, steps)
        seconds += steps * _with_batch(job, step, patches)
    return seconds


def _with_batch(job: TrainingJob, step_seconds: float, shape: tuple[int, ...]) -> float:
    """On a GPU, the other cores make the batches meanwhile."""
    making = math.prod(shape) * SAMPLING_SECONDS
    if is_gpu(job.device):
        return max(step_seconds, making / max(1, thread_count() - 1))
    return step_seconds + making / min(thread_count(), MOST_THREADS)


def _step_seconds(
    job: TrainingJob, build: Callable[[], nn.Module], shape: tuple[int, ...], steps: int
) -> float:
    """The quickest of three, since the first has to plan its convolutions."""
    if steps < LEAST_TIMED_STEPS:
        return 0.0
    network, half = placed(build(), job.device), half_precision(job.device)
    judge: Callable[[Tensor], Tensor] = network.logits if isinstance(network, Network) else network
    optimiser, times = torch.optim.Adam(network.parameters()), []
    for _ in range(3):
        began = time.perf_counter()
        with torch.autocast(job.device.type, half, enabled=half is not None):
            loss = judge(torch.rand(shape, device=job.device)).float().mean()
        loss.backward()
        optimiser.step()
        loss.item()  # which waits for a GPU
        times.append(time.perf_counter() - began)
    return min(times)


def _in_words(seconds: float) -> str:
    minutes = max(1, round(seconds / 60))
    if minutes < 100:
        return f"{minutes} minute{'s' * (minutes > 1)}"
    return f"{minutes / 60:.1f} hours" if minutes < 600 else f"{minutes / 60:.0f} hours"


def _in_units(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{max(1, size / 1e6):.0f} MB"
