"""Tables of marks, in LUNA16's columns."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.errors import InputError
from ctsieve.core.marks import AGREEMENT, Marks
from ctsieve.io.tables import Table, TableLike, is_data_frame, read_table, write_table
from ctsieve.io.tables.column import Column, as_text
from ctsieve.io.tables.names import DIAMETER, NUMERIC, POSITION, PROBABILITY, SCAN_ID, key
from ctsieve.io.tables.nndetection import PICKLE_REMEDY, is_nndetection, read_nndetection
from ctsieve.io.tables.numbers import plain_floats, read_numbers
from ctsieve.io.tables.table import shown

MAX_MM = 100_000.0

_KNOWN_COLUMNS = {name: name for name in ("class", "flagged", AGREEMENT)} | {"agrlevel": AGREEMENT}
_SIZE_NAME = re.compile(r"^diam|^radius")
_LEADING_ZERO = re.compile(r"[+-]?0\d")


def read_marks(path: TableLike, *, need: Collection[str] = ()) -> Marks:
    """Marks from a table or DataFrame, a detector's JSON, Slicer files, or a run folder.

    `need` may hold "probability", which every row must then give, and "diameter_mm", whose column
    must then be there. A blank or negative diameter is NaN. Other columns go into `columns`.
    """
    if isinstance(path, str | os.PathLike) and Path(path).is_dir():
        if (Path(path) / "findings.csv").is_file():
            return read_marks(Path(path) / "findings.csv", need=need)
        if files := _files_in(Path(path), ".mrk.json", ".fcsv"):
            return Marks.concatenate(read_marks(file, need=need) for file in files)
    return marks_of(marks_table(path), need=need)


def marks_table(path: TableLike) -> Table:
    """`read_table`, which also takes nnDetection's boxes: a file, or a folder of them."""
    if not isinstance(path, str | os.PathLike):
        return read_table(path)
    place = Path(path)
    if files := _files_in(place, "_boxes.json") if place.is_dir() else []:
        return read_nndetection(files, str(place))
    if _files_in(place, "_boxes.pkl") if place.is_dir() else place.suffix in (".pkl", ".pickle"):
        raise InputError(f"{place}: holds pickled data. {PICKLE_REMEDY}")
    if place.is_dir():
        raise InputError(
            f"{place}: has no findings.csv, no Slicer markups and no boxes of nnDetection that "
            "can be used here. Give a CSV file."
        )
    return read_nndetection([place], str(place)) if is_nndetection(place) else read_table(place)


def _files_in(folder: Path, *endings: str) -> list[Path]:
    files = (file for file in sorted(folder.iterdir()) if not file.name.startswith("."))
    return [file for file in files if file.name.lower().endswith(endings)]


def as_marks(given: Any, scan_id: str) -> Marks:
    """Marks from `Marks`, a DataFrame or (N, 3) points. Those without a scan are `scan_id`'s."""
    if isinstance(given, Marks):
        return given
    if not is_data_frame(given):
        return Marks.of(scan_id, given)
    table = read_table(given)
    # A bare `id` more often numbers the points than names their scan.
    column = table.find(SCAN_ID)
    if column is None or key(table.header[column]) == "id":
        table = table.with_columns({SCAN_ID: scan_id})
    return marks_of(table)


def marks_of(table: Table, *, need: Collection[str] = ()) -> Marks:
    """A table's marks, row for row. `need` is as for `read_marks`."""
    for name in (SCAN_ID, *POSITION, *need):
        table.column(name)
    _refuse_misnamed_size(table)
    optional = [DIAMETER] if PROBABILITY in need else [DIAMETER, PROBABILITY]
    numbers = read_numbers(table, NUMERIC, optional=optional)
    *position, diameters, probabilities = numbers
    for name, values in zip((*POSITION, DIAMETER), numbers, strict=False):
        if (far := np.abs(values) > MAX_MM).any():
            raise table.error(int(far.argmax()), name, "is too large. Give millimetres.")
    diameters[diameters < 0] = np.nan  # LUNA16's way to say that the size is not known
    runs = table.tidied(SCAN_ID)
    ids = runs.for_each_row(runs.values)
    return Marks(ids, np.column_stack(position), diameters, probabilities, _other_columns(table))


def _refuse_misnamed_size(table: Table) -> None:
    """A size in another unit or sense must not pass for no size at all."""
    sizes = [name for name in table.header if _SIZE_NAME.search(key(name))]
    if sizes and not table.has(DIAMETER):
        raise InputError(
            f"{table.name}: has a column {shown(sizes[0])} but none named {DIAMETER}. Give "
            "diameters in millimetres under that name."
        )


def _other_columns(table: Table) -> dict[str, NDArray[Any]]:
    taken = {table.find(name) for name in (SCAN_ID, *NUMERIC)}
    columns = {}
    for index, name in enumerate(table.header):
        if name and index not in taken:
            known = _KNOWN_COLUMNS.get(key(name), name)
            column = table.columns[index]
            cells = np.strings.strip(as_text(column.values))
            columns[known] = column.for_each_row(_typed(cells, name))
    return columns


def _typed(cells: NDArray[Any], name: str) -> NDArray[Any]:
    """Truth values or numbers where every cell is one, and otherwise the text."""
    distinct = set(cells.tolist())
    if distinct and {cell.lower() for cell in distinct} <= {"true", "false"}:
        return np.array([cell.lower() == "true" for cell in cells])
    is_text = distinct == {""} or key(name).endswith("id")
    is_text = is_text or any(map(_LEADING_ZERO.match, distinct))
    values = None if is_text else plain_floats(Column(cells))
    if values is None:
        return cells.astype(object)
    is_class = key(name) == "class" and np.isin(values, (0, 1)).all()  # also as 1.0
    if is_class or all(cell.lstrip("+-").isdecimal() for cell in distinct):
        return values.astype(np.int64) if (np.abs(values) < 2**53).all() else cells.astype(object)
    return values


def table_of(marks: Marks) -> Table:
    """Marks as text, with every digit. A column that no row fills is left out."""
    columns: dict[str, Any] = {SCAN_ID: marks.scan_ids}
    columns |= dict(zip(POSITION, marks.centres_mm.T, strict=True))
    for name, values in ((DIAMETER, marks.diameters_mm), (PROBABILITY, marks.probabilities)):
        if not len(marks) or not np.isnan(values).all():
            columns[name] = values
    return Table.blank(len(marks)).with_columns(columns | dict(marks.columns))


def write_marks(marks: Marks, path: str | os.PathLike[str]) -> None:
    """Write a CSV that `read_marks` reads back the same, and that is safe in a spreadsheet."""
    write_table(table_of(marks), path)
