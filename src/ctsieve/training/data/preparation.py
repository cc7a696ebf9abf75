"""Read, check and store the training scans."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from ctsieve.candidates.regions import is_sub_volume
from ctsieve.core.dataset import Case, ScanSource
from ctsieve.core.errors import InputError
from ctsieve.core.scan import Scan
from ctsieve.datasets.checks import check_case
from ctsieve.datasets.lesions import excluding
from ctsieve.geometry.strays import without_strays
from ctsieve.io.scans import as_scan
from ctsieve.recipe import Recipe
from ctsieve.store.keys import content_key
from ctsieve.training.data.cache import StoredScan, is_stored, open_stored, store_scan
from ctsieve.training.data.keys import case_key, scan_key
from ctsieve.training.workers import JobRunner, counted
from ctsieve.workers.attempts import WorkerLost

log = logging.getLogger(__name__)

MOST_LEFT_OUT = 0.1  # of the scans; with more, the fault is the data set's and not a scan's


@dataclass(frozen=True)
class ScanStore:
    """A folder of stored scans, which several trainings may share.

    `notes` holds what is known of their files. It is small, and worth keeping without them.
    """

    home: Path

    @property
    def voxels(self) -> Path:
        return self.home / "scans"

    @property
    def notes(self) -> Path:
        return self.home / "notes"


@dataclass(frozen=True, eq=False)
class Preparation:
    """`searched` says whether tier one will search the scan.

    With `only_check`, a scan that has passed its checks before is not read again to be stored.
    """

    case: Case
    store: ScanStore
    recipe: Recipe
    searched: bool
    only_check: bool = False

    @property
    def name(self) -> str:
        return self.case.id


@dataclass(frozen=True)
class Prepared:
    """A scan's `scan_key`, and the folder that holds it."""

    key: str
    folder: Path


def prepare(job: Preparation) -> Prepared:
    """Raises `InputError` for a scan that is unreadable, or at odds with its header or marks."""
    case, recipe = job.case, job.recipe
    key = scan_key(case, job.store.notes)
    settings = recipe.region, recipe.proposer_spacings_mm if job.searched else None
    folder = job.store.voxels / content_key(key, settings, case.sub_volume)
    check = content_key(case_key(case, key), case.frame, case.source.trust_header)
    passed = job.store.notes / f"checked-{check}"
    is_checked = passed.exists()
    if is_checked and (job.only_check or is_stored(folder)):
        return Prepared(key, folder)
    scan = as_scan(case.source)
    if not is_checked:
        check_case(_without_strays(case, scan), scan)
    if not is_stored(folder):
        # No such volume holds a lung, whichever kind of list it came in.
        small = case.sub_volume or (recipe.region == "lung" and is_sub_volume(scan))
        store_scan(scan, folder, recipe, searched=job.searched, mirrored=small)
    passed.parent.mkdir(parents=True, exist_ok=True)
    passed.touch()
    return Prepared(key, folder)


def prepare_each(
    jobs: Sequence[Preparation], runner: JobRunner
) -> Generator[Prepared | Exception, None, None]:
    return runner.outcomes(prepare, list(map(_with_whole_path, jobs)))


def prepare_all(jobs: Sequence[Preparation], runner: JobRunner) -> dict[str, Prepared]:
    """By the cases' ids. A few faulty scans among many are named, and left out."""
    prepared: dict[str, Prepared] = {}
    # Hundreds of sound sub-volumes must not hide that the whole scans are faulty.
    counts = Counter(job.case.sub_volume for job in jobs)
    faults: dict[bool, list[InputError]] = {kind: [] for kind in counts}
    with closing(prepare_each(jobs, runner)) as outcomes:
        for job, outcome in zip(counted("reading scans", jobs), outcomes, strict=True):
            if isinstance(outcome, Prepared):
                prepared[job.name] = outcome
                continue
            if isinstance(outcome, WorkerLost):
                outcome = InputError(f"{job.name}: {outcome}")
            if not isinstance(outcome, InputError):
                raise outcome
            faults[kind := job.case.sub_volume].append(outcome)
            if len(faults[kind]) > MOST_LEFT_OUT * counts[kind]:
                raise _too_many(faults[kind], counts[kind])
            log.warning("warning: %s is left out. %s", job.name, outcome)
    return prepared


def opened(case: Case, prepared: Prepared, part: int) -> StoredScan:
    """A lesion on the edge of a sub-volume is only partly there, so it teaches nothing."""
    stored = open_stored(case, prepared.folder, part=part)
    case = replace(_without_strays(stored.case, stored.scan()), sub_volume=stored.is_mirrored)
    stored = replace(stored, case=case)
    return replace(stored, case=excluding(case, ~stored.is_clear_of_edges(case.lesions.centres_mm)))


def _without_strays(case: Case, scan: Scan) -> Case:
    if case.candidates is None:
        return case
    return replace(case, candidates=without_strays(case.candidates, scan))


def _with_whole_path(job: Preparation) -> Preparation:
    """A cluster's workers may run in another folder."""
    if not isinstance(source := job.case.source, ScanSource):
        return job
    return replace(job, case=replace(job.case, source=replace(source, path=source.path.absolute())))


def _too_many(faults: Sequence[InputError], count: int) -> InputError:
    if len(faults) == 1:
        return faults[0]
    return InputError(
        f"{faults[-1]}\nThat makes {len(faults)} faulty scans among {count:,}, which is too many "
        "to leave out. Mend them, or remove them from the data set."
    )
