"""Open zips and tars, also inside one another.

A zip or a plain tar on disk is read in place, or into memory if it is small and has to be hashed.
A compressed tar, and an archive inside another, allow no random access, so each is unpacked into a
temporary file. That file has no name, and so cannot outlive the process.
"""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import os
import tarfile
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path, PurePosixPath
from typing import IO, Any
from zipfile import BadZipFile, ZipFile, ZipInfo

from ctsieve.io.sources import limits
from ctsieve.io.sources.kinds import TAR_MAGIC, FileKind, kind_of
from ctsieve.io.sources.refusal import ScanError, damaged, reading
from ctsieve.io.sources.storage import Archive, File, Folder, Member, is_digest_wanted
from ctsieve.io.sources.tars import tar_members

DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}
LEAST_CHARGE_BYTES = 1 << 16  # so that many tiny archives reach the limit too
MOST_HELD_BYTES = 1 << 28
UNPACK_FIRST = "If you trust it, unpack it first."


@dataclass
class Allowance:
    """How many more bytes the archives inside one file on disk may unpack to."""

    left: int

    @staticmethod
    def of(path: Path) -> Allowance:
        return Allowance(_most_expansion(File.at(path).size))


@contextmanager
def open_archive(path: Path, inner: tuple[str, ...] = ()) -> Iterator[Archive]:
    """The archive at `path`, or the one inside it that the names in `inner` lead to."""
    file = File.at(path)
    is_tar = kind_of(file) is FileKind.TAR
    if inner or (is_tar and not TAR_MAGIC.match(file.head(tarfile.BLOCKSIZE))):
        with reading(path):
            state = path.stat()
        yield _remembered(path, inner, (os.getpid(), state.st_mtime_ns, state.st_ctime_ns))
        return
    with ExitStack() as stack:
        with reading(path):
            stream = stack.enter_context(file.storage.open(file.name))
            if is_digest_wanted(path) and file.size <= MOST_HELD_BYTES:
                stream = io.BytesIO(stream.read(file.size + 1))  # its end is when it is hashed
            members = tar_members(stream, path) if is_tar else _zip_members(stream, path)
        yield Archive(path, members, path)


@contextmanager
def open_members(path: Path, names: Sequence[str]) -> Iterator[list[File]]:
    """Files below a folder or in an archive. Their names may lead through further archives."""
    if path.is_dir():
        folder = Folder(path)
        yield [File(folder, name) for name in names]
        return
    inner: tuple[str, ...] = ()
    while True:
        with open_archive(path, inner) as archive:
            holders = [str(up) for up in PurePosixPath(names[0]).parents if archive.has(str(up))]
            if archive.has(names[0]) or not holders:
                yield [File(archive, name) for name in names]
                return
        inner, names = (*inner, holders[0]), [name[len(holders[0]) + 1 :] for name in names]


@lru_cache(maxsize=2)
def _remembered(path: Path, inner: tuple[str, ...], state: object) -> Archive:
    """Each scan of an archive opens it several times."""
    if not inner:
        return unpacked(File.at(path), Allowance.of(path))
    with open_archive(path, inner[:-1]) as outer:
        return unpacked(File(outer, inner[-1]), Allowance.of(path))


def unpacked(file: File, allowance: Allowance) -> Archive:
    """An archive that needs nothing else to stay open. Its temporary file goes when it does."""
    outer = file.storage if isinstance(file.storage, Archive) else None
    depth = outer.depth + 1 if outer else 1
    if depth > limits.MAX_ARCHIVE_DEPTH:
        problem = f"archives are nested past the limit of {limits.MAX_ARCHIVE_DEPTH} deep."
        raise ScanError(file, f"{problem} Unpack the outer ones first.")
    is_tar = kind_of(file) is FileKind.TAR
    decompress = DECOMPRESSORS.get(file.head(2)) if is_tar else None
    with ExitStack() as stack:
        copy = stack.enter_context(tempfile.TemporaryFile())
        with file.open() as stream:
            _copy(file, decompress(stream) if decompress else stream, copy, allowance)
        with reading(file):
            members = tar_members(copy, file.path) if is_tar else _zip_members(copy, file.path)
        archive = Archive(file.path, members, outer.root if outer else file.path, depth)
        weakref.finalize(archive, stack.pop_all().close)
    return archive


def _copy(file: File, source: IO[bytes], target: IO[bytes], allowance: Allowance) -> None:
    allowance.left -= LEAST_CHARGE_BYTES
    size = file.size
    while block := source.read(limits.MIB):
        allowance.left -= len(block)
        if max(size, target.tell() + len(block)) > limits.MAX_UNPACKED_BYTES:
            problem = f"unpacks past the limit of {limits.MAX_UNPACKED_BYTES:,} bytes."
            raise ScanError(file, f"{problem} Unpack it first.")
        if allowance.left < 0:
            problem = f"expands past the limit of {limits.MAX_ZIP_EXPANSION} times its size."
            raise ScanError(file, f"{problem} {UNPACK_FIRST}")
        try:
            target.write(block)
            target.flush()
        except OSError as error:
            problem = f"cannot be unpacked into the temporary folder ({error.strerror})."
            raise ScanError(file, f"{problem} Unpack it first, or set TMPDIR.") from error
    target.seek(0)


def _most_expansion(packed_bytes: int) -> int:
    return max(limits.ZIP_EXPANSION_FROM_BYTES, limits.MAX_ZIP_EXPANSION * packed_bytes)


def _zip_members(stream: IO[bytes], path: Path) -> list[Member]:
    try:
        archive = ZipFile(stream)
    except (BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
        raise damaged(path, "the zip has no readable list of its contents") from error

    def open_one(entry: ZipInfo) -> IO[bytes]:
        if entry.file_size > _most_expansion(entry.compress_size):
            raise ScanError(
                path / entry.filename,
                f"expands to {entry.file_size:,} bytes, past the limit of "
                f"{limits.MAX_ZIP_EXPANSION} times its size in the zip. {UNPACK_FIRST}",
            )
        try:
            return archive.open(entry)
        except RuntimeError as error:
            problem = "the zip is encrypted or uses an unsupported compression. Unpack it first."
            raise ScanError(path, problem) from error

    files = [entry for entry in archive.infolist() if not entry.is_dir()]
    return [Member(entry.filename, entry.file_size, partial(open_one, entry)) for entry in files]
