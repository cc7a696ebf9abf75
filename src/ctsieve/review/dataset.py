"""A data set from readers' verdicts on a run, on a folder of scans or on another data set."""

import logging
import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from ctsieve.batch.results import scan_key
from ctsieve.batch.run import is_run, open_run
from ctsieve.core.dataset import Case, Dataset, ScanSource
from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.datasets.checks.frames import dataset_verdict
from ctsieve.datasets.identities import unannotated_cases
from ctsieve.datasets.layouts import is_dataset, read_dataset
from ctsieve.io.scan_lists import refuse_unknown_scans
from ctsieve.io.scans import find_scans, source_files
from ctsieve.store.keys import files_key
from ctsieve.verdicts import Verdicts, read_verdicts
from ctsieve.verdicts.agreement import reading_of
from ctsieve.verdicts.cases import judged_case
from ctsieve.verdicts.runs import verdicts_on

log = logging.getLogger(__name__)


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
            findings = run.findings(case.id)
            rows = verdicts_on(run, findings, case.id, given)
            return judged_case(case, reading_of(rows, findings))
        key = ""
        if isinstance(case.source, ScanSource) and any(r.scan_key for r in given.by_scan[case.id]):
            key = scan_key(case.source, files_key(source_files(case.source)))
        return judged_case(case, reading_of(given.of_scan(case.id, key)))

    if not run:
        _refuse_rejections_in_ras(given, dataset)
    return replace(dataset, cases=tuple(map(reviewed, dataset.cases)))


def _refuse_rejections_in_ras(verdicts: Verdicts, dataset: Dataset) -> None:
    """Without a run's findings, it is the voxels that tell: what was flagged stands out.

    Rows with a key come from a page, which writes LPS. Training checks the accepted ones itself.
    """
    cases = []
    for case in dataset.cases:
        rows = verdicts.by_scan.get(case.id, ())
        if typed := [row for row in rows if row.verdict == "reject" and not row.scan_key]:
            centres_mm = np.array([row.centre_mm for row in typed])
            marks = Marks.of(case.id, centres_mm, diameters_mm=[row.diameter_mm for row in typed])
            cases.append(replace(case, lesions=marks, frame="lps"))
    better = dataset_verdict(cases)
    if better and better.frame.name == "ras":
        problem = (
            f"{verdicts.name}: the rejections lie on something that stands out only if x and y "
            "change their signs, so they seem to be in RAS. For LPS, change the signs of coordX "
            "and coordY."
        )
        if better.problem.is_error:
            raise InputError(problem)
        log.warning("warning: %s", problem)


def _refuse_unknown(verdicts: Verdicts, known: set[str], where: str) -> None:
    for table in verdicts.tables:
        refuse_unknown_scans(table, known, where)


def _scans_in(path: Path) -> list[ScanSource]:
    found = find_scans([path])
    if found.failed and not found.sources:
        raise InputError(f"{found.failed[0].path}: {found.failed[0].reason}")
    for failed in found.failed:
        log.warning("%s: %s", failed.path, failed.reason)
    return list(found.sources)
