"""A column of dates as people type them, with no guess where day and month could be swapped."""

from __future__ import annotations

import re
import warnings
from datetime import date, datetime

from dateutil import parser

from ctsieve.core.identity import is_placeholder_date
from ctsieve.io.tables import Table

BLANKS = frozenset({"", "nan", "nat", "na", "n/a", "null", "none", "unknown", "-"})
# A year far from ours is a typing error, unless it comes with such a month and day.
PLACEHOLDER_DAYS = ((1, 1), (9, 9), (11, 11), (11, 17), (12, 30), (12, 31))
REMEDY = "Write it as year-month-day, like 2024-01-31."

_YEAR = re.compile(r"(?<![\d:+])\d{4}(?:\d{4}|\d{10})?(?!\d)")
_YEAR_LAST = re.compile(r"(?<![\d:])(\d{1,2})\s*([-/. ])\s*(\d{1,2})[-/., ]+\d{4}(?!\d)")


def read_dates(table: Table, name: str) -> list[date | None]:
    """None for a blank cell. 01/02/2024 is read only if the column's other dates show the order."""
    cells = table.texts(name, required=False)
    day_first: dict[str, set[bool]] = {}  # by separator
    for found in filter(None, map(_YEAR_LAST.search, cells)):
        if max(int(found[1]), int(found[3])) > 12:
            day_first.setdefault(found[2], set()).add(int(found[1]) > 12)

    # A spreadsheet that expects the other order converts each date with two numbers up to 12, and
    # leaves the rest as text.
    typed = [
        (int(found[1]), int(found[3])) for found in filter(None, map(_YEAR_LAST.search, cells))
    ]
    is_half_converted = bool(typed) and all(max(pair) > 12 for pair in typed)

    def one(row: int, cell: str) -> date:
        if not _YEAR.search(cell):
            raise table.error(row, name, f"is not a date with a year of four digits. {REMEDY}")
        found = _YEAR_LAST.search(cell)
        orders = (day_first.get(found[2]) or {True, False}) if found else {False}
        try:
            readings = sorted({_parsed(cell, order) for order in orders})
        except (ValueError, OverflowError) as error:
            raise table.error(row, name, f"is not a whole date. {REMEDY}") from error
        if len(readings) > 1:
            raise table.error(row, name, f"could mean {readings[0]} or {readings[1]}. {REMEDY}")
        if is_half_converted and not found and readings[0].month != readings[0].day <= 12:
            other = readings[0].replace(month=readings[0].day, day=readings[0].month)
            raise table.error(
                row,
                name,
                f"could mean {readings[0]} or {other}: a spreadsheet seems to have converted only "
                f"those dates of this column in which it could swap day and month. Check each "
                f"against its source. {REMEDY}",
            )
        return readings[0]

    return [None if cell.lower() in BLANKS else one(row, cell) for row, cell in enumerate(cells)]


def _parsed(cell: str, day_first: bool) -> date:
    """dateutil fills what is missing from a default, so a whole date is the same under two."""
    if re.match(r"0001\D?01\D?01", cell):  # dateutil takes this year for 2001
        return date.min
    text = re.sub(r"(?<=\d)\. (?=\d)", ".", cell).removesuffix(".0")  # pandas gives 20240131.0
    with warnings.catch_warnings(action="ignore"):  # about time zones, which no date needs
        first, second = (
            parser.parse(text, default=default, dayfirst=day_first, ignoretz=True).date()
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
    is_typo = is_placeholder_date(first) and (first.month, first.day) not in PLACEHOLDER_DAYS
    if first != second or is_typo:
        raise ValueError(cell)
    return first
