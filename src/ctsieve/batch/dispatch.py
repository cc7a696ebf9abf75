"""Hand out the scans that have no result yet, and store each result as it arrives."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace

from ctsieve.batch.engine import Engine, examine
from ctsieve.batch.inputs import Inputs
from ctsieve.batch.options import Provenance, RunSetup, ScanJob
from ctsieve.batch.results import (
    Answer,
    Failure,
    Finished,
    Outcomes,
    Result,
    ResultStore,
    result_name,
)
from ctsieve.batch.scan_registry import EMPTY_REGISTRY, ScanRegistry
from ctsieve.core.dataset import ScanSource
from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.io.sources.scan_ids import location
from ctsieve.store.keys import content_key
from ctsieve.workers.attempts import WorkerLost

log = logging.getLogger(__name__)


def dispatch(
    engine: Engine,
    store: ResultStore,
    setup: RunSetup,
    provenance: Provenance,
    inputs: Inputs,
    marks: Mapping[str, Marks] | None = None,
    registry: ScanRegistry = EMPTY_REGISTRY,
) -> Outcomes:
    """Every scan's outcome, in order of id. Only this process writes, so only it needs the lock."""
    outcomes: Outcomes = dict(inputs.failures)
    for failure in inputs.failures.values():
        log.error("error: %s", failure.message)

    jobs, prefixes, stored = [], {}, {}
    on_disk = store.contents_by_prefix()
    for scan_id, source in inputs.sources.items():
        own = None if marks is None else marks.get(scan_id, Marks.empty())
        question = content_key(provenance, source.series_uid, own)
        prefix = prefixes[scan_id] = result_name(scan_id, question, "")
        for content in on_disk.get(prefix, ()):
            with suppress(InputError):  # a damaged result is simply made again
                stored[prefix + content] = store.load(prefix + content, scan_id, outlines=False)
        whole = tuple(content for content in on_disk.get(prefix, ()) if prefix + content in stored)
        jobs.append(ScanJob(setup, provenance, source, own, whole))

    with closing(engine.workers.map(examine, jobs, lambda job: job.source.id)) as answers:
        for count, (job, answer) in enumerate(answers, 1):
            scan_id = job.source.id
            if isinstance(answer, Answer):
                name = prefixes[scan_id] + answer.content
                if answer.result is None:
                    result, how = stored[name], "kept from the earlier run"
                else:
                    result = _saved(store, name, answer.result, answer.review)
                    how = f"done in {sum(result.findings.seconds.values()):.1f} s"
                outcomes[scan_id] = finished = Finished(job.source, name, result)
                registry.check(finished)
                log.info("[%d/%d] %s: %s", count, len(jobs), scan_id, how)
            else:
                outcomes[scan_id] = failure = replace(
                    _failure(job.source, answer), path=str(location(job.source))
                )
                log.error("error: %s", failure.message)
    return dict(sorted(outcomes.items()))


def _saved(store: ResultStore, name: str, result: Result, review: str) -> Result:
    try:
        store.save(name, result, review)
    except OSError as error:
        raise InputError(
            f"{store.folder}: cannot store a result: {error.strerror}. The finished scans are "
            "kept. Make room or mend the cause, and run the same command again."
        ) from error
    return replace(result, findings=replace(result.findings, outlines={}))


def _failure(source: ScanSource, answer: Failure | Exception) -> Failure:
    if isinstance(answer, Failure):
        return answer
    if isinstance(answer, WorkerLost):
        return Failure(f"{source.path}: {answer}", str(answer))
    raise answer  # `examine` raises nothing, so the fault is not this scan's
