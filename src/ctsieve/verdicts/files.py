"""Read and write verdicts files."""

from __future__ import annotations

import logging
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ctsieve.core.errors import InputError
from ctsieve.io.tables import Table, read_table, write_table
from ctsieve.io.tables.workbook import SUFFIXES as WORKBOOKS
from ctsieve.verdicts.parsing import Parsed, verdicts_of
from ctsieve.verdicts.repeats import Line, last_words
from ctsieve.verdicts.rows import Verdict, reader_key, table_of

log = logging.getLogger(__name__)

FOLDER = "verdicts"  # in a run, where `ctsieve review` keeps a file for each reader


@dataclass(frozen=True, eq=False)
class Verdicts:
    """The rows of a file or a folder, by scan id. `tables` are its files, for messages.

    `is_own` says that they are a run's own, which nobody had to name. `set_aside` has the reason
    for each scan whose rows are not to be used.
    """

    name: str
    by_scan: dict[str, list[Verdict]]
    tables: tuple[Table, ...] = ()
    is_own: bool = False
    set_aside: Mapping[str, str] = field(default_factory=dict)

    @property
    def readers(self) -> tuple[str, ...]:
        return reader_names(row for rows in self.by_scan.values() for row in rows)

    @property
    def described(self) -> str:
        """Which verdicts these are and whose, in words that hold no path."""
        file = Path(self.name).absolute().name
        which = "the run's own verdicts" if self.is_own else f"the verdicts of {file}"
        *others, last = [name or "an unnamed reader" for name in self.readers] or ["nobody"]
        return f"{which}, by {', '.join(others)}{' and ' * bool(others)}{last}"

    def only(self, scan_ids: Iterable[str]) -> Verdicts | None:
        """Those on some scans, if there are any, and small enough to send to a worker."""
        rows = {name: self.by_scan[name] for name in scan_ids if name in self.by_scan}
        aside = {name: self.set_aside[name] for name in rows if name in self.set_aside}
        return replace(self, by_scan=rows, tables=(), set_aside=aside) if rows else None

    def of_scan(self, scan_id: str, scan_key: str) -> list[Verdict]:
        """The rows on the scan with this id and content, never on another with the same id."""
        named = [] if scan_id in self.set_aside else self.by_scan.get(scan_id, [])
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

    Readers may differ from each other. Of one reader's rows on one place, the latest counts.
    """
    verdicts = stored_verdicts(path)
    if not verdicts.by_scan:
        raise InputError(f"{path}: holds no verdict. Judge some findings and save them again.")
    return verdicts


def stored_verdicts(path: str | os.PathLike[str]) -> Verdicts:
    """As `read_verdicts`, but there may be none."""
    place = Path(path)
    if place.is_dir():
        own = (place / FOLDER).is_dir() or (place / "run.json").is_file()
        folder = place / FOLDER if own else place
        parts = [named_rows(read_table(file), file.stem) for file in verdict_files(folder)]
        for file in sorted(folder.glob("[!.~]*")):
            if file.suffix.lower() in (*WORKBOOKS, ".tsv"):
                log.warning("warning: %s is not used. Save it as CSV to have it count.", file)
    else:
        parts = [named_rows(read_table(place), "")]
    by_scan, outdated = {}, Counter[str]()
    for scan_id, lines in lines_by_scan(parts).items():
        last = last_words(lines)
        outdated.update(_outdated(lines, last) if len(last) < len(lines) else ())
        if rows := [line.row for line in last if not line.row.is_withdrawn]:
            by_scan[scan_id] = rows
    for name, count in outdated.items():
        problem = "since their reader has a row with a later time on the same place"
        log.warning("warning: %s: %d verdict(s) are not used, %s.", name, count, problem)
    tables = (part.table.take([r.scan_id in by_scan for r in part.rows] or []) for part in parts)
    return Verdicts(os.fspath(path), by_scan, tuple(tables))


def verdict_files(folder: Path) -> list[Path]:
    """Without hidden files, and the lock files that Excel keeps beside an open one."""
    return sorted(folder.glob("[!.~]*.[cC][sS][vV]"))


def named_rows(table: Table, unnamed: str) -> Parsed:
    """Rows that name no reader become those of `unnamed`."""
    parsed = verdicts_of(table)
    rows = [row if row.reader else replace(row, reader=unnamed) for row in parsed.rows]
    return replace(parsed, rows=rows)


def lines_by_scan(parts: Iterable[Parsed]) -> dict[str, list[Line]]:
    lines: dict[str, list[Line]] = {}
    for part in parts:
        for number, row in enumerate(part.rows):
            lines.setdefault(row.scan_id, []).append(Line(row, part.table, number))
    return lines


def reader_names(rows: Iterable[Verdict]) -> tuple[str, ...]:
    """Each reader once, in order."""
    names = {reader_key(name): name for name in sorted({row.reader for row in rows})}
    return tuple(names[key] for key in sorted(names))


def write_rows(rows: Iterable[Verdict], file: Path) -> None:
    write_table(table_of([row.cells() for row in rows]), file)


def _outdated(lines: list[Line], last: list[Line]) -> list[str]:
    """The file of each line that a later one has overruled. It may be the one that was edited."""
    standing = {(line.table.name, line.number) for line in last}
    return [
        line.table.name
        for line in lines
        if (line.table.name, line.number) not in standing
        and line.row.judgement
        and any(
            each.row.same_subject(line.row) and each.row.judgement != line.row.judgement
            for each in last
        )
    ]
