"""Read delimited text into a `Table`."""

import csv
import io
import logging
import os
from array import array
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, Protocol, TypeGuard

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.errors import InputError
from ctsieve.io.tables import source
from ctsieve.io.tables.column import TEXT, Column, as_text
from ctsieve.io.tables.header import find_layout, records
from ctsieve.io.tables.monai import read_monai
from ctsieve.io.tables.names import SCAN_ID, key
from ctsieve.io.tables.plain import read_plain
from ctsieve.io.tables.slicer import read_fcsv, read_markups
from ctsieve.io.tables.table import Table, unescaped
from ctsieve.io.tables.workbook import is_workbook, workbook_text

log = logging.getLogger(__name__)

_CHUNK_ROWS = 250  # so few that they are gone before Python's garbage collector looks at them
_END = "\0"  # follows the last line; no text that gets here holds it
_REMARKS = ("# ", "```", "sep=")
_SUMMARIES = frozenset({"total", "totals", "grandtotal", "subtotal", "sum", "average", "mean"})

Row = tuple[int, list[str]]


class DataFrame(Protocol):
    """As much of pandas' as is used, so that pandas need not be there."""

    index: Any

    def to_csv(self, *, index: bool) -> str: ...


TableLike = str | os.PathLike[str] | DataFrame


def is_data_frame(given: object) -> TypeGuard[DataFrame]:
    return hasattr(given, "to_csv") and hasattr(given, "columns")


def read_table(path: TableLike, *, bare: bool = False) -> Table:
    """The header and rows of a CSV, a workbook or a DataFrame, or a Slicer or MONAI file's marks.

    Titles above the header, empty rows and repeats of the header are dropped. With `bare`, the
    header may be missing: its names are then blank.
    """
    if not isinstance(path, str | os.PathLike):
        if not is_data_frame(path):
            raise InputError(f"expected a table's path or a DataFrame, got {type(path).__name__}.")
        text = path.to_csv(index=any(path.index.names))
        return _checked(_read_delimited(text, Path("DataFrame"), False))
    file = Path(path)
    name = file.name.lower().removesuffix(".gz")
    if name.endswith(".mrk.json"):
        return read_markups(file)
    if name.endswith(".json"):
        return read_monai(file)
    if name.endswith(".fcsv"):
        return read_fcsv(file)
    with source.opened(file) as stream:
        if (table := read_plain(stream, str(file))) is not None:
            return _checked(table)
        stream.seek(0)
        text, encoding = _text_of(stream.read(), file)
    return replace(_checked(_read_delimited(text, file, bare)), encoding=encoding)


def _text_of(data: bytes, path: Path) -> tuple[str, str | None]:
    return (workbook_text(data, path), None) if is_workbook(data) else source.decoded(data, path)


def _read_delimited(text: str, path: Path, bare: bool) -> Table:
    layout = find_layout(text)
    line_count = text.count("\n") or text.count("\r")
    closed = text.endswith(("\n", "\r"))
    protected = "'" in text or "=" in text
    # As UTF-8 the text takes a quarter of the memory that a StringIO would.
    lines = io.TextIOWrapper(io.BytesIO(text.encode(errors="replace")), "utf-8", newline="")
    del text
    rows = _filled_rows(lines, layout.separator, path, layout.header_row)
    number, names = next(rows, (0, []))
    if not names:
        raise InputError(f"{path}: has only empty rows. Export it again.")
    if len(names) > source.MAX_COLUMNS:
        raise source.past_limit(path, f"{source.MAX_COLUMNS:,} columns")
    if line_count * len(names) > source.MAX_CELLS:
        raise source.past_limit(path, f"{source.MAX_CELLS:,} cells")

    if bare and not layout.header_row:
        rows, names = chain([(number, names)], rows), [""] * len(names)
    with lines:
        parts, numbers, short = _body(path, rows, names, protected)
    _note_short_rows(path, short, numbers, closed)
    header = tuple(unescaped(name).strip() for name in names)
    return Table(str(path), header, tuple(map(Column, np.concatenate(parts).T)), numbers)


