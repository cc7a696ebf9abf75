"""Write each scan of a run in a format that other tools read."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ctsieve.batch.run import Run, open_run
from ctsieve.core.errors import InputError
from ctsieve.reports.flagged import Origin
from ctsieve.reports.slicer import is_our_markups, write_markups
from ctsieve.store.atomic import atomic_write
from ctsieve.store.keys import name_tag

SUFFIXES = {"slicer": ".mrk.json", "dicom-sr": ".sr.dcm", "dicom-seg": ".seg.dcm"}
MAX_STEM_BYTES = 180


@dataclass(frozen=True)
class Exported:
    """One scan's outcome: a file, or the error that kept it from being written."""

    scan_id: str
    path: Path | None = None
    flagged: int = 0
    limits: tuple[str, ...] = ()
    error: str = ""


def export_run(
    folder: str | os.PathLike[str], *, to: str, output: str | os.PathLike[str]
) -> Iterator[Exported]:
    """Write one file per scan into `output`, yielding each outcome as it comes.

    `to` is `slicer`, `dicom-sr` or `dicom-seg`. A scan that fails costs only its own file.
    """
    if to not in SUFFIXES:
        raise InputError(f"cannot export to {to!r}. Give one of: {', '.join(SUFFIXES)}.")
    run, target = open_run(folder), Path(output)
    if not run.scan_ids:
        raise InputError(f"{run.folder}: no scan of this run has a result. See its run.json.")
    if target.exists() and not target.is_dir():
        raise InputError(f"{target} is a file. Give a folder to write into.")
    return (
        _export_scan(run, scan_id, to, target / f"{stem}{SUFFIXES[to]}")
        for scan_id, stem in zip(run.scan_ids, file_stems(run.scan_ids), strict=True)
    )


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


def _export_scan(run: Run, scan_id: str, to: str, path: Path) -> Exported:
    origin = Origin(run.info["model_hash"], run.info["task"], run.info["region"])
    try:
        findings = run.findings(scan_id)
        if to == "slicer":
            _refuse_to_replace(path, is_our_markups)
            with atomic_write(path) as temporary:
                write_markups(temporary, findings, origin)
        else:  # the DICOM libraries take a second to import
            from ctsieve.reports.dicom.segmentation import write_segmentation
            from ctsieve.reports.dicom.series import is_our_dicom, read_source_series
            from ctsieve.reports.dicom.structured_report import write_report

            _refuse_to_replace(path, is_our_dicom)
            series = read_source_series(run.unchanged_source(scan_id))
            write = write_report if to == "dicom-sr" else write_segmentation
            with atomic_write(path) as temporary:
                write(temporary, findings, series, origin)
    except InputError as error:
        return Exported(scan_id, error=str(error))
    return Exported(scan_id, path, int(findings.flagged.sum()), findings.limits)


def _refuse_to_replace(path: Path, is_ours: Callable[[Path], bool]) -> None:
    if path.exists() and not (path.is_file() and is_ours(path)):
        raise InputError(
            f"{path}: is not an export of ctsieve's, or has been saved by another program since. "
            "Move it, or export into another folder."
        )
