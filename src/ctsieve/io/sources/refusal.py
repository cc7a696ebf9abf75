"""Refusals that keep the place apart from the problem, because paths can hold patients' names."""

import lzma
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from tarfile import TarError
from typing import Any
from zipfile import BadZipFile

from zlib_ng import zlib_ng

from ctsieve.core.errors import InputError

CORRUPT: Any = (EOFError, BadZipFile, TarError, zlib.error, zlib_ng.error, lzma.LZMAError)


class ScanError(InputError):
    """A scan that cannot be read. `problem` gives the cause and the remedy, and names no file.

    `choices` lists what there is to choose from, a line each, and may name files.
    """

    def __init__(self, where: object, problem: str, choices: str = "") -> None:
        self.where, self.problem, self.choices = printable(str(where)), problem, choices
        super().__init__(self.where, problem, choices)

    def __str__(self) -> str:
        return f"{self.where}: {self.problem}{self.choices}"


def with_option(where: object, problem: str, option: str, use: str, *, offered: bool) -> ScanError:
    """A refusal that an option lifts. Its text names the option only if the command has it.

    Otherwise a note, which only Python's tracebacks show, names the keyword.
    """
    if offered:
        return ScanError(where, f"{problem} Or pass --{option.replace('_', '-')} {use}.")
    error = ScanError(where, problem)
    error.add_note(f"Pass {option}=True to ctsieve.read_scan or as_scan {use}.")
    return error


def printable(name: str) -> str:
    """A file name that can be written as UTF-8: any other bytes become escapes."""
    return os.fsencode(name).decode(errors="backslashreplace")


def damaged(where: object, detail: str) -> ScanError:
    return ScanError(where, f"truncated or damaged file: {detail}. Copy or export it again.")


def too_short(where: object, needed: int, found: int) -> ScanError:
    return damaged(where, f"the size in header exceeds the data ({needed:,} bytes, but {found:,})")


@contextmanager
def reading(where: object) -> Iterator[None]:
    """Turn the failures of the disk and of decompression into refusals."""
    try:
        yield
    except CORRUPT as error:
        raise damaged(where, "its compressed data is cut short or corrupt") from error
    except OSError as error:
        if error.errno is None:  # how gzip and bz2 report bad data
            raise damaged(where, "its compressed data is corrupt") from error
        problem = f"cannot be read ({error.strerror}). Check that it is there and readable."
        raise ScanError(where, problem) from error