def _body(
    path: Path, rows: Iterator[Row], names: list[str], protected: bool
) -> tuple[list[NDArray[Any]], NDArray[np.int64], list[int]]:
    """Blocks of cells, their row numbers, and the numbers of the rows that lack named cells."""
    width, named = len(names), len(_trimmed(names))
    parts: list[NDArray[Any]] = [np.empty((0, width), TEXT)]
    numbers, short = array("q"), []
    while chunk := list(islice(rows, _CHUNK_ROWS)):
        body = [(n, row) for n, row in chunk if row != names]
        fitted = [row if len(row) == width else _fitted(path, n, row, names) for n, row in body]
        if protected:
            fitted = [[unescaped(cell) for cell in row] for row in fitted]
        parts.append(np.array(fitted, TEXT).reshape(-1, width))
        numbers.extend([n for n, _ in body])
        short += [n for n, row in body if len(row) < named]
    return parts, np.array(numbers, np.int64), short


def _filled_rows(lines: io.TextIOBase, separator: str, path: Path, first: int) -> Iterator[Row]:
    """Numbered rows from the `first` on, but for empty ones and remarks."""
    number = line = 0
    reader = records(chain(lines, [_END]), separator)
    try:
        for number, row in enumerate(reader, 1):
            if reader.line_num > line + 1:
                _refuse_open_quote(path, number, row, separator)
            line, start = reader.line_num, row[0].strip() if row else ""
            if number < first or start == _END or not (start or "".join(row).strip()):
                continue
            if number == first or not start.startswith(_REMARKS) or any(row[1:]):
                yield number, row
    except csv.Error as error:
        raise InputError(
            f"{path}, row {number + 1}: is not CSV ({error}). Look for a quote that is not closed."
        ) from error


def _refuse_open_quote(path: Path, number: int, row: list[str], separator: str) -> None:
    """A cell may run over several lines, but not to the end of the file or over whole rows."""
    later_lines = [line for cell in row for line in cell.splitlines()[1:]]
    needed = max(3, len(row) - 1)
    if row[-1].endswith(_END) or any(line.count(separator) >= needed for line in later_lines):
        raise InputError(
            f'{path}, row {number}: a quote (") is not closed, so the rows below would be lost '
            "in one cell. Close or remove it."
        )


def _trimmed(row: list[str]) -> list[str]:
    """A row without its blank cells at the end."""
    return row[: max((n + 1 for n, cell in enumerate(row) if cell.strip()), default=0)]


def _fitted(path: Path, number: int, row: list[str], names: list[str]) -> list[str]:
    """A ragged row at the header's width. Some writers drop or add blank cells at the end."""
    if len(row) > len(names) and len(_trimmed(row)) > max(1, len(_trimmed(names))):
        raise InputError(
            f"{path}, row {number}: has {len(_trimmed(row))} cells where the header has "
            f"{max(1, len(_trimmed(names)))}. Put quotes round a cell that holds the separator, "
            "or write decimal points in place of decimal commas."
        )
    return (row + [""] * len(names))[: len(names)]


def _note_short_rows(
    path: Path, short: list[int], numbers: NDArray[np.int64], closed: bool
) -> None:
    """`closed` says whether the file ends in a line end, as one that was cut short does not."""
    if short and not closed and short == [numbers[-1]]:
        raise InputError(
            f"{path}, row {short[0]}: the file ends in the middle of a row. If it was cut short, "
            "copy it again; if not, complete or remove the row."
        )
    if short:
        log.warning(
            "warning: %s: %d rows, from row %d on, have fewer cells than the header. Their last "
            "columns are taken as blank.",
            path,
            len(short),
            short[0],
        )


def _checked(table: Table) -> Table:
    """The table without the columns that have neither a name nor a cell."""
    columns = enumerate(zip(table.header, table.columns, strict=True))
    table = table.select([n for n, (name, c) in columns if name or (as_text(c.values) != "").any()])
    _refuse_summary(table)
    return table


def _refuse_summary(table: Table) -> None:
    """A totals row would pass for a scan or a mark."""
    column = table.find(SCAN_ID) or 0
    if len(table) > 1 and key(table.cell(-1, column)) in _SUMMARIES:
        raise table.error(len(table) - 1, column, "starts a summary row. Remove that row.")
