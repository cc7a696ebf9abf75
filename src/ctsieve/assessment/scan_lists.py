"""The scans that count in an evaluation."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ctsieve.core.dataset import ScanSource
from ctsieve.core.errors import InputError
from ctsieve.core.scan import Scan
from ctsieve.datasets.files import find_table
from ctsieve.io.scan_lists import CUT_FROM, fully_annotated, patients_of, scan_table, splits_of
from ctsieve.io.tables import TableLike, is_data_frame

ScansLike = TableLike | Mapping[str, str] | Iterable[str]


@dataclass(frozen=True)
class ScanList:
    """Each listed scan's patient. `file` is the list, if it is one.

    `others` are scans that are known to exist and do not count, such as those of another split.
    `sources` are the images, where a data set gave them.
    """

    patients: Mapping[str, str]
    partly_annotated: frozenset[str] = frozenset()
    sub_volumes: frozenset[str] = frozenset()
    others: frozenset[str] = frozenset()
    file: Path | None = None
    sources: Mapping[str, ScanSource | Scan] | None = None


def scan_list(scans: ScansLike, split: str | None = None) -> ScanList:
    """The scans that count. `split` picks the rows of a table by their `split` column."""
    if isinstance(scans, str | os.PathLike):
        path = Path(scans)
        file = find_table("scans.csv", path) or find_table("cubes.csv", path) or path
        return replace(_from_table(file, split), file=file)
    if is_data_frame(scans) or not isinstance(scans, Iterable):
        return _from_table(scans, split)
    if split is not None:
        raise InputError("split needs a scan table with a `split` column, not a list of ids.")
    given = scans.items() if isinstance(scans, Mapping) else ((scan, scan) for scan in scans)
    patients = {str(scan): str(patient) for scan, patient in given}
    if not patients:
        raise InputError("the scan list is empty. Give the ids of the scans that count.")
    return ScanList(patients)


def in_split(splits: Mapping[str, str], split: str | None, name: str) -> list[str]:
    """The scans that have the split, or all of them."""
    chosen = [scan for scan, its in splits.items() if split in (None, its)]
    if not chosen:
        known = ", ".join(sorted(set(splits.values()) - {""})) or "no `split` column"
        raise InputError(f"{name}: no scan has the split {split!r}. The list has {known}.")
    return chosen


def _from_table(given: TableLike, split: str | None) -> ScanList:
    table = scan_table(given)
    patients, ids = patients_of(table), table.texts("seriesuid")
    splits = dict(zip(ids, [""] * len(ids) if split is None else splits_of(table), strict=True))
    chosen = in_split(splits, split, table.name)
    rows = list(
        zip(ids, fully_annotated(table), table.texts(CUT_FROM, required=False), strict=True)
    )
    all_are_cubes = table.has("cube")
    return ScanList(
        {scan: patients[scan] for scan in chosen},
        frozenset(scan for scan, fully, _ in rows if not fully),
        frozenset(scan for scan, _, whole in rows if whole or all_are_cubes),
        frozenset(ids) - set(chosen),
    )
