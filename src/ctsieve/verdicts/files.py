"""Read and write verdicts files."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ctsieve.core.errors import InputError
from ctsieve.io.tables import Table, read_table, write_table
from ctsieve.verdicts.rows import Verdict, table_of, verdicts_of

log = logging.getLogger(__name__)

FOLDER = "verdicts"  # in a run, where `ctsieve review` keeps a file for each reader


@dataclass(frozen=True, eq=False)
class Verdicts:
    """The rows of a file or a folder, by scan id. `tables` are its files, for messages."""

    name: str
    by_scan: dict[str, list[Verdict]]
    tables: tuple[Table, ...] = ()

    def of_scan(self, scan_id: str, scan_key: str) -> list[Verdict]:
        """The rows on the scan with this id and content, never on another with the same id."""
        named = self.by_scan.get(scan_id, [])
        rows = [row for row in named if row.is_of(scan_key)]
        problem = (
            f"{self.name}: {len(named) - len(rows)} verdict(s) on {scan_id} were made on another "
            "scan with that id, or its files have changed since."
        )
        if named and not rows:
            raise InputError(
                f"{problem} Review this scan or remove those rows. If the scan is the same, empty "
                "their scan_key."
            )
        if len(rows) < len(named):
            log.warning("warning: %s They are not used.", problem)
        return rows


def read_verdicts(path: str | os.PathLike[str]) -> Verdicts:
    """The verdicts in a file, in a folder of files, or in a run that `ctsieve review` has served.

    Readers may differ from each other, but one who contradicts themselves is refused.
    """
    place = Path(path)
    if place.is_dir():
        own = (place / FOLDER).is_dir() or (place / "run.json").is_file()
        files = verdict_files(place / FOLDER if own else place)
        parts = [read_rows(file, unnamed=file.stem) for file in files]
    else:
        parts = [read_rows(place)]
    by_scan = without_repeats(parts)
    if not by_scan:
        raise InputError(f"{path}: holds no verdict. Judge some findings and save them again.")
    return Verdicts(os.fspath(path), by_scan, tuple(table for table, _ in parts))


def verdict_files(folder: Path) -> list[Path]:
    """Without hidden files, and the lock files that Excel keeps beside an open one."""
    return sorted(folder.glob("[!.~]*.[cC][sS][vV]"))


def read_rows(file: Path, *, unnamed: str = "") -> tuple[Table, list[Verdict]]:
    """Rows that name no reader become those of `unnamed`."""
    table, rows = verdicts_of(read_table(file))
    return table, [row if row.reader else replace(row, reader=unnamed) for row in rows]


def write_rows(rows: Iterable[Verdict], file: Path) -> None:
    write_table(table_of([row.cells() for row in rows]), file)


def without_repeats(parts: Sequence[tuple[Table, list[Verdict]]]) -> dict[str, list[Verdict]]:
    """Files of several sittings get joined. They may repeat each other, but not disagree."""
    seen: dict[str, list[tuple[Verdict, Table, int]]] = {}
    for table, rows in parts:
        for number, row in enumerate(rows):
            earlier = seen.setdefault(row.scan_id, [])
            twin = next((each for each in earlier if each[0].same_subject(row)), None)
            if twin is None:
                earlier.append((row, table, number))
                continue
            first, home, at = twin
            if (first.verdict, first.corrected) != (row.verdict, row.corrected):
                where = f"row {home.row_numbers[at]}"
                where += "" if home is table else f" of {home.name}"
                remedy = "Keep one of the two, or name their readers in a column `reader`."
                raise table.error(number, "verdict", f"contradicts {where}. {remedy}")
            comment = " / ".join(dict.fromkeys(filter(None, (first.comment, row.comment))))
            joined = replace(first, comment=comment, scan_key=first.scan_key or row.scan_key)
            earlier[earlier.index(twin)] = joined, home, at
    return {scan_id: [row for row, _, _ in rows] for scan_id, rows in seen.items()}
