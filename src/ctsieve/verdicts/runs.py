"""Apply readers' verdicts to a run's findings."""

import logging
import math
import os
from pathlib import Path
from typing import Protocol

from ctsieve.core.errors import InputError
from ctsieve.core.findings import Findings
from ctsieve.verdicts import Verdict, Verdicts, read_verdicts
from ctsieve.verdicts.agreement import reading_of
from ctsieve.verdicts.findings import judged_findings, matching_rows

log = logging.getLogger(__name__)


class ReviewedRun(Protocol):
    """What is needed of a `batch.run.Run`."""

    @property
    def folder(self) -> Path: ...

    @property
    def scan_ids(self) -> tuple[str, ...]: ...

    def scan_key(self, scan_id: str) -> str: ...

    def findings(self, scan_id: str) -> Findings: ...


def run_verdicts(run: ReviewedRun, path: str | os.PathLike[str]) -> Verdicts:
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


def reviewed_findings(run: ReviewedRun, scan_id: str, verdicts: Verdicts | None) -> Findings:
    """A scan's findings after the verdicts, which come from `run_verdicts` or `read_verdicts`.

    `flagged` is what counts: all that some reader accepted or added, and what the model flagged
    unless it was rejected without dispute. Corrected sizes and types replace the measured ones.
    Added lesions follow the run's rows, with their outlines and a probability of NaN. There are
    three more columns: `verdict` (accept, reject, unsure, disputed or blank), `added` and
    `corrected`. Verdicts on another scan with the same id raise an `InputError`.
    """
    rows = verdicts_on(run, scan_id, verdicts) if verdicts else []
    return judged_findings(run.findings(scan_id), reading_of(rows))


def verdicts_on(run: ReviewedRun, scan_id: str, verdicts: Verdicts) -> list[Verdict]:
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
