"""The data set that a reader's verdicts make of the scans that were reviewed."""

import logging
import os
from pathlib import Path

from ctsieve.batch.run import is_run, open_run
from ctsieve.core.dataset import Case, Dataset, ScanSource
from ctsieve.core.errors import InputError
from ctsieve.datasets.identities import identities, listed_cases
from ctsieve.datasets.layouts import is_dataset, read_dataset
from ctsieve.datasets.verdicts import read_verdicts, with_verdicts
from ctsieve.io.scan_lists import refuse_unknown_scans
from ctsieve.io.scans import find_scans

log = logging.getLogger(__name__)


def reviewed_dataset(path: str | os.PathLike[str], verdicts: str | os.PathLike[str]) -> Dataset:
    """A run, a folder of scans or a data set, with the verdicts of the review page worked in.

    A data set keeps its cases, splits and annotations. From a run or a plain folder come only the
    scans with a verdict, and none is fully annotated: nobody looked at the rest of it.
    """
    place = Path(path)
    table, marks = read_verdicts(verdicts)
    if is_dataset(place):
        dataset = read_dataset(place)
        refuse_unknown_scans(table, {case.id for case in dataset.cases}, dataset.name)
        return with_verdicts(dataset, marks)
    run = open_run(place) if is_run(place) else None
    sources = [run.source(scan_id) for scan_id in run.scan_ids] if run else _scans_in(place)
    refuse_unknown_scans(table, {source.id for source in sources}, os.fspath(path))
    judged = set(marks.scan_ids)
    cases = _unannotated([s for s in sources if s.id in judged], run.datasets if run else [])
    return with_verdicts(Dataset(cases, place.resolve().name), marks)


def _unannotated(sources: list[ScanSource], datasets: list[Path]) -> tuple[Case, ...]:
    """A test patient must stay one, so patients and splits come from the scans' data sets."""
    listed = listed_cases(sources, datasets)
    test_patients = Dataset(listed).test_patients
    return tuple(
        Case(
            who.source.id,
            who.patient,
            who.source,
            fully_annotated=False,
            split="test" if who.patient in test_patients else "",
        )
        for who in identities(sources, listed)
    )


def _scans_in(path: Path) -> list[ScanSource]:
    found = find_scans([path])
    if found.failed and not found.sources:
        raise InputError(f"{found.failed[0].path}: {found.failed[0].reason}")
    for failed in found.failed:
        log.warning("%s: %s", failed.path, failed.reason)
    return list(found.sources)
