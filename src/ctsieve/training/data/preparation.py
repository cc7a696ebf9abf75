"""Read, check and store the training scans."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ctsieve.candidates.regions import is_sub_volume
from ctsieve.datasets.checks import check_case
from ctsieve.datasets.lesions import excluding
from ctsieve.geometry.strays import without_strays
from ctsieve.io.scans import as_scan
from ctsieve.store.keys import content_key
from ctsieve.training.data.cache import StoredScan, is_stored, open_stored, store_scan
from ctsieve.training.job import TrainingJob

log = logging.getLogger(__name__)

LOG_EVERY_SECONDS = 15.0


def _is_searched(job: TrainingJob) -> bool:
    return not job.has_candidates or job.inherited_proposer is not None


def store_cases(job: TrainingJob, scan_keys: Sequence[str]) -> list[StoredScan]:
    settings = (job.recipe.region, job.recipe.proposer_spacings_mm, _is_searched(job))
    stored = []
    for case, key in counted("reading scans", list(zip(job.cases, scan_keys, strict=True))):
        folder = job.work / "scans" / content_key(key, settings, case.sub_volume)
        known = is_stored(folder)
        scan = open_stored(case, folder, part=0).scan() if known else as_scan(case.source)
        if case.candidates is not None:
            case = replace(case, candidates=without_strays(case.candidates, scan))
        check_case(case, scan)
        # No such volume holds a lung, whichever kind of list it came in.
        small = case.sub_volume or (job.recipe.region == "lung" and is_sub_volume(scan))
        if not known:
            store_scan(scan, folder, job.recipe, searched=_is_searched(job), mirrored=small)
        case = replace(case, sub_volume=small)
        stored.append(_without_rim(open_stored(case, folder, part=job.part_of(case.patient_id))))
    return stored


def _without_rim(scan: StoredScan) -> StoredScan:
    """A lesion on the edge of a sub-volume is only partly there, so it teaches nothing."""
    clear = scan.is_clear_of_edges(scan.case.lesions.centres_mm)
    return replace(scan, case=excluding(scan.case, ~clear))


def counted(work: str, items: Sequence[Any]) -> Iterator[Any]:
    """The items, with a line of progress now and then."""
    log.info("%s: %d to do", work, len(items))
    last = time.monotonic()
    for number, item in enumerate(items):
        if time.monotonic() - last > LOG_EVERY_SECONDS:
            log.info("%s: %d of %d", work, number, len(items))
            last = time.monotonic()
        yield item
