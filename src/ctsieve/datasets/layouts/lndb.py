"""LNDb: LNDb-0001.mhd and so on, trainCTs.csv and trainNodules_gt.csv."""

import re
from pathlib import Path

import numpy as np

from ctsieve.core.dataset import Case, ScanSource
from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.datasets.files import files_below, find_table
from ctsieve.datasets.layouts.images import by_name, downloaded
from ctsieve.io.tables import Table, read_table
from ctsieve.io.tables.names import POSITION
from ctsieve.io.tables.numbers import read_numbers

NAME = "LNDb"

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
    *position, is_nodule, volume_mm3 = read_numbers(
        table, (*POSITION, "Nodule", "Volume"), optional=["Volume"]
    )
    for row, scan_id in enumerate(ids):
        if scan_id not in listed:
            raise table.error(row, "LNDbID", f"is not in {scan_list}. Correct one of the two.")
        if is_nodule[row] not in (0, 1):
            raise table.error(row, "Nodule", "is neither 0 nor 1. Correct it.")
    diameters_mm = np.cbrt(6 / np.pi * np.where(volume_mm3 > 0, volume_mm3, np.nan))
    marks = Marks.of(ids, np.column_stack(position), diameters_mm=diameters_mm)
    nodules, others = marks.take(is_nodule == 1).by_scan(), marks.take(is_nodule == 0).by_scan()
    return [
        Case(
            source.id,
            source.id,
            source,
            lesions=nodules.get(source.id, Marks.empty()),
            rejected=others.get(source.id, Marks.empty()),
        )
        for source in downloaded(listed, _images(folder), folder)
    ]


def _table(name: str, folder: Path) -> Path | None:
    return find_table(name, folder, folder / "trainset_csv")


def _images(folder: Path) -> dict[str, Path]:
    return by_name(file for file in files_below(folder) if _SCAN.fullmatch(file.name))


def _ids(table: Table) -> list[str]:
    numbers = table.texts("LNDbID")
    for row, number in enumerate(numbers):
        if not number.isdecimal() or len(number) > 9:
            raise table.error(row, "LNDbID", "is not a whole number. Correct it.")
    return [f"LNDb-{int(number):04d}" for number in numbers]
