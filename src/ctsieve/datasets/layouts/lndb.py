"""LNDb: LNDb-0001.mhd and so on, trainCTs.csv, trainNodules_gt.csv and trainFolds.csv."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from ctsieve.core.dataset import Case, ScanSource
from ctsieve.core.errors import InputError
from ctsieve.core.marks import AGREEMENT, Marks
from ctsieve.datasets.files import files_below, find_table
from ctsieve.datasets.layouts.images import by_name, downloaded
from ctsieve.evaluation.matching import hits
from ctsieve.io.tables import Table, read_table
from ctsieve.io.tables.names import POSITION, key
from ctsieve.io.tables.numbers import read_numbers

NAME = "LNDb"
# Smaller findings were not outlined, and LNDb gives them all the volume of a ball of this size.
SMALLEST_MM = 3.0

_SCAN = re.compile(r"LNDb-\d+\.[a-z.]+", re.IGNORECASE)  # and not LNDb-0001_rad1.mhd, a mask


def matches(folder: Path) -> bool:
    return _table("trainNodules_gt.csv", folder) is not None


def sources(folder: Path) -> list[ScanSource]:
    return downloaded(list(_images(folder)), _images(folder), folder)


def cases(folder: Path) -> list[Case]:
    scan_list = _table("trainCTs.csv", folder)
    if scan_list is None:
        raise InputError(
            f"{folder}: has no trainCTs.csv, which tells LNDb's healthy scans from those that "
            "nobody annotated. Put it beside trainNodules_gt.csv."
        )
    listed = dict.fromkeys(_ids(read_table(scan_list)))
    table = read_table(_table("trainNodules_gt.csv", folder) or folder)
    ids = _ids(table)
    *position, is_nodule, volume_mm3, readers = read_numbers(
        table, (*POSITION, "Nodule", "Volume", "AgrLevel"), optional=["Volume", "AgrLevel"]
    )
    for row, scan_id in enumerate(ids):
        if scan_id not in listed:
            raise table.error(row, "LNDbID", f"is not in {scan_list}. Correct one of the two.")
        if is_nodule[row] not in (0, 1):
            raise table.error(row, "Nodule", "is neither 0 nor 1. Correct it.")
    diameters_mm = np.cbrt(6 / np.pi * np.where(volume_mm3 > 0, volume_mm3, np.nan))
    unmeasured = diameters_mm < SMALLEST_MM + 0.001
    marks = Marks.of(
        ids,
        np.column_stack(position),
        diameters_mm=np.where(unmeasured, np.nan, diameters_mm),
        columns={AGREEMENT: readers},
    )
    kinds = (is_nodule == 1) & ~unmeasured, (is_nodule == 1) & unmeasured, is_nodule == 0
    found, folds = [marks.take(rows).by_scan() for rows in kinds], _folds(folder, listed)
    return [
        _case(source, folds.get(source.id, ""), *(of.get(source.id, Marks.empty()) for of in found))
        for source in downloaded(listed, _images(folder), folder)
    ]


def _case(source: ScanSource, fold: str, nodules: Marks, small: Marks, others: Marks) -> Case:
    """One reader's non-nodule is often another's nodule, and is then no negative."""
    either = Marks.concatenate([nodules, small])
    # LNDb itself joins two readers' nodules that lie within a diameter of each other.
    reach = replace(either, diameters_mm=2 * np.fmax(either.diameters_mm, SMALLEST_MM))
    rejected = others.take(~hits(others, reach).any(axis=1))
    return Case(source.id, source.id, source, nodules, small, rejected, fold=fold)


def _folds(folder: Path, listed: Collection[str]) -> dict[str, str]:
    """trainFolds.csv has a column of scans for each fold: Fold0, Fold1 and so on."""
    file = _table("trainFolds.csv", folder)
    if file is None:
        return {}
    table, folds = read_table(file), {}
    table.column("Fold0")
    for name in (name for name in table.header if re.fullmatch(r"fold\d+", key(name))):
        column = table.take(np.array(table.texts(name, required=False)) != "")
        for row, scan_id in enumerate(_ids(column, name)):
            if scan_id not in listed or scan_id in folds:
                raise column.error(
                    row, name, "is not in trainCTs.csv, or is in two folds. Correct it."
                )
            folds[scan_id] = key(name).removeprefix("fold")
    return folds


def _table(name: str, folder: Path) -> Path | None:
    return find_table(name, folder, folder / "trainset_csv")


def _images(folder: Path) -> dict[str, Path]:
    return by_name(file for file in files_below(folder) if _SCAN.fullmatch(file.name))


def _ids(table: Table, column: str = "LNDbID") -> list[str]:
    (numbers,) = read_numbers(table, [column])
    for row, number in enumerate(numbers):
        if not (number.is_integer() and 0 <= number < 1e9):
            raise table.error(row, column, "is not a whole number. Correct it.")
    return [f"LNDb-{int(number):04d}" for number in numbers]
