"""The worker's side of a run: load the model once, then examine one scan after another.

Only workers import this module. A run uses a model or a classical detector, never both, so each
is imported where it is chosen.
"""

from __future__ import annotations

import traceback
from contextlib import nullcontext
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ctsieve.anatomy.header_checks import scan_limits
from ctsieve.batch.options import Provenance, RunSetup, ScanJob
from ctsieve.batch.results import Answer, Failure, Result
from ctsieve.core.dataset import ScanSource
from ctsieve.core.errors import CtsieveError, InputError
from ctsieve.core.findings import Findings
from ctsieve.core.limits import LimitKind
from ctsieve.core.scan import Scan
from ctsieve.core.timing import timed
from ctsieve.geometry.strays import candidates_in_lps
from ctsieve.io.scans import ScanError, read_scan, source_files, with_members
from ctsieve.io.sources.scan_ids import location
from ctsieve.io.sources.storage import digests_noted
from ctsieve.model.seen import picture_key
from ctsieve.review.page.scan_data import scan_review
from ctsieve.store.file_states import file_states
from ctsieve.store.keys import code_key, files_key
from ctsieve.version import __version__
from ctsieve.workers.deadlines import limit_cpu
from ctsieve.workers.threads import in_background

if TYPE_CHECKING:
    from ctsieve.model.detector import Model

# CPU seconds after which a scan is taken to hang. Each is about a hundred times the usual need.
SETUP_SECONDS = 600.0  # loading the model, or seeking a series in a large folder
STAGE_SECONDS = 120.0
SECONDS_PER_BYTE = 1e-6  # of the files that are read
SECONDS_PER_VOXEL = 3e-6
SECONDS_PER_VIEW = 0.02  # of one candidate, by one expert
MOST_CLASSICAL_CANDIDATES = 2000

NOT_LISTED = LimitKind.UNSCORED.saying(
    "No row of the candidate list names this scan, so nothing in it was scored."
)


def prepare(setup: RunSetup) -> tuple[Provenance, bool]:
    """Load the model. Says what will examine the scans, and whether it does so on a GPU."""
    limit_cpu(SETUP_SECONDS)
    provenance = _provenance(setup)
    return provenance, setup.options.detector is None and _model_of(setup).device == "cuda"


def _provenance(setup: RunSetup) -> Provenance:
    options = setup.options
    provenance: Provenance = {
        "command": setup.command,
        "version": __version__,
        "code_hash": code_key(),
        "options": options.public(),
    }
    if options.detector is not None:
        from ctsieve.candidates.classical import DETECTORS

        if options.detector not in DETECTORS:
            raise InputError(
                f"--detector {options.detector}: no such detector. "
                f"Give one of: {', '.join(DETECTORS)}."
            )
        return provenance
    model = _model_of(setup)
    provenance |= {
        "model_name": model.id.name,
        "model_version": model.id.version,
        "model_hash": model.hash,
    }
    if setup.command != "candidates":
        _ = model.tier_two  # opened while the headers are still being read
        provenance |= {
            "task": model.card.recipe.task,
            "region": model.card.recipe.region,
            "operating_point": _plain(model.threshold(options.fp_per_scan)),
            "operating_points": [_plain(point) for point in model.card.operating_points],
        }
    return provenance


def examine(job: ScanJob) -> Answer | Failure:
    """Whatever goes wrong comes back as a `Failure`."""
    seconds: dict[str, float] = {}
    limit_cpu(SETUP_SECONDS)
    try:
        with timed(seconds, "read"):
            content, scan = _read_unless_stored(job)
    except Exception as error:
        return _failure(job.source, error, may_name_paths=True)
    if scan is None:
        return Answer(content)
    try:
        result, review = _work_on(scan, job, seconds)
    except Exception as error:
        return _failure(job.source, error, may_name_paths=False)
    rounded = {stage: round(value, 3) for stage, value in seconds.items()}
    findings = replace(result.findings, seconds=rounded)
    return Answer(content, replace(result, findings=findings), review)


def _read_unless_stored(job: ScanJob) -> tuple[str, Scan | None]:
    options, source = job.setup.options, with_members(job.source)
    files = tuple(source_files(source))
    before = file_states(files)
    limit_cpu(STAGE_SECONDS + SECONDS_PER_BYTE * sum(state[0] for state in before))
    known = _digests(job.setup.attempt, files, before)
    if job.stored and (content := _content(files, known)) in job.stored:
        return content, None
    # Reading comes before hashing, so that a file past the limits is refused at once.
    with digests_noted(known) if job.provenance else nullcontext():
        scan = read_scan(
            source,
            allow_gaps=options.allow_gaps,
            assume_hu=options.assume_hu,
            trust_header=options.trust_header,
        )
    content = _content(files, known) if job.provenance else ""
    if file_states(files) != before:
        raise ScanError(job.source.path, "changed while it was read. Run the same command again.")
    return content, replace(scan, id=job.source.id)


