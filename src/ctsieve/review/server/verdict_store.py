"""A run's verdicts on disk, in a file for each reader. Many tabs and servers may write at once."""

from __future__ import annotations

import re
import threading
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from ctsieve.core.errors import CtsieveError, InputError
from ctsieve.store.keys import content_key
from ctsieve.verdicts import Verdict
from ctsieve.verdicts.files import read_rows, verdict_files, without_repeats, write_rows
from ctsieve.verdicts.rows import table_of, verdicts_of

LOCK_SECONDS = 10
MAX_NAME_LETTERS = 60
MAX_CELL_LETTERS = 100_000  # Python's csv module reads no cell past 131,072

Cells = Mapping[str, str]
Change = tuple[Verdict | None, Verdict | None]  # the row as it was, and as it is to be

# Line breaks and other control characters, and halves of a pair that UTF-8 cannot hold.
_UNFIT = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


class ConflictError(CtsieveError):
    """A row is no longer what the page took it for."""


def checked_reader(name: str) -> str:
    words = unicodedata.normalize("NFC", " ".join(_UNFIT.sub(" ", name).split()))
    if not 0 < len(words) <= MAX_NAME_LETTERS:
        raise InputError(f"give the reader a name of 1 to {MAX_NAME_LETTERS} characters.")
    return words


def checked_rows(rows: Sequence[Cells]) -> list[Verdict]:
    """Rows from a page. They pass the reader of files, so that what is written can be read."""
    clean = [{_UNFIT.sub(" ", k): _UNFIT.sub(" ", v) for k, v in row.items()} for row in rows]
    if any(len(text) > MAX_CELL_LETTERS for row in clean for pair in row.items() for text in pair):
        raise InputError(f"a verdict has a cell of more than {MAX_CELL_LETTERS:,} characters.")
    for row in clean:
        row["reader"] = checked_reader(row.get("reader", ""))
    verdicts = verdicts_of(table_of(clean))[1]
    if len(verdicts) < len(rows):
        raise InputError("a row has no verdict, correction or comment.")
    return verdicts


@dataclass(eq=False)
class VerdictStore:
    folder: Path
    _known: dict[Path, tuple[object, list[Verdict]]] = field(default_factory=dict)
    _turn: threading.Lock = field(default_factory=threading.Lock)

    def read(self) -> tuple[str, list[Verdict]]:
        """A word that changes whenever the files do, and every reader's rows, each once."""
        with self._turn:
            files = self._files()
            edition = content_key([(file.name, self._known[file][0]) for file in files])
        readers = [name for rows in files.values() for name in {row.reader for row in rows}]
        if len(readers) == len(set(readers)):
            return edition, [row for rows in files.values() for row in rows]
        # One reader has several files, as when a download was put here. They must agree.
        by_scan = without_repeats([read_rows(file, unnamed=file.stem) for file in files])
        return edition, [row for rows in by_scan.values() for row in rows]

    def apply(self, changes: Sequence[Change]) -> None:
        """All of the changes or, if another tab has changed one of their rows, none."""
        self.folder.mkdir(exist_ok=True)
        with self._turn, FileLock(self.folder / ".lock", timeout=LOCK_SECONDS):
            before = self._files()
            held: dict[str, list[tuple[Path, Verdict]]] = {}
            for file, rows in before.items():
                for row in rows:
                    held.setdefault(row.scan_id, []).append((file, row))
            for was, now in changes:
                self._change(held, was, now)
            after: dict[Path, list[Verdict]] = {file: [] for file in before}
            for scan_id in sorted(held):
                for file, row in held[scan_id]:
                    after.setdefault(file, []).append(row)
            for file, rows in after.items():
                if set(map(id, rows)) != set(map(id, before.get(file, ()))):
                    write_rows(rows, file)
                    self._known[file] = _state(file), rows

    def _change(
        self, held: dict[str, list[tuple[Path, Verdict]]], was: Verdict | None, now: Verdict | None
    ) -> None:
        if (subject := was or now) is None:
            return
        entries = held.setdefault(subject.scan_id, [])
        twins = [(file, row) for file, row in entries if row.same_subject(subject)]
        others = [(file, row) for file, row in entries if not row.same_subject(subject)]
        # A change that is there already was sent again because its answer got lost.
        unexpected = _said(twins[0][1] if twins else None) not in (_said(was), _said(now))
        if unexpected or (now and any(row.same_subject(now) for _, row in others)):
            raise ConflictError(
                f"Another tab had changed that verdict on {subject.scan_id}, so this change was "
                "not saved. The page now shows what is saved."
            )
        entries[:] = others
        if now:
            file = twins[0][0] if twins else self._file_of(now.reader)
            held.setdefault(now.scan_id, []).append((file, now))

    def _file_of(self, reader: str) -> Path:
        """Names that differ only in signs share a file, and each row still names its reader."""
        stem = re.sub(r"\W+", "-", reader.lower()).strip("-")[:50]
        device = re.fullmatch(r"con|prn|aux|nul|(com|lpt)\d", stem)  # no file's name on Windows
        name = f"{stem}.csv" if stem and not device else "reader.csv"
        same = (file for file in self._known if file.name.lower() == name)
        return next(same, self.folder / name)

    def _files(self) -> dict[Path, list[Verdict]]:
        """Only a file that has changed is read again."""
        known = {}
        for file in verdict_files(self.folder):
            state = _state(file)
            if self._known.get(file, (None,))[0] == state:
                known[file] = self._known[file]
            else:
                by_scan = without_repeats([read_rows(file, unnamed=file.stem)])
                known[file] = state, [row for rows in by_scan.values() for row in rows]
        self._known = known
        return {file: rows for file, (_, rows) in known.items()}


def _state(file: Path) -> tuple[int, ...]:
    status = file.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _said(row: Verdict | None) -> object:
    return row and (row.verdict, row.corrected, row.time)
