"""List a tar's files, and notice those that `tarfile` would pass over in silence."""

from __future__ import annotations

import io
import posixpath
import tarfile
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

from ctsieve.io.sources.refusal import ScanError, damaged
from ctsieve.io.sources.storage import Member

BLOCK = tarfile.BLOCKSIZE
# A tar ends in two blocks of zeros, and more fill its last record. These sizes are in use.
RECORDS = (tarfile.RECORDSIZE, *(BLOCK << power for power in range(5, 12)))
MOST_LINKS = 40  # in a chain, as on Linux


def tar_members(stream: IO[bytes], path: Path) -> list[Member]:
    """The files of a tar, or of several that were joined end to end."""
    lock = threading.Lock()
    return [member for part in _parts(stream, path) for member in _members(part, path, lock)]


def _parts(stream: IO[bytes], path: Path) -> Iterator[tarfile.TarFile]:
    """`tarfile` ends its list without a word at zeros, and at a cut or corrupt header."""
    start, size = 0, stream.seek(0, io.SEEK_END)
    while True:
        stream.seek(start)
        try:
            archive = tarfile.TarFile(fileobj=stream)
            archive.getmembers()
        except (tarfile.TarError, ValueError, RecursionError) as error:
            raise damaged(path, "the tar has no readable list of its contents") from error
        stream.seek(archive.offset)
        tail = stream.read(RECORDS[-1] + 2 * BLOCK)
        zeros = (len(tail) - len(tail.lstrip(b"\0"))) // BLOCK * BLOCK
        if not zeros:
            raise damaged(path, "the tar breaks off before its end")
        end = archive.offset + zeros
        record = max(r for r in RECORDS if r == tarfile.RECORDSIZE or (end - start) % r == 0)
        if zeros >= record + 2 * BLOCK:
            raise damaged(path, "zeros fill a part of the tar, as after a copy that did not finish")
        yield archive
        if size - end < BLOCK:
            return
        start = end


def _members(archive: tarfile.TarFile, path: Path, lock: threading.Lock) -> Iterator[Member]:
    entries = archive.getmembers()
    by_name = {posixpath.normpath(entry.name): entry for entry in entries}

    def target_of(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        """A symbolic link starts from its own folder, and a hard link from the top."""
        for _ in range(MOST_LINKS):
            if not (entry.issym() or entry.islnk()):
                return entry if entry.isfile() else None
            folder = posixpath.dirname(entry.name) if entry.issym() else ""
            name = posixpath.normpath(posixpath.join(folder, entry.linkname))
            if name not in by_name:
                return None
            entry = by_name[name]
        return None

    def open_one(name: str, target: tarfile.TarInfo | None) -> IO[bytes]:
        if target is None:
            raise ScanError(path / name, "a link to no file in the tar. Unpack it first.")
        return io.BufferedReader(_InTurn(archive.extractfile(target), lock))

    for entry in (e for e in entries if e.isfile() or e.islnk() or e.issym()):
        target = target_of(entry)
        yield Member(
            entry.name, target.size if target else 0, partial(open_one, entry.name, target)
        )


class _InTurn(io.RawIOBase):
    """A file in a tar. All share the position of one stream, so threads have to take turns."""

    def __init__(self, content: Any, lock: threading.Lock) -> None:
        self._content, self._lock = content, lock

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with self._lock:
            return int(self._content.readinto(buffer))
