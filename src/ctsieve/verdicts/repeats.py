"""One reader's several rows on one place, as joined files, copies and withdrawals leave them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ctsieve.io.tables import Table
from ctsieve.verdicts.parsing import WHOLE_ROWS_FROM
from ctsieve.verdicts.rows import SAME_PLACE_MM, Verdict, file_stem


class Line(NamedTuple):
    """A row, and where in which file it stands."""

    row: Verdict
    table: Table
    number: int


def last_words(lines: Iterable[Line]) -> list[Line]:
    """One scan's lines, with only the latest of each reader on each place.

    Rows that contradict each other are refused unless their times tell which came last.
    """
    twins: list[list[Line]] = []
    by_x: dict[int, list[list[Line]]] = {}  # so that a scan with many rows needs few comparisons
    for line in lines:
        x = int((line.row.centre_mm or (0,))[0] // SAME_PLACE_MM)
        near = (group for column in (x - 1, x, x + 1) for group in by_x.get(column, ()))
        if group := next((g for g in near if g[0].row.same_subject(line.row)), None):
            group.append(line)
        else:
            twins.append([line])
            by_x.setdefault(x, []).append(twins[-1])
    return [_last(group) if group[1:] else group[0] for group in twins]


def _last(twins: list[Line]) -> Line:
    first, *rest = standing = [a for a in twins if not any(_replaces(b, a) for b in twins)]
    for line in rest:
        if line.row.judgement != first.row.judgement:
            where = f"row {first.table.row_numbers[first.number]}"
            where += "" if first.table.name == line.table.name else f" of {first.table.name}"
            remedy = "Keep one of the two, or name their readers in a column `reader`."
            raise line.table.error(line.number, "verdict", f"contradicts {where}. {remedy}")
    remarked = standing if first.row.version >= WHOLE_ROWS_FROM else twins
    joined = replace(
        first.row,
        comment=" / ".join(dict.fromkeys(filter(None, (line.row.comment for line in remarked)))),
        scan_key=max(line.row.scan_key for line in [first, *twins]),
        other={name: cell for line in [*twins, first] for name, cell in line.row.other.items()},
    )
    return first._replace(row=joined)


def _replaces(later: Line, earlier: Line) -> bool:
    """A row without a time was typed, or is of version 1. The page replaces it from elsewhere.

    One in its reader's own file, whose time a spreadsheet has spoiled, may be the later of the two.
    """
    now, then = later.row.moment, earlier.row.latest_moment
    if now and then:
        return now > then
    if earlier.row.time and Path(earlier.table.name).stem.lower() == file_stem(earlier.row.reader):
        return False
    elsewhere = later.table.name != earlier.table.name
    return bool(now) and elsewhere and later.row.version >= WHOLE_ROWS_FROM
