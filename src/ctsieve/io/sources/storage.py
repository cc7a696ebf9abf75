"""Files in a folder or in a zip, behind one interface. A zip is never unpacked to disk."""

from __future__ import annotations

import io
import os
import posixpath
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import IO, Any
from zipfile import BadZipFile, ZipFile, ZipInfo

from ctsieve.io.sources.limits import MAX_ZIP_EXPANSION, ZIP_EXPANSION_FROM_BYTES
from ctsieve.io.sources.refusal import ScanError, damaged, reading

# "ctsieve-work" is the working folder of a run, which may lie among the scans.
LITTER = {"ctsieve-work", "__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir"}
INFLATE_BLOCK_BYTES = 1 << 16


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name in LITTER


class Folder:
    """The files below a folder. Their names are relative to it, with forward slashes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.unreadable: list[str] = []

    def names(self, *, deep: bool = True) -> list[str]:
        """Links are followed, but not upwards, and no folder is entered twice."""

        def note(error: OSError) -> None:
            self.unreadable.append(error.filename)

        names: list[str] = []
        entered = {self.path.resolve(), *self.path.resolve().parents}
        for folder, folders, files in os.walk(self.path, onerror=note, followlinks=True):
            wanted = []
            for name in sorted(folders) if deep else ():
                real = Path(folder, name).resolve()
                if not (_is_litter(name) or real in entered):
                    entered.add(real)
                    wanted.append(name)
            folders[:] = wanted
            below = Path(folder).relative_to(self.path)
            names += [(below / name).as_posix() for name in sorted(files) if not _is_litter(name)]
        return names

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def size(self, name: str) -> int:
        return (self.path / name).stat().st_size

    def open(self, name: str) -> IO[bytes]:
        path = self.path / name
        if not path.is_file() and path.exists():  # opening a pipe would wait for ever
            raise ScanError(path, "not a regular file. Save the scan to a file first.")
        return path.open("rb")

    def leads_outside(self, header: str, data: str) -> bool:
        # Link farms and annexed repositories link the header and its data alike.
        if (self.path / header).is_symlink():
            return False
        target = Path(os.path.realpath(self.path / data))
        return not target.is_relative_to((self.path / header).parent.resolve())


class Archive:
    """The files in a zip."""

    def __init__(self, path: Path, archive: ZipFile) -> None:
        self.path, self._archive = path, archive
        self._members: dict[str, ZipInfo] = {}
        repeats: dict[str, int] = {}
        for member in archive.infolist():
            name = posixpath.normpath(member.filename.replace("\\", "/")).lstrip("/")
            if name.split("/")[0] == "..":
                raise ScanError(
                    path, "a name in the zip points outside its folder. Zip the scan again."
                )
            if member.is_dir() or any(map(_is_litter, name.split("/"))):
                continue
            # A zip of flattened folders repeats names. Each repeat gets a folder of its own.
            count = repeats[name] = repeats.get(name, 0) + 1
            self._members[name if count == 1 else f"~{count}/{name}"] = member

    def names(self) -> list[str]:
        return sorted(self._members)

    def has(self, name: str) -> bool:
        return name in self._members

    def size(self, name: str) -> int:
        return self._member(name).file_size

    def open(self, name: str) -> IO[bytes]:
        member = self._member(name)
        if member.file_size > max(
            ZIP_EXPANSION_FROM_BYTES, MAX_ZIP_EXPANSION * member.compress_size
        ):
            raise ScanError(
                self.path / name,
                f"expands to {member.file_size:,} bytes, past the limit of {MAX_ZIP_EXPANSION} "
                "times its size in the zip. If you trust the zip, unpack it first.",
            )
        try:
            return self._archive.open(member)
        except RuntimeError as error:
            problem = "the zip is encrypted or uses an unsupported compression. Unpack it first."
            raise ScanError(self.path, problem) from error

    def leads_outside(self, header: str, data: str) -> bool:
        return False

    def _member(self, name: str) -> ZipInfo:
        if name not in self._members:
            raise ScanError(self.path / name, "no longer in the zip. Give the zip again.")
        return self._members[name]


Storage = Folder | Archive


@dataclass(frozen=True)
class File:
    """One file of a folder or a zip."""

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


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and not path.is_dir()


@contextmanager
def open_storage(path: Path) -> Iterator[Storage]:
    """The folder or zip at `path`."""
    if path.is_dir():
        yield Folder(path)
        return
    with reading(path):
        try:
            archive = ZipFile(path)
        except (BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
            raise damaged(path, "the zip has no readable list of its contents") from error
    with archive:
        yield Archive(path, archive)


class Inflating(io.RawIOBase):
    """Deflated data as a stream, which the standard library offers only for gzip.

    It inflates no more than is asked for. `wbits` is that of `zlib.decompressobj`.
    """

    def __init__(self, source: IO[bytes], wbits: int) -> None:
        self._source, self._inflater = source, zlib.decompressobj(wbits)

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
