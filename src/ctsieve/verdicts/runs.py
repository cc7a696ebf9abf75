"""Apply readers' verdicts to a run's findings."""

import logging
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal, Protocol

from ctsieve.core.errors import InputError
from ctsieve.core.findings import Findings
from ctsieve.verdicts.agreement import agreed_on_exam
from ctsieve.verdicts.answers import ExamAnswers
from ctsieve.verdicts.checks import Bounds, check_places
from ctsieve.verdicts.files import FOLDER, Verdicts, read_verdicts, stored_verdicts
from ctsieve.verdicts.findings import judged_findings
from ctsieve.verdicts.rows import Verdict

log = logging.getLogger(__name__)

VerdictsChoice = str | os.PathLike[str] | Literal[False] | None


class ReviewedRun(Protocol):
    """What is needed of a `batch.run.Run`."""

    @property
    def folder(self) -> Path: ...

    @property
    def scan_ids(self) -> tuple[str, ...]: ...

    def scan_key(self, scan_id: str) -> str: ...

    def findings(self, scan_id: str) -> Findings: ...

    def bounds_mm(self, scan_id: str) -> Bounds | None: ...


def chosen_verdicts(run: ReviewedRun, verdicts: VerdictsChoice = None) -> Verdicts | None:
    """Those of a file or folder, or by default the run's own if it has any. False gives none.

    Verdicts on scans that are not the run's are named in a warning, and left out.
    """
    own = run.folder / FOLDER
    for download in sorted(run.folder.glob("verdicts*.csv")) if verdicts is None else ():
        log.warning("warning: %s is not used. Move it into %s to have it count.", download, own)
    if verdicts is False or (verdicts is None and not own.is_dir()):
        return None
    given = (
        replace(stored_verdicts(own), is_own=True) if verdicts is None else read_verdicts(verdicts)
    )
    given = _with_ids_restored(run, given)
    strays = sorted(given.by_scan.keys() - set(run.scan_ids))
    if len(strays) == len(given.by_scan) and not given.is_own:
        raise InputError(
            f"{given.name}: no verdict is on a scan of {run.folder}; the first is on "
            f"{strays[0]!r}. Give the verdicts that were made on this run."
        )
    if strays:
        log.warning(
            "warning: %s: the verdicts on %d scan(s), such as %r, are not used, since %s has no "
            "result for them.",
            *(given.name, len(strays), strays[0], run.folder),
        )
    if used := given.only(run.scan_ids):
        log.info(
            "Applying %s.%s", used.described, " Use --no-verdicts to go without." * used.is_own
        )
    return used


def checked_verdicts(run: ReviewedRun, verdicts: VerdictsChoice = None) -> Verdicts | None:
    """As `chosen_verdicts`, but checked against every scan at once.

    Named verdicts that cannot be of their scan raise an `InputError`. The run's own are
    `set_aside` for that scan alone, which the caller must then not pass for clear.
    """
    if (chosen := chosen_verdicts(run, verdicts)) is None:
        return None
    set_aside = {}
    for scan_id in chosen.by_scan:
        try:
            reviewed_findings(run, scan_id, chosen)
        except InputError as error:
            if not chosen.is_own:
                raise
            set_aside[scan_id] = str(error)
    return replace(chosen, set_aside=set_aside)


def _with_ids_restored(run: ReviewedRun, given: Verdicts) -> Verdicts:
    """A renamed file or a spreadsheet changes a scan's id, as 007 to 7, but not its key."""
    if not (strays := sorted(given.by_scan.keys() - set(run.scan_ids))):
        return given
    by_key: dict[str, list[str]] = {}
    for scan_id in run.scan_ids:
        by_key.setdefault(run.scan_key(scan_id), []).append(scan_id)
    by_scan = {name: list(rows) for name, rows in given.by_scan.items()}
    restored = {}
    for stray in strays:
        for row in by_scan.pop(stray):
            ids = by_key.get(row.scan_key, [])
            moved = replace(row, scan_id=ids[0]) if len(ids) == 1 else row
            if any(map(moved.same_subject, by_scan.get(moved.scan_id, ()))):
                moved = row  # the reader has judged that place again since
            if moved is not row:
                restored[stray] = moved.scan_id
            by_scan.setdefault(moved.scan_id, []).append(moved)
    if restored:
        log.warning(
            "warning: %s: the verdicts on %d id(s) go to the scan with their scan_key, such as "
            "those on %r to %r. Correct their seriesuid for the review page to show them.",
            *(given.name, len(restored), *next(iter(restored.items()))),
        )
    return replace(given, by_scan=by_scan)


def reviewed_findings(run: ReviewedRun, scan_id: str, verdicts: Verdicts | None) -> Findings:
    """A scan's findings after the verdicts, which come from `chosen_verdicts` or `read_verdicts`.

    `flagged` is what counts: all that some reader accepted or added, and what the model flagged
    unless it was rejected without dispute. Corrected sizes, types and lobes replace the measured
    ones. Added lesions follow the run's rows, with their outlines and a probability of NaN. There
    are four more columns: `verdict` (accept, reject, unsure, disputed or blank), `added`,
    `corrected`, and `answers` for `nodule_answers`. Verdicts that cannot be of this scan raise an
    `InputError`.
    """
    findings = run.findings(scan_id)
    return judged_findings(
        findings, verdicts_on(run, findings, scan_id, verdicts) if verdicts else []
    )


def exam_answers(
    run: ReviewedRun, scan_ids: Iterable[str], verdicts: Verdicts | None
) -> ExamAnswers:
    """What readers answered for an exam, on any of its scans that have results."""
    if verdicts is None:
        return ExamAnswers()
    return agreed_on_exam(
        [r for name in scan_ids for r in verdicts.of_scan(name, run.scan_key(name))]
    )


def verdicts_on(
    run: ReviewedRun, findings: Findings, scan_id: str, verdicts: Verdicts
) -> list[Verdict]:
    """The rows on a scan, checked against it and its `findings`."""
    rows = verdicts.of_scan(scan_id, run.scan_key(scan_id))
    check_places(rows, findings, partial(run.bounds_mm, scan_id), verdicts.name)
    return rows
