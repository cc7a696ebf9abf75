"""Split a table as programs write it, with array operations and no Python for each row.

A plain table is ASCII, has its header in the first row, and has a cell for each column in every
row. None of the rules in `reading` for untidy files applies to it, so all that is left to do is to
find the separators. Nothing is refused here: any other file is left to those rules.
"""

from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from ctsieve.io.tables import source
from ctsieve.io.tables.column import Column, as_text
from ctsieve.io.tables.header import CHARACTERS_SEARCHED, find_layout
from ctsieve.io.tables.table import Table

BLOCK_BYTES = 2**19  # so few that the steps on a block find it in the processor's cache
MAX_CELL_BYTES = 256
MAX_PADDED_BYTES = 32  # a column with longer cells takes less memory as text

# What may begin a remark, a protected cell or another encoding, or is no text at all.
_NOT_PLAIN = b"#`'=\x1b\0"
_BOM = "\ufeff".encode()
_NEWLINE, _QUOTE, _SPACE = b'\n" '


def read_plain(stream: BinaryIO, name: str) -> Table | None:
    """The table, if it is plain."""
    head = stream.read(len(_BOM) + CHARACTERS_SEARCHED)
    text = head.removeprefix(_BOM)
    if not _has_plain_bytes(text):
        return None
    layout = find_layout(text.decode())
    if layout.header_row != 1 or layout.separator == " ":
        return None
    stream.seek(len(head) - len(text))
    first, separator = stream.readline(), ord(layout.separator)
    width = first.count(separator) + 1
    blocks, rows = [], 0
    for lines in chain([first], _blocks(stream)):
        if width > source.MAX_COLUMNS or (block := _split(lines, separator, width)) is None:
            return None
        blocks.append(block)
        rows += len(block[0])
        if rows * width > source.MAX_CELLS:
            return None
    if rows == 1:
        return None
    names = [column.cells[0] for column in blocks[0]]
    columns = tuple(map(Column.concatenate, zip(*blocks[1:], strict=True)))
    if (as_text(columns[0].values) == names[0]).any() and _repeats(names, columns):
        return None
    return Table(name, tuple(map(str.strip, names)), columns, np.arange(2, rows + 1))


def _has_plain_bytes(data: bytes) -> bool:
    return data.isascii() and not any(byte in data for byte in _NOT_PLAIN)


def _blocks(stream: BinaryIO) -> Iterator[bytes]:
    """Whole lines, without the empty ones at the end of the file."""
    while block := stream.read(BLOCK_BYTES):
        rest = stream.readline()
        yield block + rest if rest.endswith(b"\n") else (block + rest).rstrip(b"\r\n") + b"\n"


def _split(lines: bytes, separator: int, width: int) -> list[Column] | None:
    """The columns of some whole lines, if those are plain."""
    if not _has_plain_bytes(lines) or not lines.endswith(b"\n"):
        return None
    lines += bytes(MAX_CELL_BYTES)  # for the last cell to be read at its column's full width
    data = np.frombuffer(lines, np.uint8)
    is_line_end = data == _NEWLINE
    ends = np.flatnonzero(is_line_end | (data == separator))
    rows = np.count_nonzero(is_line_end)
    if len(ends) != rows * width or not is_line_end[ends[width - 1 :: width]].all():
        return None
    starts, stops = np.append(0, ends[:-1] + 1).reshape(rows, width), ends.reshape(rows, width)
    if b"\r" in lines:
        returns = data[stops[:, -1] - 1] == ord("\r")
        if np.count_nonzero(returns) != np.count_nonzero(data == ord("\r")):
            return None
        stops[:, -1] -= returns
    if _QUOTE in lines:  # only round whole cells, as R writes them
        quoted = (data[starts] == _QUOTE) & (data[stops - 1] == _QUOTE) & (stops - starts > 1)
        if 2 * np.count_nonzero(quoted) != np.count_nonzero(data == _QUOTE):
            return None
        starts, stops = starts + quoted, stops - quoted
    lengths = stops - starts
    if lengths.max() > MAX_CELL_BYTES or (_SPACE in lines and (data[starts] == _SPACE).any()):
        return None
    is_filled = (lengths[:, 0] > 0) & (data[starts[:, 0]] > _SPACE)
    if not is_filled.all() and not ((lengths > 0) & (data[starts] > _SPACE)).any(axis=1).all():
        return None
    return [_column(lines, *cells) for cells in zip(starts.T, lengths.T, strict=True)]


def _column(lines: bytes, starts: NDArray[np.intp], lengths: NDArray[np.intp]) -> Column:
    """Each cell is taken at the width of the longest, and what follows its end is cleared."""
    size = max(1, int(lengths.max()))
    from_each_byte = np.ndarray(len(lines) - size + 1, f"S{size}", lines, strides=(1,))
    cells = from_each_byte[starts]
    if lengths.min() < size:
        letters = cells.view(np.uint8).reshape(-1, size)
        letters *= np.tri(size + 1, size, -1, np.uint8).take(lengths, axis=0)
    sample = cells[:64]
    has_runs = 2 * np.count_nonzero(sample[1:] == sample[:-1]) > len(sample)
    column = Column(cells).in_runs() if has_runs else Column(cells)
    return column if size <= MAX_PADDED_BYTES else Column(as_text(column.values), column.lengths)


def _repeats(names: list[str], columns: tuple[Column, ...]) -> bool:
    """Whether a row is the header again, as in files that were joined end to end."""
    same = [column.cells == name for name, column in zip(names, columns, strict=True)]
    return bool(np.logical_and.reduce(same).any())
