"""Read, check and store the training scans and their blended copies."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np

from ctsieve.candidates.regions import is_sub_volume
from ctsieve.core.marks import Marks
from ctsieve.datasets.checks import check_case
from ctsieve.datasets.lesions import excluding
from ctsieve.geometry.strays import without_strays
from ctsieve.io.scans import as_scan
from ctsieve.store.arrays import load_marks, save_marks
from ctsieve.store.keys import content_key
from ctsieve.store.records import TRAINING
from ctsieve.training.blending.copies import Sites
from ctsieve.training.blending.donors import Donor, lift
from ctsieve.training.blending.scanners import Scanner
from ctsieve.training.blending.transplant import blended_case, pick_masses, renamed
from ctsieve.training.budget import Budget
from ctsieve.training.data.cache import StoredScan, is_stored, open_stored, store_scan
from ctsieve.training.data.labels import with_rims
from ctsieve.training.job import TrainingJob, can_host

log = logging.getLogger(__name__)

LOG_EVERY_SECONDS = 15.0
MOST_USES_OF_A_CROP = 40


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


def store_copies(
    job: TrainingJob, originals: Sequence[StoredScan], folder: Path, budget: Budget
) -> list[StoredScan]:
    """Blended copies of the fully annotated scans. A crop goes only into scans of its own part."""
    recipe, record = job.recipe, folder / "count.json"
    crops = [[crop for crop in job.crops if job.part_of(crop.patient_id) == n] for n in (0, 1)]
    hosts = [s for s in originals if can_host(s.case) and s.region().mask.any()]
    hosts = [hosts[row] for row in np.random.default_rng(job.seed).permutation(len(hosts))]
    hosts = [host for host in hosts if crops[host.part]]
    enough = max(2, MOST_USES_OF_A_CROP * len(job.crops) // recipe.lesions_per_copy)
    stored = TRAINING.read(record) or {}
    closed = stored.get("limit", 0.0) >= budget.limit_seconds
    count = stored["copies"] if closed else min(enough, recipe.blended_copies)

    @cache
    def donors(part: int) -> list[Donor]:
        return [lift(crop) for crop in crops[part]]

    @lru_cache(16)
    def places(host: StoredScan) -> Sites:
        return Sites.of(host.scan(), host.region())

    copies: list[StoredScan] = []
    for number, host in counted("blending", list(enumerate(islice(cycle(hosts), count)))):
        name, home = f"{host.case.id}-blend-{number}", folder / str(number)
        if not is_stored(home):
            if budget.is_spent and number >= 2 and not closed:
                break
            rng, pool = np.random.default_rng([job.seed, number]), donors(host.part)
            masses = rng.integers(5, 11) * (rng.random() < recipe.mass_share)
            case = blended_case(
                host.case,
                host.scan(),
                places(host),
                [pool[row] for row in rng.permutation(len(pool))[: recipe.lesions_per_copy]],
                name=name,
                rng=rng,
                masses=pick_masses(pool, int(masses), rng),
                scanner=Scanner.random(rng),
            )
            save_marks(case.lesions, home / "lesions.npz")
            store_scan(as_scan(case.source), home, recipe)
        lesions = load_marks(home / "lesions.npz", name)
        excluded = Marks.concatenate([renamed(host.case.excluded, name), _lobes(lesions)])
        case = replace(host.case, id=name, lesions=lesions, excluded=excluded)
        copies.append(open_stored(case, home, part=host.part, copy_of=host.case.id))
    if not closed:
        TRAINING.write(record, {"copies": len(copies), "limit": budget.limit_seconds})
    return copies


def _lobes(lesions: Marks) -> Marks:
    """Where a blended lesion is far from round, its outer lobes must not be taught as healthy."""
    spans_mm = 2 * lesions.columns["reach_mm"]
    wide = spans_mm > with_rims(lesions.diameters_mm)
    return replace(lesions, diameters_mm=spans_mm, columns={}).take(wide)


def counted(work: str, items: Sequence[Any]) -> Iterator[Any]:
    """The items, with a line of progress now and then."""
    log.info("%s: %d to do", work, len(items))
    last = time.monotonic()
    for number, item in enumerate(items):
        if time.monotonic() - last > LOG_EVERY_SECONDS:
            log.info("%s: %d of %d", work, number, len(items))
            last = time.monotonic()
        yield item
