"""Files in a folder or in an archive, behind one interface."""

from __future__ import annotations

import hashlib
import io
import os
import posixpath
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import IO, Any

from zlib_ng import zlib_ng

from ctsieve.io.sources.refusal import ScanError, damaged, reading

# "ctsieve-work" is the working folder of a run, which may lie among the scans.
LITTER = {"ctsieve-work", "__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir"}
INFLATE_BLOCK_BYTES = 1 << 16

_DIGESTS: ContextVar[dict[str, str] | None] = ContextVar("digests", default=None)


@contextmanager
def digests_noted(known: dict[str, str] | None = None) -> Iterator[dict[str, str]]:
    """The SHA-256, by path, of each file on disk that the block reads from its start to its end.

    Such a file need not be read again to be hashed. They are added to any that are `known`.
    """
    digests = {} if known is None else known
    token = _DIGESTS.set(digests)
    try:
        yield digests
    finally:
        _DIGESTS.reset(token)


def is_digest_wanted(path: Path) -> bool:
    return (digests := _DIGESTS.get()) is not None and str(path) not in digests


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name in LITTER


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # such as a link to itself
        return False


class Folder:
    """The files below a folder. Their names are relative to it, with forward slashes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.unreadable: list[str] = []
        self._digests = _DIGESTS.get()  # taken now, as other threads may open the files

    def names(self, *, deep: bool = True) -> list[str]:
        """Links are followed, but not upwards, and no folder is entered twice.

        `os.walk` would do, but before Python 3.12 it recurses, and a deep folder overflows it.
        """
        names: list[str] = []
        top = self.path.resolve()
        entered = set(map(str, (top, *top.parents)))
        pending = [(os.fspath(self.path), str(top), "")]
        while pending:
            folder, real_folder, below = pending.pop()
            try:
                with os.scandir(folder) as listing:
                    entries = sorted(listing, key=lambda entry: entry.name)
            except OSError:
                self.unreadable.append(folder)
                continue
            folders = []
            for entry in (entry for entry in entries if not _is_litter(entry.name)):
                if not _is_folder(entry):
                    names.append(below + entry.name)
                    continue
                real = f"{real_folder}{os.sep}{entry.name}"
                if entry.is_symlink() or os.name == "nt":  # where a junction is no symbolic link
                    real = os.path.realpath(real)
                if deep and real not in entered:
                    entered.add(real)
                    folders.append((entry.path, real, f"{below}{entry.name}/"))
            pending += reversed(folders)
        return names

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def size(self, name: str) -> int:
        return os.stat(self._place(name)).st_size  # noqa: PTH116

    def open(self, name: str) -> IO[bytes]:
        place = self._place(name)
        if not stat.S_ISREG(os.stat(place).st_mode):  # noqa: PTH116, and a pipe would wait for ever
            raise ScanError(self.path / name, "not a regular file. Save the scan to a file first.")
        if self._digests is None:
            return io.BufferedReader(io.FileIO(place))
        return io.BufferedReader(_Digesting(io.FileIO(place), self._digests))

    def _place(self, name: str) -> str:
        """Making a `Path` takes longer than opening a file does."""
        return os.path.join(self.path, name)  # noqa: PTH118

    def leads_outside(self, header: str, data: str) -> bool:
        # Link farms and annexed repositories link the header and its data alike.
        if (self.path / header).is_symlink():
            return False
        target = Path(os.path.realpath(self.path / data))
        return not target.is_relative_to((self.path / header).parent.resolve())


@dataclass(frozen=True)
class Member:
    """A file in an archive, under the name that the archive gives it."""

    name: str
    size: int
    open: Callable[[], IO[bytes]]


class Archive:
    """The files in a zip or a tar. `root` is the file on disk that holds it, `depth` levels up."""

    def __init__(self, path: Path, members: Iterable[Member], root: Path, depth: int = 1) -> None:
        self.path, self.root, self.depth = path, root, depth
        self._members: dict[str, Member] = {}
        repeats: dict[str, int] = {}
        for member in members:
            name = posixpath.normpath(member.name.replace("\\", "/")).lstrip("/")
            if name.split("/")[0] == "..":
                raise ScanError(
                    path, "a name in the archive points outside its folder. Pack the scan again."
                )
            if any(map(_is_litter, name.split("/"))):
                continue
            # A zip of flattened folders repeats names. Each repeat gets a folder of its own.
            count = repeats[name] = repeats.get(name, 0) + 1
            self._members[name if count == 1 else f"~{count}/{name}"] = member

    def names(self) -> list[str]:
        return sorted(self._members)

    def has(self, name: str) -> bool:
        return name in self._members

    def size(self, name: str) -> int:
        return self._member(name).size

    def open(self, name: str) -> IO[bytes]:
        return self._member(name).open()

    def leads_outside(self, header: str, data: str) -> bool:
        return False

    def _member(self, name: str) -> Member:
        if name not in self._members:
            raise ScanError(self.path / name, "no longer in the archive. Give the archive again.")
        return self._members[name]


Storage = Folder | Archive


@dataclass(frozen=True)
class File:
    """One file of a folder or an archive."""

    storage: Storage
    name: str

    @staticmethod
    def at(path: Path) -> File:
        return File(Folder(path.parent), path.name)

    def __str__(self) -> str:
        return str(self.path)

    @property
    def path(self) -> Path:
        return self.storage.path / self.name

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.name)

    @property
    def size(self) -> int:
        with reading(self):
            return self.storage.size(self.name)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with reading(self), self.storage.open(self.name) as stream:
            yield stream

    def head(self, count: int) -> bytes:
        with self.open() as stream:
            return stream.read(count)

    def data_file(self, relative: str) -> File:
        """The file that this header names, which must lie in the header's folder or below."""
        below = posixpath.normpath(relative.replace("\\", "/"))
        name = posixpath.join(self.folder, below)
        if "\0" in name:
            raise damaged(self, "the name of its data file is not text")
        if (
            PureWindowsPath(below).anchor
            or below.split("/")[0] == ".."
            or self.storage.leads_outside(self.name, name)
        ):
            raise ScanError(
                self,
                "its data file is outside the folder of the header. Put the data file beside the "
                "header, and give only its name there.",
            )
        if not self.storage.has(name):
            raise ScanError(
                f"{self} -> {relative}", "its data file is missing. Copy it beside the header."
            )
        return File(self.storage, name)


