"""Rows and columns of text, which know where in the user's file they stand."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctsieve.core.errors import InputError
from ctsieve.io.tables.names import key, keys_of, tidy

TEXT = np.dtypes.StringDType()

_NUMBER = re.compile(r"\s*[+-]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?\s*")
# Apostrophes in front count too: otherwise reading would take away one that was the user's own.
_FORMULA = re.compile(r"'*(?:\s*[=+\-@]|[\t\r])")
_QUOTED_TEXT = re.compile(r'="([^"]*)"')


def shown(text: str, limit: int = 80) -> str:
    """Text from a file, quoted and cut to fit in a message."""
    return repr(text if len(text) <= limit else f"{text[:limit]}...")


@dataclass(frozen=True, eq=False)
class Table:
    """`cells` is (rows, columns) of text. `row_numbers` are those that a spreadsheet shows."""

    name: str
    header: tuple[str, ...]
    cells: NDArray[Any]
    row_numbers: NDArray[np.int64]
    row_word: str = "row"
    encoding: str | None = None  # the guess, if the file was not Unicode

    @staticmethod
    def of(header: Sequence[str], rows: Iterable[Sequence[Any]], name: str = "table") -> Table:
        """A table from rows of any values. None and NaN become blank cells."""
        texts = [["" if v is None or v != v else str(v) for v in row] for row in rows]
        cells = np.array(texts, TEXT).reshape(len(texts), len(header))
        return Table(name, tuple(header), cells, np.arange(len(cells)) + 2)

    @staticmethod
    def blank(rows: int) -> Table:
        """Rows without columns, to be filled by `with_columns`."""
        return Table("table", (), np.empty((rows, 0), TEXT), np.arange(rows) + 2)

    def __len__(self) -> int:
        return len(self.cells)

    def find(self, name: str) -> int | None:
        """The index of the column that goes by `name` in any of its spellings."""
        keys = [key(title) for title in self.header]
        for wanted in keys_of(name):
            found = [column for column, given in enumerate(keys) if given == wanted]
            if any((self.cells[:, found[0]] != self.cells[:, n]).any() for n in found[1:]):
                raise InputError(
                    f"{self.name}: columns {found[0] + 1} and {found[1] + 1} are both named "
                    f"{shown(self.header[found[0]])} and differ. Remove or rename one."
                )
            if found:
                return found[0]
        return None

    def has(self, name: str) -> bool:
        return self.find(name) is not None

    def column(self, name: str) -> int:
        """The index of a column that has to be there."""
        found = self.find(name)
        if found is None:
            raise InputError(
                f"{self.name}: no column named {name}; the header has "
                f"{shown(', '.join(self.header), 200)}. Add the column, or name it so in a "
                "header row above the data."
            )
        return found

    def texts(self, name: str, *, required: bool = True) -> list[str]:
        """A column's tidied cells. Unless required, it may be absent or blank."""
        if not required and not self.has(name):
            return [""] * len(self)
        column = self.column(name)
        # A million candidates name a thousand scans, mostly in runs. Equal cells share one string.
        cells, starts = self.cells[:, column], np.ones(len(self), bool)
        starts[1:] = cells[1:] != cells[:-1]
        runs = np.array(list(map(cache(tidy), cells[starts])), object)
        texts: list[str] = runs[np.cumsum(starts) - 1].tolist()
        if required and "" in texts:
            raise self.error(texts.index(""), column, "is blank. Fill it in, or remove the row.")
        return texts

    def error(self, row: int, column: int | str, problem: str) -> InputError:
        """An error that names a cell's file, row, column and value, and then its `problem`."""
        index = self.column(column) if isinstance(column, str) else column
        value = self.cells[row, index].strip()
        return InputError(
            f"{self.name}, {self.row_word} {self.row_numbers[row]}, column "
            f"{self.header[index] or index + 1}: {shown(value) if value else 'the cell'} {problem}"
        )

    def take(self, rows: Any) -> Table:
        """The rows that a mask, a slice or a list of indices picks."""
        return replace(self, cells=self.cells[rows], row_numbers=self.row_numbers[rows])

    def with_columns(self, columns: Mapping[str, ArrayLike]) -> Table:
        """The table with (N,) values of any type appended as text. NaN becomes a blank cell."""
        cells = np.empty((len(self), len(self.header) + len(columns)), TEXT)
        cells[:, : len(self.header)] = self.cells
        for index, given in enumerate(columns.values(), len(self.header)):
            values = np.asarray(given)
            cells[:, index] = values
            if values.dtype.kind == "f":
                cells[np.isnan(values), index] = ""
        return replace(self, header=(*self.header, *columns), cells=cells)


def escaped(cell: str) -> str:
    """The cell with an apostrophe in front if a spreadsheet would run it. Numbers stay."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def unescaped(cell: str) -> str:
    """Undo `escaped`, and the `="007"` with which people protect leading zeros."""
    if cell.startswith("'") and _FORMULA.match(cell):
        return cell[1:]
    quoted = _QUOTED_TEXT.fullmatch(cell)
    return quoted[1] if quoted else cell
