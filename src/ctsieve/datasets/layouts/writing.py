"""Write cases as a data set folder."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ctsieve.core.dataset import Case
from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Scan
from ctsieve.datasets.files import entries
from ctsieve.io.marks import table_of
from ctsieve.io.tables import Table, write_table
from ctsieve.io.tables.names import DIAMETER
from ctsieve.store.atomic import atomic_write
from ctsieve.store.folders import OwnedFolder
from ctsieve.store.records import DATASET

_TABLES = {
    "lesions": "annotations.csv",
    "excluded": "annotations_excluded.csv",
    "rejected": "annotations_rejected.csv",
    "candidates": "candidates.csv",
}
_HEADER = (
    "seriesuid",
    "patient_id",
    "path",
    "annotated",
    "split",
    "fold",
    "group",
    "dicom_series",
    "cut_from",
)
_ALWAYS = 4  # columns of the header; the others are written where some scan fills them


def write_dataset(folder: str | os.PathLike[str], cases: Iterable[Case]) -> None:
    """Write scans.csv and the tables of marks. Scans in memory become .nii files, one at a time.

    Scans on disk are referred to where they lie. The folder must be new or empty, or hold only
    what this function wrote before, which is then replaced.
    """
    owned = _owned(Path(folder))
    _our_files(owned)
    with owned.held():
        # The list goes first and comes last, so that half a data set is none.
        for name in sorted(_our_files(owned), key=lambda name: name != "scans.csv"):
            (owned.path / name).unlink()
        owned.claim((), files=["scans.csv"])
        _write_cases(owned, cases)


def refuse_newer_format(folder: Path) -> None:
    _owned(folder).recorded()


def _owned(folder: Path) -> OwnedFolder:
    return OwnedFolder(folder, DATASET, "data set", ".ctsieve-dataset.json", ".ctsieve-lock")


def _our_files(owned: OwnedFolder) -> list[str]:
    present = [path.name for path in entries(owned.path)]
    owned.refuse_shared(present, "Give a new or empty folder for the data set.")
    return present


def _write_cases(owned: OwnedFolder, cases: Iterable[Case]) -> None:
    place = owned.path
    rows: dict[str, list[str]] = {}
    marks: dict[str, list[Marks]] = {field: [] for field in _TABLES}
    for case in cases:
        if case.id in rows:
            raise InputError(f"{place}: two cases have the id {case.id}. Give each its own.")
        if isinstance(case.source, Scan):
            path, series = _file_name(case.id, owned.files()), None
            owned.claim([path])
            _write_nifti(case.source, place / path)
        else:
            path, series = str(case.source.path.resolve()), case.source.series_uid
        annotated = "fully" if case.fully_annotated else "partly"
        cut_from = (case.cut_from or case.patient_id) if case.sub_volume else ""
        roles = [annotated, case.split, case.fold, case.group, series or "", cut_from]
        rows[case.id] = [case.id, case.patient_id, path, *roles]
        for field, parts in marks.items():
            if (given := getattr(case, field)) is not None:
                parts.append(replace(given, scan_ids=np.full(len(given), case.id, object)))
    for field, parts in marks.items():
        if field == "lesions" or any(parts) or (field == "candidates" and parts):
            owned.claim([_TABLES[field]])
            write_table(_marks_table(parts, field), place / _TABLES[field])
    _write_scan_list(list(rows.values()), place)


def _file_name(scan_id: str, taken: set[str]) -> str:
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
