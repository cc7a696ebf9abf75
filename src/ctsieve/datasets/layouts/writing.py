"""Write cases as a data set folder."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ctsieve.core.dataset import Case
from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Scan
from ctsieve.io.marks import table_of
from ctsieve.io.sources.folders import entries
from ctsieve.io.tables import Table, write_table
from ctsieve.io.tables.documents import read_json
from ctsieve.io.tables.names import DIAMETER
from ctsieve.store.atomic import atomic_write

FORMAT_VERSION = 1

# Says which files ctsieve wrote, so that writing again replaces those and nothing of the user's.
_RECORD = ".ctsieve-dataset.json"
_TABLES = {
    "lesions": "annotations.csv",
    "excluded": "annotations_excluded.csv",
    "rejected": "annotations_rejected.csv",
    "candidates": "candidates.csv",
}
_HEADER = ("seriesuid", "patient_id", "path", "annotated", "split", "fold", "group", "dicom_series")
_ALWAYS = 4  # columns of the header; the others are written where some scan fills them


@dataclass(frozen=True)
class _Record:
    format_version: int
    files: tuple[str, ...] = ()


def write_dataset(folder: str | os.PathLike[str], cases: Iterable[Case]) -> None:
    """Write scans.csv and the tables of marks. Scans in memory become .nii files, one at a time.

    Scans on disk are referred to where they lie. The folder must be new or empty, or hold only
    what this function wrote before, which is then replaced.
    """
    place = Path(folder)
    _clear(place)
    written = ["scans.csv"]
    _record(place, written)
    rows: dict[str, list[str]] = {}
    marks: dict[str, list[Marks]] = {field: [] for field in _TABLES}
    for case in cases:
        if case.id in rows:
            raise InputError(f"{place}: two cases have the id {case.id}. Give each its own.")
        if isinstance(case.source, Scan):
            path, series = _file_name(case.id, written), None
            written.append(path)
            _record(place, written)
            _write_nifti(case.source, place / path)
        else:
            path, series = str(case.source.path.resolve()), case.source.series_uid
        annotated = "fully" if case.fully_annotated else "partly"
        roles = [annotated, case.split, case.fold, case.group, series or ""]
        rows[case.id] = [case.id, case.patient_id, path, *roles]
        for field, parts in marks.items():
            if (given := getattr(case, field)) is not None:
                parts.append(replace(given, scan_ids=np.full(len(given), case.id, object)))
    for field, parts in marks.items():
        if field == "lesions" or any(parts) or (field == "candidates" and parts):
            written.append(_TABLES[field])
            _record(place, written)
            write_table(_marks_table(parts, field), place / _TABLES[field])
    _write_scan_list(list(rows.values()), place)  # last, so that half a data set is none


def refuse_newer_format(folder: Path) -> None:
    _read_record(folder)


def _read_record(folder: Path) -> _Record:
    if not (folder / _RECORD).is_file():
        return _Record(FORMAT_VERSION)
    record = read_json(folder / _RECORD, _Record, "the record that ctsieve wrote; delete it")
    if record.format_version > FORMAT_VERSION:
        raise InputError(
            f"{folder}: is a data set in format {record.format_version}, and this ctsieve reads "
            f"format {FORMAT_VERSION}. Upgrade ctsieve."
        )
    return record


def _record(folder: Path, files: list[str]) -> None:
    with atomic_write(folder / _RECORD) as temporary:
        temporary.write_text(json.dumps({"format_version": FORMAT_VERSION, "files": files}))


def _clear(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file. Give a new or empty folder for the data set.")
    ours, present = _read_record(folder).files, entries(folder)
    if foreign := [path.name for path in present if path.name not in ours]:
        raise InputError(
            f"{folder}: holds other files, such as {foreign[0]}. Give a new or empty folder for "
            "the data set."
        )
    for path in sorted(present, key=lambda path: path.name != "scans.csv"):
        path.unlink()


def _file_name(scan_id: str, taken: list[str]) -> str:
    """The id as a file name that is safe, and distinct even where letter case is not."""
    stem = re.sub(r"[^\w.-]", "_", scan_id, flags=re.ASCII).lstrip(".")[:150] or "scan"
    while f"{stem}.nii".lower() in map(str.lower, taken):
        stem += f"_{len(taken)}"
    return f"{stem}.nii"


def _write_nifti(scan: Scan, path: Path) -> None:
    import nibabel

    to_ras = np.diag([-1.0, -1.0, 1.0, 1.0]) @ scan.affine[:, [2, 1, 0, 3]]
    image = nibabel.Nifti1Image(scan.hu.T, to_ras)
    image.header.set_xyzt_units("mm")
    with atomic_write(path) as temporary:
        nibabel.save(image, temporary)


def _marks_table(parts: list[Marks], field: str) -> Table:
    marks = Marks.concatenate(parts)
    table = table_of(marks)
    if field != "candidates" and not table.has(DIAMETER):
        return table.with_columns({DIAMETER: marks.diameters_mm})
    return table


def _write_scan_list(rows: list[list[str]], folder: Path) -> None:
    split = _HEADER.index("split")
    if any(row[split] for row in rows):
        for row in rows:
            row[split] = row[split] or "train"
    kept = [n for n in range(len(_HEADER)) if n < _ALWAYS or any(row[n] for row in rows)]
    table = Table.of([_HEADER[n] for n in kept], ([row[n] for n in kept] for row in rows))
    write_table(table, folder / "scans.csv")
