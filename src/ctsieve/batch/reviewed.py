"""What readers' verdicts make of a run: its findings as they stand, and a data set."""

import logging
import math
import os
from dataclasses import replace
from pathlib import Path

from ctsieve.batch.results import scan_key
from ctsieve.batch.run import Run, is_run, open_run
from ctsieve.core.dataset import Case, Dataset, ScanSource
from ctsieve.core.errors import InputError
from ctsieve.core.findings import Findings
from ctsieve.datasets.identities import identities, listed_cases
from ctsieve.datasets.layouts import is_dataset, read_dataset
from ctsieve.datasets.verdicts import Verdict, Verdicts, read_verdicts
from ctsieve.datasets.verdicts.agreement import reading_of
from ctsieve.datasets.verdicts.cases import judged_case
from ctsieve.datasets.verdicts.findings import judged_findings, matching_rows
from ctsieve.io.scan_lists import refuse_unknown_scans
from ctsieve.io.scans import find_scans, source_files
from ctsieve.store.keys import files_key

log = logging.getLogger(__name__)


def run_verdicts(run: Run, path: str | os.PathLike[str]) -> Verdicts:
    """`read_verdicts`, which also says when some are on scans that are not the run's."""
    verdicts = read_verdicts(path)
    strays = sorted(verdicts.by_scan.keys() - set(run.scan_ids))
    if len(strays) == len(verdicts.by_scan):
        raise InputError(
            f"{path}: no verdict is on a scan of {run.folder}; the first is on {strays[0]!r}. "
            "Give the verdicts that were made on this run."
        )
    if strays:
        log.warning(
            "warning: %s: the verdicts on %d scan(s), such as %r, are not used, since %s has no "
            "result for them.",
            *(path, len(strays), strays[0], run.folder),
        )
    return verdicts


def reviewed_findings(run: Run, scan_id: str, verdicts: Verdicts | None) -> Findings:
    """A scan's findings after the verdicts, which come from `run_verdicts` or `read_verdicts`.

    `flagged` is what counts: all that some reader accepted or added, and what the model flagged
    unless it was rejected without dispute. Corrected sizes and types replace the measured ones.
    Added lesions follow the run's rows, with their outlines and a probability of NaN. There are
    three more columns: `verdict` (accept, reject, unsure, disputed or blank), `added` and
    `corrected`. Verdicts on another scan with the same id raise an `InputError`.
    """
    rows = _rows_on(run, scan_id, verdicts) if verdicts else []
    return judged_findings(run.findings(scan_id), reading_of(rows))


def reviewed_dataset(path: str | os.PathLike[str], verdicts: str | os.PathLike[str]) -> Dataset:
    """A run, a folder of scans or a data set, with readers' verdicts worked in.

    A data set keeps its cases, splits and annotations. From a run or a plain folder come only the
    scans with a verdict, and only those that were marked as fully read are fully annotated.
    """
    place, given = Path(path), read_verdicts(verdicts)
    run = None
    if is_dataset(place):
        dataset = read_dataset(place)
        _refuse_unknown(given, {case.id for case in dataset.cases}, dataset.name)
    else:
        run = open_run(place) if is_run(place) else None
        sources = [run.source(scan_id) for scan_id in run.scan_ids] if run else _scans_in(place)
        _refuse_unknown(given, {source.id for source in sources}, os.fspath(path))
        judged = [source for source in sources if source.id in given.by_scan]
        cases = unannotated_cases(judged, run.datasets if run else [])
        dataset = Dataset(cases, place.resolve().name)

    def reviewed(case: Case) -> Case:
        if case.id not in given.by_scan:
            return case
        if run:
            run.unchanged_source(case.id)
            return judged_case(case, reading_of(_rows_on(run, case.id, given)))
        key = ""
        if isinstance(case.source, ScanSource) and any(r.scan_key for r in given.by_scan[case.id]):
            key = scan_key(case.source, files_key(source_files(case.source)))
        return judged_case(case, reading_of(given.of_scan(case.id, key)))

    return replace(dataset, cases=tuple(map(reviewed, dataset.cases)))


def _rows_on(run: Run, scan_id: str, verdicts: Verdicts) -> list[Verdict]:
    """Version 1 recorded no scan's content, so its findings' places have to vouch for it."""
    rows = verdicts.of_scan(scan_id, run.scan_key(scan_id))
    unkeyed = [row for row in rows if not row.scan_key and not math.isnan(row.probability)]
    if unkeyed and all(row is None for row in matching_rows(run.findings(scan_id), unkeyed)):
        raise InputError(
            f"{verdicts.name}: none of the {len(unkeyed)} verdict(s) on {scan_id} that have no "
            "scan_key is on a finding of this run, so they may be another scan's. Remove those "
            "rows or, if the scan is the same, empty their probability."
        )
    return rows


def _refuse_unknown(verdicts: Verdicts, known: set[str], where: str) -> None:
    for table in verdicts.tables:
        refuse_unknown_scans(table, known, where)


def unannotated_cases(sources: list[ScanSource], datasets: list[Path]) -> tuple[Case, ...]:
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
