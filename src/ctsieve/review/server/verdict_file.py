"""One file of a run's verdicts, which is changed at a cost that does not grow with it."""

from __future__ import annotations

import csv
import io
import os
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ctsieve.io.tables import Table, read_table, write_table
from ctsieve.io.tables.table import escaped, unescaped
from ctsieve.review.server.sharing import share
from ctsieve.store.atomic import atomic_write
from ctsieve.verdicts.files import lines_by_scan, named_rows
from ctsieve.verdicts.parsing import Parsed
from ctsieve.verdicts.repeats import Line, last_words
from ctsieve.verdicts.rows import COLUMNS, Verdict, table_of

ORIGINALS = "originals"
APPENDED_FROM_ROWS = 500  # a shorter file is written anew, which takes some 20 ms


@dataclass(eq=False)
class VerdictFile:
    """What is known of the file, which need not exist yet."""

    path: Path
    lines: dict[str, list[Line]] = field(default_factory=dict)
    _notes: list[dict[str, str]] = field(default_factory=list)
    _state: tuple[int, ...] = ()
    _size: int = 0
    _checksum: int = 0
    _count: int = 0
    _header: tuple[str, ...] = ()  # if the file is in the very form that is written here
    _is_reproducible: bool = True

    def refresh(self) -> set[str]:
        """Take in what others have written, and give the ids of the scans that it may concern."""
        if (state := _state(self.path)) == self._state:
            return set()
        data, before = self.path.read_bytes(), set(self.lines)
        if parsed := self._appended(data):
            self._note(parsed, data[self._size :], state)
            return {row.scan_id for row in parsed.rows}
        table = read_table(self.path)
        self._start(named_rows(table, self.path.stem), data, state)
        # Writing it again would fix a wrong guess for good, or lose titles and remarks.
        guessed = table.encoding is not None
        self._is_reproducible = not guessed and len(data.strip().splitlines()) <= len(table) + 1
        self._header = self._header if self._is_reproducible else ()
        return before | set(self.lines)

    def save(self, rows: Sequence[Verdict], optional: Iterable[Verdict] = ()) -> None:
        """Put in rows, each in the place of its reader's earlier ones there.

        Those that are also `optional` are withdrawals that need no trace.
        """
        replaced = [line.row for row in rows for line in self._twins(row)]
        cells = [row.cells() for row in rows]
        fits = {name for row in cells for name in row} <= set(self._header)
        dated = all(row.moment for row in replaced)
        if self._count >= APPENDED_FROM_ROWS and fits and dated and os.access(self.path, os.W_OK):
            self._append(rows, [[row.get(name, "") for name in self._header] for row in cells])
            return
        by_scan = {name: [line.row for line in last_words(of)] for name, of in self.lines.items()}
        traceless = set(map(id, optional))
        for row in rows:
            kept = [old for old in by_scan.get(row.scan_id, ()) if not old.same_subject(row)]
            by_scan[row.scan_id] = kept if id(row) in traceless and not row.other else [*kept, row]
        self._rewrite([row for name in sorted(by_scan) for row in by_scan[name]])

    @property
    def has_outdated_rows(self) -> bool:
        """As appending leaves them, also where the server that did it was killed."""
        is_appended = self._count >= APPENDED_FROM_ROWS and bool(self._header)
        return is_appended and any(len(last_words(of)) < len(of) for of in self.lines.values())

    def tidy(self) -> None:
        self._rewrite(
            [line.row for name in sorted(self.lines) for line in last_words(self.lines[name])]
        )

    def _twins(self, row: Verdict) -> list[Line]:
        return [line for line in self.lines.get(row.scan_id, ()) if line.row.same_subject(row)]

    def _append(self, rows: Sequence[Verdict], cells: list[list[str]]) -> None:
        data = _csv(cells)
        try:
            with self.path.open("ab") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            os.truncate(self.path, self._size)  # half a row would spoil the file
            raise
        self._note(Parsed(self._further(cells), list(rows), []), data, _state(self.path))

    def _rewrite(self, rows: list[Verdict]) -> None:
        if not self._is_reproducible:
            original = self.path.parent / ORIGINALS / f"{self.path.stem}-{self._checksum:08x}.csv"
            with atomic_write(original) as temporary:
                temporary.write_bytes(self.path.read_bytes())
            share(original.parent, self.path.parent)
        table = table_of([*(row.cells() for row in rows), *self._notes], str(self.path))
        write_table(table, self.path)
        self._start(Parsed(table, rows, self._notes), self.path.read_bytes(), _state(self.path))
        self._is_reproducible = True
        share(self.path, self.path.parent)

    def _appended(self, data: bytes) -> Parsed | None:
        """The rows that another server has put at the end, if that is all that has changed."""
        start, end = memoryview(data)[: self._size], data[self._size :]
        if not (self._header and zlib.crc32(start) == self._checksum):
            return None
        text = end.decode(errors="replace")
        cells = [list(map(unescaped, row)) for row in csv.reader(io.StringIO(text, newline=""))]
        if _csv(cells) != end or {len(row) for row in cells} != {len(self._header)}:
            return None
        return named_rows(self._further(cells), self.path.stem)

    def _further(self, cells: list[list[str]]) -> Table:
        table = Table.of(self._header, cells, str(self.path))
        table.row_numbers[:] += self._count
        return table

    def _start(self, parsed: Parsed, data: bytes, state: tuple[int, ...]) -> None:
        header = parsed.table.header
        ours = header[: len(COLUMNS)] == COLUMNS and data.startswith(_csv([header]))
        self._header = header if ours and data.endswith(b"\n") else ()
        self.lines, self._notes, self._size, self._checksum, self._count = {}, [], 0, 0, 0
        self._note(parsed, data, state)

    def _note(self, parsed: Parsed, data: bytes, state: tuple[int, ...]) -> None:
        """Take note of rows that follow the known ones, and of their bytes."""
        for scan_id, lines in lines_by_scan([parsed]).items():
            self.lines.setdefault(scan_id, []).extend(lines)
        self._notes += parsed.notes
        self._count += len(parsed.rows) + len(parsed.notes)
        self._size, self._checksum = self._size + len(data), zlib.crc32(data, self._checksum)
        self._state = state


def _csv(rows: Iterable[Sequence[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(escaped, row) for row in rows)
    return text.getvalue().encode()


def _state(file: Path) -> tuple[int, ...]:
    status = file.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
