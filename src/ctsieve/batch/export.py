"""Write each scan of a run in a format that other tools read."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from ctsieve.batch.run import Run, open_run
from ctsieve.core.dataset import Case
from ctsieve.core.errors import InputError
from ctsieve.core.limits import Limit
from ctsieve.exports.flagged import Origin
from ctsieve.exports.job import (
    CROP_MM,
    CROP_SPACING_MM,
    ExportOptions,
    Row,
    ScanExport,
    format_module,
)
from ctsieve.exports.tables import ExportTables
from ctsieve.store.keys import name_tag
from ctsieve.verdicts import Verdicts
from ctsieve.verdicts.runs import VerdictsChoice, chosen_verdicts, reviewed_findings

MAX_STEM_BYTES = 180


@dataclass(frozen=True)
class Exported:
    """One scan's outcome: its files, or the error that kept them from being written.

    `path` is the first of `paths`. `copy` is the same mask as NRRD, which only a scan with a
    sheared grid gets.
    """

    scan_id: str
    path: Path | None = None
    flagged: int = 0
    limits: tuple[Limit, ...] = ()
    error: str = ""
    copy: Path | None = None
    paths: tuple[Path, ...] = ()


def export_run(
    folder: str | os.PathLike[str],
    *,
    to: str,
    output: str | os.PathLike[str],
    verdicts: VerdictsChoice = None,
    size_mm: float = CROP_MM,
    spacing_mm: float = CROP_SPACING_MM,
    with_ct: bool = False,
) -> Iterator[Exported]:
    """Write each scan's files into `output`, yielding each outcome as it comes.

    `to` is `slicer`, `mask`, `crops`, `dicom-sr`, `dicom-seg` or `dicom-sc`. `size_mm` and
    `spacing_mm` are those of crops, and `with_ct` puts the CT beside each mask. `verdicts` decide
    which findings count: those of a file or folder, by default the run's own, or none if it is
    False. A scan that fails costs only its own files. Those that failed in the run come last, each
    with an error. The format's tables are written once every outcome has been taken, and
    until then the folder shows none.
    """
    options = ExportOptions(to, size_mm, spacing_mm, with_ct)
    tables = ExportTables(Path(output), format_module(to).TABLES)
    run = open_run(folder)
    if not run.scan_ids:
        raise InputError(f"{run.folder}: no scan of this run has a result. See its run.json.")
    if tables.folder.exists() and not tables.folder.is_dir():
        raise InputError(f"{tables.folder} is a file. Give a folder to write into.")
    tables.refuse_edited()
    return _exported(run, chosen_verdicts(run, verdicts), options, tables)


def file_stems(scan_ids: Sequence[str]) -> list[str]:
    """The ids as file names that stay inside the folder, and differ even where case is ignored."""
    safe = [
        re.sub(r"[^\w .+=-]|^[.-]", "_", scan_id).encode()[:MAX_STEM_BYTES].decode(errors="ignore")
        for scan_id in scan_ids
    ]
    counts = Counter(stem.casefold() for stem in safe)
    return [
        stem if stem == scan_id and counts[stem.casefold()] == 1 else f"{stem}-{name_tag(scan_id)}"
        for stem, scan_id in zip(safe, scan_ids, strict=True)
    ]


def _exported(
    run: Run, verdicts: Verdicts | None, options: ExportOptions, tables: ExportTables
) -> Iterator[Exported]:
    rows: dict[str, list[Row]] = {}
    cases = cache(partial(_cases, run))

    def case_of(scan_id: str) -> Case:
        return cases()[scan_id]

    earlier = tables.set_aside()
    for scan_id, stem in zip(run.scan_ids, file_stems(run.scan_ids), strict=True):
        try:
            findings = reviewed_findings(run, scan_id, verdicts)
            origin = Origin(run.model, run.task, run.region, any(findings.columns["verdict"]))
            job = ScanExport(
                scan_id,
                findings,
                origin,
                tables.folder / stem,
                options,
                source=partial(run.unchanged_source, scan_id),
                read_scan=partial(run.read_scan, scan_id),
                case=partial(case_of, scan_id),
            )
            written = format_module(options.to).export_scan(job)
        except InputError as error:
            yield Exported(scan_id, error=str(error))
            continue
        for name, more in written.rows.items():
            rows.setdefault(name, []).extend(more)
        paths, flagged = tuple(written.paths), int(findings.flagged.sum())
        first = paths[0] if paths else None
        yield Exported(scan_id, first, flagged, findings.limits, copy=written.copy, paths=paths)
    if rows:
        tables.write(rows)
    else:
        tables.put_back(earlier)
    for scan_id, failure in run.failures.items():
        error_text = f"{scan_id} failed in the run, so has no export: {failure.message}"
        yield Exported(scan_id, error=error_text)


def _cases(run: Run) -> dict[str, Case]:
    from ctsieve.datasets.identities import unannotated_cases  # few exports need DICOM headers

    sources = [run.source(scan_id) for scan_id in run.scan_ids]
    return {case.id: case for case in unannotated_cases(sources, run.datasets)}
