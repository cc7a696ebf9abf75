"""Score one scan with a study's models."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from ctsieve.candidates.merge import merged
from ctsieve.core.dataset import Case
from ctsieve.core.errors import CtsieveError
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Floats, Scan
from ctsieve.io.scans import as_scan
from ctsieve.model.aggregate import SeenViews
from ctsieve.model.card import CARD, PROPOSER
from ctsieve.model.detector import Model, Proposals, load_model
from ctsieve.model.ranking import MOST_FINDINGS
from ctsieve.store.keys import content_key
from ctsieve.study.arms import MAX_ARMS
from ctsieve.study.scores import (
    CANDIDATES,
    REPORTED,
    SCORED,
    TIER_ONE,
    save_scores,
    view_counts,
    views_part,
)
from ctsieve.training.data.cache import is_inner


@dataclass(frozen=True, eq=False)
class Scoring:
    """One scan, and for each model folder the file to write. The scan is read once for all.

    Of a scan that the models have learned from, only what they report is wanted.
    """

    case: Case
    brings_candidates: bool
    targets: tuple[tuple[Path, Path], ...]
    device: str
    is_held_out: bool

    @property
    def name(self) -> str:
        return self.case.id


def run_scoring(job: Scoring) -> dict[Path, str]:
    """Gives the reason for each model that failed on this scan."""
    scan = replace(as_scan(job.case.source), id=job.case.id)
    surveys: dict[str, tuple[Proposals, Marks]] = {}
    given = (job.case.candidates or Marks.empty()) if job.brings_candidates else None
    failures = {}
    for folder, target in job.targets:
        try:
            model = _model(folder, (folder / CARD).read_bytes(), job.device)
            key = content_key(model.card.files.get(PROPOSER), model.card.recipe.tier_one_fields())
            if key not in surveys:
                survey = model.survey(scan)
                found = model.proposals(scan, survey) if given is None else given
                if job.case.sub_volume:
                    found = found.take(is_inner(found.centres_mm, scan.affine, scan.hu.shape))
                surveys[key] = survey, found
            scores = scan_scores(
                model, scan, *surveys[key], ranked=given is None, in_full=job.is_held_out
            )
            save_scores(target, scan, *scores)
        except Exception as error:
            failures[folder] = reason_of(error)
    return failures


def reason_of(error: Exception) -> str:
    expected = isinstance(error, CtsieveError | OSError)
    return str(error) if expected else f"{type(error).__name__}: {error}"


def scan_scores(
    model: Model,
    scan: Scan,
    survey: Proposals,
    candidates: Marks,
    *,
    ranked: bool,
    in_full: bool = True,
) -> tuple[dict[str, Marks], Floats]:
    """The parts of one scan's scores. `in_full` adds one for each point of the curve over N views,
    and each expert's mean for each candidate, for which every view is needed.

    With `ranked`, marks are reported as by `detect`. Without, they stay whole, as by `score`.
    """
    tier_two, evidence = model.tier_two, survey.evidence(scan, candidates)
    seen = SeenViews(len(candidates), len(tier_two.poses))
    counts = {views_part(count): count for count in view_counts(len(tier_two.poses)) if in_full}
    parts = {
        CANDIDATES: candidates,
        TIER_ONE: merged(candidates, limit=MOST_FINDINGS) if ranked else candidates,
    }
    for name, views in {REPORTED: None, **counts}.items():
        scored = tier_two.score(scan, candidates, evidence, views=views, seen=seen)
        parts.setdefault(SCORED, scored)
        parts[name] = tier_two.rank(scan, scored, survey.region) if ranked else scored
    if not (in_full and len(candidates)):
        return parts, np.zeros((0, model.card.experts))
    scorer = seen.caching(tier_two.view_scorer(scan, candidates, evidence))
    each = scorer(np.arange(len(candidates)), slice(0, len(tier_two.poses)))
    return parts, each.mean(axis=1, dtype=np.float64)


@lru_cache(MAX_ARMS)
def _model(folder: Path, card: bytes, device: str) -> Model:
    """The card is part of the key, since a long-lived worker may see a folder trained anew."""
    return load_model(folder, device=device)
