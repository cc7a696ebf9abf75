"""Readers' verdicts as the reference standard of an evaluation."""

from __future__ import annotations

import logging
import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from ctsieve.batch.folder import INDEX
from ctsieve.batch.run import Run, is_run, open_run
from ctsieve.core.dataset import Case, Dataset, ScanSource
from ctsieve.core.errors import InputError
from ctsieve.io.tables import read_table
from ctsieve.verdicts import Verdict, read_verdicts
from ctsieve.verdicts.agreement import reading_of
from ctsieve.verdicts.cases import judged_case
from ctsieve.verdicts.checks import refuse_misplaced
from ctsieve.verdicts.files import FOLDER
from ctsieve.verdicts.rows import FULLY_READ

log = logging.getLogger(__name__)


def annotations_or_readings(annotations: Any, *marks: Any) -> Any:
    """The data set of the fully read scans if `annotations` are verdicts, and else themselves.

    Other scans do not count. Their lesions are only those that the model showed to the reader,
    which would flatter it. Runs among `marks` must hold the very scans that were read.
    """
    named = (
        annotations[0] if isinstance(annotations, list) and len(annotations) == 1 else annotations
    )
    if not isinstance(named, str | os.PathLike) or not _are_verdicts(Path(named)):
        return annotations
    place, verdicts = Path(named).absolute(), read_verdicts(named)
    homes = [place, place.parent, *([place.parents[1]] if place.parent.name == FOLDER else [])]
    given = [Path(each) for each in marks if isinstance(each, str | os.PathLike)]
    folders = [path if path.is_dir() else path.parent for path in given]
    runs = _runs(folders) or _runs(homes)
    read: dict[str, list[Verdict]] = {}
    for scan_id, rows in verdicts.by_scan.items():
        if not any(row.verdict == FULLY_READ for row in rows):
            continue
        keys = {run.scan_key(scan_id) for run in runs if run.has_result(scan_id)}
        keys = keys or {row.scan_key for row in rows} - {""}
        if len(keys) > 1:
            raise InputError(
                f"{named}: the id {scan_id} stands for several scans. Evaluate a run of the "
                "very files that were read."
            )
        rows = verdicts.of_scan(scan_id, next(iter(keys), ""))
        if any(row.verdict == FULLY_READ for row in rows):
            read[scan_id] = rows
        for run in [each for each in runs if each.has_result(scan_id)][:1]:
            bounds_mm = partial(run.bounds_mm, scan_id)
            refuse_misplaced(rows, run.findings(scan_id), bounds_mm, verdicts.name)
    if not read:
        raise InputError(
            f"{named}: no scan is marked as fully read, so nothing is known of what the "
            "model missed. Read whole scans with `ctsieve review`, and mark them."
        )
    if partly := len(verdicts.by_scan) - len(read):
        log.warning("%s: %d scan(s) that are not fully read do not count.", named, partly)
    cases = _cases(list(read), [*runs, *_runs(homes)])
    return Dataset(tuple(judged_case(c, reading_of(read[c.id])) for c in cases), place.name)


def _are_verdicts(path: Path) -> bool:
    if path.is_dir():
        return path.name == FOLDER or (is_run(path) and (path / FOLDER).is_dir())
    with suppress(InputError, OSError):  # the reader of annotations has the words for those
        table = read_table(path) if path.suffix.lower() in (".csv", ".xlsx") else None
        return table is not None and table.has("verdict") and table.has("format_version")
    return False


def _runs(folders: list[Path]) -> list[Run]:
    return [open_run(each) for each in folders if is_run(each) and (each / INDEX).is_file()]


def _cases(scan_ids: list[str], runs: list[Run]) -> list[Case]:
    """With their patients where a run knows the scan. Elsewhere a scan stands for its patient."""
    from ctsieve.datasets.identities import unannotated_cases  # it loads the scan readers

    known: dict[str, Case] = {}
    for run in runs:
        new = [name for name in scan_ids if run.has_result(name) and name not in known]
        cases = unannotated_cases([run.source(name) for name in new], run.datasets) if new else ()
        known |= {case.id: case for case in cases}
    return [known.get(name) or Case(name, name, ScanSource(name, Path())) for name in scan_ids]
