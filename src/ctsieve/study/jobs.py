"""The work that travels to workers: training at one site, and scoring one scan."""

from __future__ import annotations

import logging
import shutil
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from scipy.special import logit

from ctsieve.core.dataset import Case
from ctsieve.core.errors import CtsieveError
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Scan
from ctsieve.datasets.checks import check_case
from ctsieve.io.scans import as_scan
from ctsieve.model.card import CARD, PROPOSER
from ctsieve.model.model import Model, load_model
from ctsieve.study.arms import MAX_ARMS, tier_one_fields
from ctsieve.study.plan import Budget, Fit
from ctsieve.training.data.cache import save_marks

log = logging.getLogger(__name__)

TIER_ONE = "tier_one"
_VIEW_COUNTS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
_LARGEST_PROBABILITY = 1 - 1e-15


@dataclass(frozen=True, eq=False)
class Training:
    """The fits of one site. They run in turn, so that the first one's tier one serves all."""

    fits: tuple[Fit, ...]
    budget: Budget


@dataclass(frozen=True, eq=False)
class Scoring:
    """One scan, and for each model folder the file to write. The scan is read once for all."""

    case: Case
    brings_candidates: bool
    targets: tuple[tuple[Path, Path], ...]
    device: str


def is_trained(fit: Fit) -> bool:
    return (fit.model / CARD).is_file()


def run_training(job: Training) -> dict[str, str]:
    """Gives the reason for each arm that failed. The others go on."""
    from ctsieve.training.train import train

    site, budget, failures = job.fits[0].site, job.budget, {}
    for fit in job.fits:
        log.info("%s: training %s", site.name, fit.arm.name)
        shutil.rmtree(fit.model, ignore_errors=True)  # what an interrupted run may have left
        try:
            train(
                site.dataset,
                output=fit.model,
                recipe=fit.arm.recipe,
                crops=budget.crops,
                minutes=budget.minutes,
                seed=budget.seed,
                device=budget.device,
                work=site.work,
                gallery=fit.gallery,
            )
        except Exception as error:  # such as a network too large for the GPU's memory
            failures[fit.arm.name] = reason_of(error)
    # Every site caches its own copy of the voxels, which is far too much to keep.
    shutil.rmtree(site.work / "scans", ignore_errors=True)
    return failures


def run_scoring(job: Scoring) -> dict[Path, str]:
    """Gives the reason for each model that failed on this scan."""
    scan = replace(as_scan(job.case.source), id=job.case.id)
    check_case(job.case, scan)
    proposed: dict[tuple[str | None, str], Marks] = {}
    failures = {}
    for folder, target in job.targets:
        try:
            model = _model(folder, (folder / CARD).read_bytes(), job.device)
            if job.brings_candidates:
                candidates = job.case.candidates or Marks.empty()
            else:
                key = model.card.files.get(PROPOSER), repr(tier_one_fields(model.card.recipe))
                if key not in proposed:
                    proposed[key] = model.candidates(scan)
                candidates = proposed[key]
            save_marks(scored_by_views(model, scan, candidates), target)
        except Exception as error:
            failures[folder] = reason_of(error)
    return failures


def reason_of(error: Exception) -> str:
    expected = isinstance(error, CtsieveError | OSError)
    return str(error) if expected else f"{type(error).__name__}: {error}"


def view_counts(total: int) -> list[int]:
    """The points of the curve over N."""
    return [*(count for count in _VIEW_COUNTS if count < total), total]


def views_column(count: int) -> str:
    return f"views_{count}"


def scored_by_views(model: Model, scan: Scan, candidates: Marks) -> Marks:
    """The candidates with the probability that all views give, as `score --all-views` has it.

    Columns hold tier one's probability, and the one that the first N views alone would give.
    """
    by_view = model.view_probabilities(scan, candidates).astype(np.float64).mean(axis=2)
    calibration = model.card.calibration
    logits = np.zeros(len(candidates))
    if calibration.tier_one_slope:  # only a learned tier one is fused, and these are its own marks
        logits = logit(np.minimum(candidates.probabilities, _LARGEST_PROBABILITY))
    columns = {TIER_ONE: candidates.probabilities}
    for count in view_counts(by_view.shape[1]):
        last = calibration.probability(by_view[:, :count].mean(axis=1), logits)
        columns[views_column(count)] = last
    return replace(candidates, probabilities=last, columns=columns)


@lru_cache(MAX_ARMS)
def _model(folder: Path, card: bytes, device: str) -> Model:
    """The card is part of the key, since a long-lived worker may see a folder trained anew."""
    return load_model(folder, device=device)
