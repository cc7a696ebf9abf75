"""Rows and columns of text, which know where in the user's file they stand."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctsieve.core.errors import InputError
from ctsieve.io.tables.column import TEXT, Column, as_text
from ctsieve.io.tables.names import key, keys_of, tidy

_NUMBER = re.compile(r"\s*[+-]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?\s*")
# Apostrophes in front count too: otherwise reading would take away one that was the user's own.
_FORMULA = re.compile(r"'*(?:\s*[=+\-@]|[\t\r])")
_QUOTED_TEXT = re.compile(r'="([^"]*)"')


def shown(text: str, limit: int = 80) -> str:
    """Text from a file, quoted and cut to fit in a message."""
    return repr(text if len(text) <= limit else f"{text[:limit]}...")


@dataclass(frozen=True, eq=False)
class Table:
    """A column for each name in the header. `row_numbers` are those that a spreadsheet shows."""

    name: str
    header: tuple[str, ...]
    columns: tuple[Column, ...]
    row_numbers: NDArray[np.int64]
    row_word: str = "row"
    encoding: str | None = None  # the guess, if the file was not Unicode

    @staticmethod
    def of(header: Sequence[str], rows: Iterable[Sequence[Any]], name: str = "table") -> Table:
        """A table from rows of any values. None and NaN become blank cells."""
        texts = [["" if v is None or v != v else str(v) for v in row] for row in rows]
        cells = np.array(texts, TEXT).reshape(len(texts), len(header))
        return Table(name, tuple(header), tuple(map(Column, cells.T)), np.arange(len(cells)) + 2)

    @staticmethod
    def blank(rows: int) -> Table:
        """Rows without columns, to be filled by `with_columns`."""
        return Table("table", (), (), np.arange(rows) + 2)

    def __len__(self) -> int:
        return len(self.row_numbers)

    @cached_property
    def cells(self) -> NDArray[Any]:
        """A (rows, columns) copy of the text, to read a short table row by row."""
        cells = np.empty((len(self), len(self.columns)), TEXT)
        for index, column in enumerate(self.columns):
            cells[:, index] = column.cells
        cells.flags.writeable = False
        return cells

    def find(self, name: str) -> int | None:
        """The index of the column that goes by `name` in any of its spellings."""
        keys = [key(title) for title in self.header]
        for wanted in keys_of(name):
            found = [column for column, given in enumerate(keys) if given == wanted]
            alike = [self.columns[column] for column in found]
            if any((alike[0].cells != other.cells).any() for other in alike[1:]):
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
        tidied = self.tidied(name, required=required)
        return tidied.for_each_row(tidied.values).tolist()

    def tidied(self, name: str, *, required: bool = True) -> Column:
        """`texts` in runs. The values are Python's strings, and equal cells share one."""
        if not required and not self.has(name):
            return Column(np.full(len(self), "", object))
        index = self.column(name)
        runs = self.columns[index].in_runs()
        texts = list(map(cache(tidy), as_text(runs.values).tolist()))
        if required and "" in texts:
            row = runs.first_row(texts.index(""))
            raise self.error(row, index, "is blank. Fill it in, or remove the row.")
        return Column(np.array(texts, object), runs.lengths)

    def cell(self, row: int, column: int) -> str:
        return self.columns[column].take([row]).cells[0]

    def error(self, row: int, column: int | str, problem: str) -> InputError:
        """An error that names a cell's file, row, column and value, and then its `problem`."""
        index = self.column(column) if isinstance(column, str) else column
        value = self.cell(row, index).strip()
        return InputError(
            f"{self.name}, {self.row_word} {self.row_numbers[row]}, column "
            f"{self.header[index] or index + 1}: {shown(value) if value else 'the cell'} {problem}"
        )

    def take(self, rows: Any) -> Table:
        """The rows that a mask, a slice or a list of indices picks."""
        columns = tuple(column.take(rows) for column in self.columns)
        return replace(self, columns=columns, row_numbers=self.row_numbers[rows])

    def select(self, indices: Sequence[int]) -> Table:
        """Only these columns, in this order."""
        header = tuple(self.header[index] for index in indices)
        return replace(self, header=header, columns=tuple(self.columns[n] for n in indices))

    def with_columns(self, columns: Mapping[str, ArrayLike]) -> Table:
        """The table with (N,) values of any type appended as text. NaN becomes a blank cell."""
        added = []
        for given in columns.values():
            values, cells = np.asarray(given), np.empty(len(self), TEXT)
            cells[:] = values
            if values.dtype.kind == "f":
                cells[np.isnan(values)] = ""
            added.append(Column(cells))
        return replace(self, header=(*self.header, *columns), columns=(*self.columns, *added))


def escaped(cell: str) -> str:
    """The cell with an apostrophe in front if a spreadsheet would run it. Numbers stay."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def unescaped(cell: str) -> str:
    """Undo `escaped`, and the `="007"` with which people protect leading zeros."""
    if cell.startswith("'") and _FORMULA.match(cell):
        return cell[1:]
    quoted = _QUOTED_TEXT.fullmatch(cell)
    return quoted[1] if quoted else cell
