"""Write a `Table` as CSV."""

import csv
import gzip
import io
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, repeat
from pathlib import Path
from typing import IO

from ctsieve.core.errors import InputError
from ctsieve.io.tables.column import Column, as_text
from ctsieve.io.tables.names import NUMERIC
from ctsieve.io.tables.numbers import plain_floats, read_numbers
from ctsieve.io.tables.table import Table, escaped
from ctsieve.store.atomic import atomic_write

_CHUNK_ROWS = 20_000


def write_table(table: Table, path: str | os.PathLike[str]) -> None:
    """Write UTF-8 CSV, gzipped if the name ends in .gz, in one step or not at all.

    Text that a spreadsheet would run as a formula gets an apostrophe in front, which `read_table`
    takes off again. Positions, diameters and probabilities get decimal points.
    """
    file = Path(path)
    name = file.name.lower()
    if name.removesuffix(".gz").endswith((".json", ".fcsv", ".xlsx", ".xls")):
        raise InputError(f"{file}: tables are written as CSV. Give a name that ends in .csv.")
    opener = gzip.open if name.endswith(".gz") else open
    with (
        atomic_write(file) as temporary,
        opener(temporary, "wt", encoding="utf-8", newline="") as stream,
    ):
        _write_rows(table, stream, "\t" if ".tsv" in file.suffixes else ",")


def csv_bytes(table: Table) -> bytes:
    """What `write_table` writes into a .csv file."""
    text = io.StringIO(newline="")
    _write_rows(table, text, ",")
    return text.getvalue().encode()


def _write_rows(table: Table, stream: IO[str], separator: str) -> None:
    writer = csv.writer(stream, delimiter=separator)
    writer.writerow(map(escaped, table.header))
    writer.writerows(zip(*map(_escaped_cells, _with_decimal_points(table).columns), strict=True))


def _escaped_cells(column: Column) -> Iterator[str]:
    starts = range(0, len(column.values), _CHUNK_ROWS)
    chunks = (as_text(column.values[n : n + _CHUNK_ROWS]).tolist() for n in starts)
    values = map(escaped, chain.from_iterable(chunks))
    if column.lengths is None:
        return values
    return chain.from_iterable(map(repeat, values, column.lengths.tolist()))


def _with_decimal_points(table: Table) -> Table:
    """One file must not mix the user's decimal commas with the points of added columns."""
    with suppress(InputError):  # cells that are no numbers are the user's text, and stay
        columns = {name: column for name in NUMERIC if (column := table.find(name)) is not None}
        spelled = [n for n, c in columns.items() if plain_floats(table.columns[c]) is None]
        if spelled:
            numbers = read_numbers(table, spelled, optional=spelled)
            count = len(table.header)
            added = {columns[name]: index for index, name in enumerate(spelled, count)}
            longer = table.with_columns(dict(zip(spelled, numbers, strict=True)))
            chosen = longer.select([added.get(index, index) for index in range(count)])
            return replace(chosen, header=table.header)
    return table
