"""A run's verdicts on disk, in a file for each reader. Many tabs and servers may write at once."""

from __future__ import annotations

import os
import re
import threading
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from filelock import FileLock

from ctsieve.core.errors import CtsieveError, InputError
from ctsieve.review.server.sharing import share
from ctsieve.review.server.verdict_file import VerdictFile
from ctsieve.verdicts.files import verdict_files
from ctsieve.verdicts.parsing import verdicts_of
from ctsieve.verdicts.repeats import last_words
from ctsieve.verdicts.rows import Verdict, file_stem, reader_key, table_of

LOCK = ".saving"
OLD_LOCK = ".lock"  # which release 0.2.0 left writable by one account only
LOCK_SECONDS = 10
TICK = timedelta(milliseconds=1)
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
    verdicts = verdicts_of(table_of(clean)).rows
    if len(verdicts) < len(rows):
        raise InputError("a row has no verdict, correction or comment.")
    return verdicts


@dataclass(eq=False)
class VerdictStore:
    """A reader's changes go into the file that is named after them, and never into another."""

    folder: Path
    _files: dict[Path, VerdictFile] = field(default_factory=dict)
    _rows: dict[str, list[Verdict]] = field(default_factory=dict)  # by scan, from all the files
    _changed_in: dict[str, int] = field(default_factory=dict)  # each scan's latest edition
    _saved_in: set[Path] = field(default_factory=set)
    _edition: int = 0
    _turn: threading.Lock = field(default_factory=threading.Lock)

    def read(self, known: int = 0) -> tuple[int, dict[str, list[Verdict]]]:
        """The present edition, and the rows on each scan that has changed since `known`."""
        with self._turn:
            self._refresh()
            changed = [name for name, edition in self._changed_in.items() if edition > known]
            return self._edition, {name: self._rows_on(name) for name in changed}

    def apply(self, changes: Sequence[Change]) -> None:
        """All of the changes or, if one of their rows has been changed elsewhere, none."""
        with self._turn, self._locked():
            self._refresh()
            held: dict[str, list[Verdict]] = {}
            saved: list[Verdict] = []
            removals: list[Verdict] = []
            for was, now in changes:
                if (subject := was or now) is None:
                    continue
                rows = held.setdefault(subject.scan_id, list(self._rows_on(subject.scan_id)))
                if was and not (now and now.same_subject(was)):
                    is_held = any(row.same_subject(was) for row in rows if not row.is_withdrawn)
                    removal = _replace_in(rows, was, _withdrawal(was)) if is_held else []
                    saved, removals = [*saved, *removal], [*removals, *removal]
                    was = None if is_held else now  # what is gone may only have moved there already
                saved += _replace_in(rows, was, now) if now else []
            self._save(saved, removals)

    def tidy(self, *readers: str) -> None:
        """Take the replaced rows out of these readers' files, and of those that were saved in."""
        with self._turn:
            self._refresh()
            for path in (self._saved_in | set(map(self._path_of, readers))) & self._files.keys():
                if (file := self._files[path]).has_outdated_rows:
                    with self._locked():
                        self._note_change(file.refresh())
                        file.tidy()

    def open_to_colleagues(self) -> None:
        """Release 0.2.0 made a folder in which only its first reader's account could save."""
        if (self.folder / OLD_LOCK).exists() and not (self.folder / LOCK).exists():
            for path in (self.folder, *verdict_files(self.folder)):
                share(path, self.folder.parent)

    def _save(self, rows: list[Verdict], removals: list[Verdict]) -> None:
        by_file: dict[Path, list[Verdict]] = {}
        paths = {reader: self._path_of(reader) for reader in {row.reader for row in rows}}
        for row in rows:
            by_file.setdefault(paths[row.reader], []).append(row)
        for path, own in by_file.items():
            file = self._files.get(path) or VerdictFile(path)
            file.save(own, [row for row in removals if not self._is_elsewhere(row, path)])
            self._files[path] = file
            self._saved_in.add(path)
            self._note_change({row.scan_id for row in own})

    def _is_elsewhere(self, row: Verdict, path: Path) -> bool:
        others = (file for file in self._files.values() if file.path != path)
        return any(a.row.same_subject(row) for f in others for a in f.lines.get(row.scan_id, ()))

    def _locked(self) -> AbstractContextManager[object]:
        if not self.folder.is_dir():
            self.folder.mkdir(exist_ok=True)
            share(self.folder, self.folder.parent)
        if not os.access(self.folder, os.W_OK):
            raise CtsieveError(
                f"This account may not write in {self.folder}. Its owner can allow that with "
                "chmod, or, if an earlier release made it, by starting `ctsieve review` once."
            )
        return FileLock(self.folder / LOCK, timeout=LOCK_SECONDS, mode=0o666)

    def _path_of(self, reader: str) -> Path:
        stem = file_stem(reader)
        by_stem = {reader_key(path.stem): path for path in sorted(self._files)}
        return by_stem.get(stem) or by_stem.get(reader_key(reader)) or self.folder / f"{stem}.csv"

    def _rows_on(self, scan_id: str) -> list[Verdict]:
        if scan_id not in self._rows:
            lines = [line for file in self._files.values() for line in file.lines.get(scan_id, ())]
            self._rows[scan_id] = [line.row for line in last_words(lines)]
        return self._rows[scan_id]

    def _refresh(self) -> None:
        paths = verdict_files(self.folder)
        for gone in self._files.keys() - set(paths):
            self._note_change(self._files.pop(gone).lines)
        for path in paths:
            self._note_change(self._files.setdefault(path, VerdictFile(path)).refresh())

    def _note_change(self, scan_ids: Collection[str]) -> None:
        self._edition += bool(scan_ids)
        for scan_id in scan_ids:
            self._changed_in[scan_id] = self._edition
            self._rows.pop(scan_id, None)


def _replace_in(rows: list[Verdict], was: Verdict | None, now: Verdict) -> list[Verdict]:
    """Put `now` among a scan's rows, and give it as it is to be saved, unless it is there."""
    held = next((row for row in rows if row.same_subject(now)), None)
    own = {name: cell for name, cell in now.other.items() if not was or was.other.get(name) != cell}
    # A change that is there already was sent again because its answer got lost.
    if _said(held) not in (_said(was), _said(now)):
        raise ConflictError("That verdict has been changed elsewhere.")
    if held:
        now = replace(now, other={**held.other, **own})
        if replace(now, time=held.time).cells() == held.cells():
            return []
        rows.remove(held)
        earliest = held.latest_moment + TICK if held.latest_moment else None
        if not now.moment or (earliest and now.moment < earliest):  # clocks differ
            now = replace(now, time=_time_text(max(filter(None, (earliest, datetime.now(UTC))))))
    rows.append(now)
    return [now]


def _withdrawal(row: Verdict) -> Verdict:
    time = _time_text(datetime.now(UTC))
    return Verdict(
        row.scan_id, row.centre_mm, "", reader=row.reader, time=time, scan_key=row.scan_key
    )


def _time_text(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _said(row: Verdict | None) -> object:
    if row is None or row.is_withdrawn:
        return None
    return row.judgement, _UNFIT.sub(" ", row.comment), row.outline