@lru_cache(maxsize=16)
def _digests(attempt: str, files: tuple[Path, ...], states: object) -> dict[str, str]:
    """Filled as they are found, and kept within one attempt: a zip can hold many series."""
    return {}


def _content(files: tuple[Path, ...], known: dict[str, str]) -> str:
    return files_key([path for path in files if path.exists()], known)


def _work_on(scan: Scan, job: ScanJob, seconds: dict[str, float]) -> tuple[Result, str]:
    options = job.setup.options
    if job.provenance not in (None, _provenance(job.setup)):
        raise CtsieveError(
            "the model or the ctsieve on this worker is not the one that the run began with. "
            "Install the same ones everywhere, and run the command again."
        )
    limit_cpu(_cpu_limit(scan, job))
    if job.setup.command == "candidates":
        with timed(seconds, "propose"):
            return Result(_candidates(scan, job.setup)), ""

    model = _model_of(job.setup)
    asked: dict[str, Any] = {"fp_per_scan": options.fp_per_scan, "all_views": options.all_views}
    if job.provenance is None:
        findings = model.detect(scan, **asked)
        seconds.update(findings.seconds)
        return Result(findings), ""
    keyed = in_background(lambda: picture_key(scan))
    if job.marks is None:
        result = Result(model.detect(scan, **asked))
    else:
        marks = replace(candidates_in_lps(job.marks, scan, options.coordinates), columns={})
        ranked, scored = model.sift(scan, model.score(scan, marks, input_scores="logit", **asked))
        limits = ranked.limits if len(marks) else (NOT_LISTED, *ranked.limits)
        result = Result(replace(ranked, limits=limits), scored)
    seconds.update(result.findings.seconds)
    if model.card.recipe.region == "lung":
        from ctsieve.model.measuring import lung_measures

        with timed(seconds, "lungs"):
            lungs = lung_measures(scan, is_limited=bool(result.findings.limits))
        result = replace(result, lungs=lungs)
    lowest = model.tier_two.lowest
    with timed(seconds, "pictures"):
        review = scan_review(scan, result.findings, model.card.recipe, lowest_threshold=lowest)
        picture = keyed()
    seen = model.has_seen(scan, job.source, picture=picture)
    return replace(result, device=model.device, picture=picture, seen_in_training=seen), review


def _cpu_limit(scan: Scan, job: ScanJob) -> float:
    """Coarse voxels are resampled, so each cubic millimetre counts as at least one."""
    voxels = scan.hu.size * max(1.0, abs(float(np.linalg.det(scan.affine))))
    views = 0
    if job.setup.command != "candidates":
        from ctsieve.model.card import PROPOSER

        card = _model_of(job.setup).card
        own = card.recipe.max_candidates if PROPOSER in card.files else MOST_CLASSICAL_CANDIDATES
        marks = own if job.marks is None else len(job.marks)
        views = marks * card.recipe.view_count * card.experts
    return STAGE_SECONDS + SECONDS_PER_VOXEL * voxels + SECONDS_PER_VIEW * views


def _candidates(scan: Scan, setup: RunSetup) -> Findings:
    name = setup.options.detector
    if name is None:
        return _model_of(setup).candidates(scan)
    from ctsieve.candidates.classical import DETECTORS, detect_candidates
    from ctsieve.candidates.regions import search_region

    region = search_region(scan, DETECTORS[name].region)
    found = detect_candidates(scan, name, region=region)
    return Findings(**vars(found), limits=scan_limits(scan) + region.limits)


def _model_of(setup: RunSetup) -> Model:
    from ctsieve.batch.model_cache import cached_model

    return cached_model(setup.options.model, setup.options.device)


def _plain(point: Any) -> dict[str, Any]:
    return {
        "fp_per_scan": float(point.fp_per_scan),
        "threshold": float(point.threshold),
        "extrapolated": bool(point.extrapolated),
    }


def _failure(source: ScanSource, error: Exception, *, may_name_paths: bool) -> Failure:
    return replace(_explained(source, error, may_name_paths), path=str(location(source)))


def _explained(source: ScanSource, error: Exception, may_name_paths: bool) -> Failure:
    """Text that we did not write may quote a path, so it never becomes the shared reason."""
    if isinstance(error, ScanError):
        return Failure(str(error), error.problem)
    if isinstance(error, MemoryError):
        reason = "ran out of memory. Use fewer workers or more memory, and run the command again."
        return Failure(f"{source.path}: {reason}", reason)
    if isinstance(error, CtsieveError):
        text = str(error).removeprefix(f"{source.id}: ").removeprefix(f"{source.path}: ")
        return Failure(f"{source.path}: {text}", "could not be read." if may_name_paths else text)
    if isinstance(error, OSError) and error.strerror:
        return Failure(f"{source.path}: {error}", f"{error.strerror}.")
    reason = f"an unexpected {type(error).__name__}, which is a fault of ctsieve"
    trace = "".join(traceback.format_exception(error))
    return Failure(f"{source.path}: {reason}: {error}", f"{reason}.", trace)
