"""Write each scan of a run in a format that other tools read."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from ctsieve.batch.run import Run, open_run
from ctsieve.core.errors import InputError
from ctsieve.core.findings import Findings
from ctsieve.core.limits import Limit
from ctsieve.exports.flagged import Origin
from ctsieve.exports.slicer import is_our_markups, write_markups
from ctsieve.store.atomic import atomic_write
from ctsieve.store.keys import name_tag
from ctsieve.verdicts import Verdicts
from ctsieve.verdicts.runs import VerdictsChoice, chosen_verdicts, reviewed_findings

SUFFIXES = {
    "slicer": ".mrk.json",
    "mask": ".mask.nii.gz",
    "dicom-sr": ".sr.dcm",
    "dicom-seg": ".seg.dcm",
    "dicom-sc": ".sc-001.dcm",
}
SHEARED_MASK_SUFFIX = ".mask.nrrd"
MAX_STEM_BYTES = 180


@dataclass(frozen=True)
class Exported:
    """One scan's outcome: a file, or the error that kept it from being written.

    `copy` is the same mask as NRRD, which only a scan with a sheared grid gets.
    """

    scan_id: str
    path: Path | None = None
    flagged: int = 0
    limits: tuple[Limit, ...] = ()
    error: str = ""
    copy: Path | None = None


def export_run(
    folder: str | os.PathLike[str],
    *,
    to: str,
    output: str | os.PathLike[str],
    verdicts: VerdictsChoice = None,
) -> Iterator[Exported]:
    """Write one file per scan into `output`, yielding each outcome as it comes.

    `to` is `slicer`, `mask`, `dicom-sr`, `dicom-seg` or `dicom-sc`, whose `path` is the first of
    several pages. `verdicts` decide which findings count: those of a file or folder, by default the
    run's own, or none if it is False. A scan that fails costs only its own file. Those that failed
    in the run come last, each with an error.
    """
    if to not in SUFFIXES:
        raise InputError(f"cannot export to {to!r}. Give one of: {', '.join(SUFFIXES)}.")
    run, target = open_run(folder), Path(output)
    if not run.scan_ids:
        raise InputError(f"{run.folder}: no scan of this run has a result. See its run.json.")
    if target.exists() and not target.is_dir():
        raise InputError(f"{target} is a file. Give a folder to write into.")
    given = chosen_verdicts(run, verdicts)
    exported = (
        _export_scan(run, scan_id, given, to, target / f"{stem}{SUFFIXES[to]}")
        for scan_id, stem in zip(run.scan_ids, file_stems(run.scan_ids), strict=True)
    )
    unexamined = (
        Exported(scan_id, error=f"{scan_id} failed in the run, so has no export: {failure.message}")
        for scan_id, failure in run.failures.items()
    )
    return chain(exported, unexamined)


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


def _export_scan(
    run: Run, scan_id: str, verdicts: Verdicts | None, to: str, path: Path
) -> Exported:
    write: Callable[[Run, str, Findings, Path], Path | None] = {
        "slicer": _export_markups,
        "mask": _export_mask,
    }.get(to, partial(_export_dicom, to))
    try:
        findings = reviewed_findings(run, scan_id, verdicts)
        copy = write(run, scan_id, findings, path)
    except InputError as error:
        return Exported(scan_id, error=str(error))
    return Exported(scan_id, path, int(findings.flagged.sum()), findings.limits, copy=copy)


def _export_markups(run: Run, scan_id: str, findings: Findings, path: Path) -> None:
    _refuse_to_replace(path, is_our_markups)
    with atomic_write(path) as temporary:
        write_markups(temporary, findings, _origin(run, findings))


def _export_mask(run: Run, scan_id: str, findings: Findings, path: Path) -> Path | None:
    """ITK cannot read a sheared NIfTI file, and nibabel no NRRD, so a tilted scan gets both."""
    from ctsieve.exports.mask import is_our_mask, label_volume, read_grid, write_mask

    grid = read_grid(run.unchanged_source(scan_id))
    copy = path.with_name(path.name.removesuffix(SUFFIXES["mask"]) + SHEARED_MASK_SUFFIX)
    paths = [path, copy] if grid.is_sheared else [path]
    for each in paths:
        _refuse_to_replace(each, is_our_mask)
    labels = label_volume(findings, grid)
    for each in paths:
        with atomic_write(each) as temporary:
            write_mask(temporary, labels, grid, is_limited=bool(findings.limits))
    return copy if grid.is_sheared else None


def _export_dicom(to: str, run: Run, scan_id: str, findings: Findings, path: Path) -> None:
    from ctsieve.exports.dicom.exam import Examined, ExamResults  # pydicom is slow to import
    from ctsieve.exports.dicom.files import write_dicom
    from ctsieve.exports.dicom.formats import DicomFormat
    from ctsieve.exports.dicom.series import read_source_series

    series = read_source_series(run.unchanged_source(scan_id))
    scan = Examined(series, findings, partial(run.read_scan, scan_id))
    write_dicom(
        ExamResults(scan, _origin(run, findings)),
        DicomFormat(to.removeprefix("dicom-")),
        path.with_name(path.name.removesuffix(SUFFIXES[to])),
    )


def _origin(run: Run, findings: Findings) -> Origin:
    is_reviewed = any(findings.columns.get("verdict", ()))
    return Origin(run.model, run.task, run.region, is_reviewed)


def _refuse_to_replace(path: Path, is_ours: Callable[[Path], bool]) -> None:
    if path.exists() and not (path.is_file() and is_ours(path)):
        raise InputError(
            f"{path}: is not an export of ctsieve's, or has been saved by another program since. "
            "Move it, or export into another folder."
        )