class _Digesting(io.RawIOBase):
    """A file that hashes what is read from it, for as long as that is in order."""

    def __init__(self, file: io.FileIO, digests: dict[str, str]) -> None:
        self._file, self._digests = file, digests
        self._hash: Any = hashlib.sha256()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._file.tell()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._hash = None
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        count = self._file.readinto(buffer) or 0
        if self._hash is not None and count:
            self._hash.update(memoryview(buffer)[:count])
        elif self._hash is not None and len(buffer):
            self._digests[str(self._file.name)] = self._hash.hexdigest()
        return count

    def close(self) -> None:
        self._file.close()
        super().close()


class Inflating(io.RawIOBase):
    """Deflated data as a stream, which the standard library offers only for gzip.

    It inflates no more than is asked for. `wbits` is that of `zlib.decompressobj`.
    """

    def __init__(self, source: IO[bytes], wbits: int) -> None:
        self._source, self._inflater = source, zlib_ng.decompressobj(wbits)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._inflater.eof:
            block = self._inflater.unconsumed_tail or self._source.read(INFLATE_BLOCK_BYTES)
            if data := self._inflater.decompress(block, len(buffer)):
                buffer[: len(data)] = data
                return len(data)
            if not block and not self._inflater.eof:
                raise EOFError("the deflated data is cut short")
        return 0
