"""Find a table's separator and header among its first rows."""

import csv
import io
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

from ctsieve.io.tables.names import KNOWN, POSITION, SCAN_ID, key

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = ",;\t| "
_ROWS_SEARCHED = 100
CHARACTERS_SEARCHED = 100_000


@dataclass(frozen=True)
class TableLayout:
    """`header_row` counts from 1. It is 0 where no row names a known column."""

    separator: str
    header_row: int


def records(lines: Iterable[str], separator: str) -> "Reader":
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def find_layout(text: str) -> TableLayout:
    """The separator and the row under which the most known column names appear."""
    head = text[:CHARACTERS_SEARCHED]
    best, best_score = TableLayout(",", 0), 0.0
    splits = {}
    for separator in _SEPARATORS:
        rows = list(islice(records(io.StringIO(head, newline=""), separator), _ROWS_SEARCHED))
        splits[separator] = sum(len(row) > 1 for row in rows)
        for number, row in enumerate(rows, 1):
            names = {KNOWN.get(key(cell), "") for cell in row} - {""}
            # Any title splits into words, so spaces separate only a full header of marks.
            if separator == " " and not (names >= {SCAN_ID, *POSITION} and "," not in "".join(row)):
                continue
            # The share of known cells puts a lone `seriesuid` before details such as `Scan,all`.
            share = len(names) / max(1, sum(bool(cell.strip()) for cell in row))
            score = len(names) + (SCAN_ID in names) / 2 + share / 4
            if score > best_score and (len(names) > 1 or _may_stand_alone(rows, number, names)):
                best, best_score = TableLayout(separator, number), score
    if best.header_row:
        return best
    return TableLayout(max(_SEPARATORS[:-1], key=splits.__getitem__), 0)


def _may_stand_alone(rows: list[list[str]], number: int, names: set[str]) -> bool:
    """Whether a row with one known name is a header, and not a scan called `scan` or `image`."""
    if any(key(cell).startswith("series") for cell in rows[number - 1]):
        return True
    above = ["".join(row).strip() for row in rows[: number - 1]]
    return SCAN_ID in names and (not above or not above[-1])
