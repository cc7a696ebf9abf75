"""Cells as numbers, with decimal points or commas, and no guess where both would fit."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ctsieve.io.tables.column import Column, as_text
from ctsieve.io.tables.decimals import short_decimals
from ctsieve.io.tables.table import Table

_BLANKS = frozenset({"", "nan", "na", "n/a", "null", "none"})
_PLAIN = re.compile(r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?")
# Thousands are set apart by spaces, or by the mark that is not the decimal one.
_GROUPED = re.compile(r"([+-]?\d{1,3}(?:(?:\s\d{3})+|([.,])\d{3}(?:\2\d{3})*))(?!\2)[.,](\d+)")
_SPACED = re.compile(r"[+-]?\d{1,3}(?:\s\d{3})+")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
# No position or size reaches 10,000 mm, so 56,208 is a decimal, while 1,234 may be either.
_SMALL_THOUSANDS = re.compile(r"[+-]?[1-9][.,]\d{3}")


def read_numbers(
    table: Table, names: Sequence[str], *, optional: Sequence[str] = ()
) -> list[NDArray[np.float64]]:
    """One finite (N,) array per name. An `optional` column is NaN where absent or blank.

    Columns are read together because one may show which decimal mark another uses.
    """
    columns = {n: table.column(n) for n in names if n not in optional or table.has(n)}
    plain = {name: plain_floats(table.columns[column]) for name, column in columns.items()}
    values = {name: array for name, array in plain.items() if array is not None}
    if len(values) < len(columns):
        values = _spelled_numbers(table, columns)
    for name, array in values.items():
        wrong = np.isinf(array) if name in optional else ~np.isfinite(array)
        if wrong.any():
            row = int(wrong.argmax())
            state = "is not a finite number" if table.cell(row, columns[name]) else "is blank"
            raise table.error(row, columns[name], f"{state}. Give a number, or remove the row.")
    return [values[name] if name in values else np.full(len(table), np.nan) for name in names]


def plain_floats(column: Column) -> NDArray[np.float64] | None:
    """Cells that are all blank or have decimal points, at NumPy's speed; otherwise None."""
    cells = column.values
    values = short_decimals(cells) if cells.dtype.kind == "S" else np.full(len(cells), np.nan)
    is_left = np.isnan(values)
    rows = slice(None) if is_left.all() else is_left
    others, converted = as_text(cells[rows]), values[rows]
    try:
        np.copyto(converted, others, "unsafe", where=others != "")
    except ValueError:
        return None
    if (np.strings.find(others, "_") >= 0).any():  # Python reads 1_0 as 10
        return None
    values[rows] = converted
    return column.for_each_row(values)


def _spelled_numbers(table: Table, columns: dict[str, int]) -> dict[str, NDArray[np.float64]]:
    values = {name: np.full(len(table), np.nan) for name in columns}
    used: set[str] = set()  # the marks that are surely decimal somewhere in the table
    doubtful: dict[str, tuple[int, int]] = {}  # each mark's first cell that might mean thousands
    for name, column in columns.items():
        for row, cell in enumerate(table.columns[column].cells):
            text = cell.strip().lower().replace("\N{MINUS SIGN}", "-")
            if text in _BLANKS:
                continue
            mark = "," if text.rfind(",") > text.rfind(".") else "." if "." in text else ""
            if not _PLAIN.fullmatch(text):
                ungrouped = _ungrouped(text)
                if ungrouped is None:
                    problem = "is not a number. Write it like -12.5, without a unit."
                    raise table.error(row, column, problem)
                text = ungrouped
                used.add(mark)
            elif mark and (mark not in used or mark not in doubtful):
                if _THOUSANDS.fullmatch(text):
                    doubtful.setdefault(mark, (row, column))
                if not _SMALL_THOUSANDS.fullmatch(text):
                    used.add(mark)
            values[name][row] = float(text.replace(",", "."))
    for mark, (row, column) in doubtful.items():
        other = "." if mark == "," else ","
        if other in used or (mark == "," and mark not in used):
            cell = table.cell(row, column).strip()
            raise table.error(
                row,
                column,
                f"could mean {cell.replace(mark, '')} or {cell.replace(mark, '.')}. Use one "
                "decimal mark in the whole table, and no thousands separators.",
            )
    return values


def _ungrouped(text: str) -> str | None:
    """A number without its thousands separators, if they cannot be taken for decimal marks."""
    if _SPACED.fullmatch(text):
        return re.sub(r"\s", "", text)
    grouped = _GROUPED.fullmatch(text)
    return None if grouped is None else re.sub(r"[\s.,]", "", grouped[1]) + "." + grouped[3]
