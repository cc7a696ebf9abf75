"""The stages up to tier one's candidates, kept under a name that changes with their inputs."""

from __future__ import annotations

import json
import logging
from dataclasses import replace

from ctsieve.recipe.task import TaskFields
from ctsieve.recipe.tier_one import ProposerFields
from ctsieve.store.atomic import atomic_write
from ctsieve.store.keys import files_key
from ctsieve.training.clock import Clock
from ctsieve.training.data.cache import StoredScan
from ctsieve.training.data.preparation import (
    case_digest,
    digest,
    scan_folders,
    store_cases,
    store_copies,
)
from ctsieve.training.job import Job
from ctsieve.training.proposer.stage import FirstTier, effort, fit_first_tier
from ctsieve.training.proposer.targets import OWNED_UP_TO

log = logging.getLogger(__name__)

TIME_SHARES = {"blending": 8, "proposer": 48, "candidates": 6, "experts": 32, "calibration": 4}
RESERVE_SHARE, RESERVE_SECONDS = 0.02, 5.0  # for start-up, exports and the card


def first_tier_of(job: Job, started: float) -> tuple[Job, FirstTier, Clock]:
    """Do or resume everything before tier two. The job comes back with the levels that it needs."""
    job = _with_needed_levels(job)
    recipe, folders = job.recipe, scan_folders(job)
    shared = recipe.model_dump(include={*ProposerFields.model_fields, *TaskFields.model_fields})
    shared["proposer_window_hu"] = recipe.proposer_window_hu or shared["window_hu"]
    del shared["window_hu"]
    name = digest(
        *(case_digest(case, folder) for case, folder in zip(job.cases, folders, strict=True)),
        files_key([path for crop in job.crops for path in (crop.image, crop.mask)]),
        [(crop.patient_id, *crop.centre_mm, crop.diameter_mm) for crop in job.crops],
        shared,
        job.seed,
        job.seconds,
        job.parent and job.parent.hash,
    )
    folder = job.work / f"tier-one-{name}"
    folder.mkdir(parents=True, exist_ok=True)
    seconds = job.seconds and job.seconds * (1 - RESERVE_SHARE) - RESERVE_SECONDS
    clock = Clock(seconds, _shares(job), folder / f"clock-{digest(recipe)}.json", started)

    scans: list[StoredScan] = store_cases(job, folders)
    if job.seconds and clock.spent_seconds > job.seconds / 2:
        log.warning("reading the scans took over half of --minutes; the model will be weak")
    if job.blends:
        with clock.stage("blending") as allowed:
            scans += store_copies(job, scans, folder / "copies", allowed)
    first, cost = fit_first_tier(job, scans, folder, clock), folder / "seconds.json"
    if cost.exists():
        clock.charge_at_least(json.loads(cost.read_text()))
    else:
        with atomic_write(cost) as temporary:
            temporary.write_text(json.dumps(clock.spent_seconds))
    return job, first, clock


def _with_needed_levels(job: Job) -> Job:
    """A level that would never see a lesion of its size cannot be trained, so it is left out."""
    if job.parent or not job.fits_proposer or (job.blends and job.recipe.mass_share):
        return job
    sizes = [size for case in job.cases for size in case.lesions.diameters_mm]
    largest = max([*sizes, *(crop.diameter_mm for crop in job.crops)], default=0)
    spacings = job.recipe.proposer_spacings_mm
    count = 1 + sum(largest > OWNED_UP_TO * spacing for spacing in spacings[:-1])
    return replace(job, recipe=job.recipe.changed(proposer_spacings_mm=spacings[:count]))


def _shares(job: Job) -> dict[str, float]:
    shares: dict[str, float] = {"candidates": TIME_SHARES["candidates"]}
    if not job.fits_proposer and not job.has_candidates:
        shares["candidates"] += TIME_SHARES["proposer"] / 3
    if job.blends:
        shares["blending"] = TIME_SHARES["blending"]
    for one in job.rounds:
        for stage in ("proposer", "experts") if job.fits_proposer else ("experts",):
            shares[f"{stage}, {one.name}"] = TIME_SHARES[stage] * effort(job, one)
        if one.held is not None or not job.is_divided:
            shares[f"calibration, {one.name}"] = TIME_SHARES["calibration"] / 2
    return shares
