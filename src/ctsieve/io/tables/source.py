"""A table file's text, or its JSON checked against a schema, within stated limits."""

import codecs
import gzip
import io
import logging
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np

from ctsieve.core.errors import InputError

MAX_BYTES = 2**30
MAX_MARKUP_BYTES = 2**28  # of JSON, and of a workbook's XML
MAX_ROWS = 5_000_000
MAX_COLUMNS = 1_000
MAX_CELLS = 50_000_000
MAX_SHEET_CELLS = 10_000_000  # about as many as fit in the XML

_BLOCK_BYTES = 2**19
_GZIP = b"\x1f\x8b"
_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
# The detector gives the web's names. These stand for Windows' supersets, which Python names apart.
_CODECS = {
    "shift_jis": "cp932",
    "gbk": "gb18030",
    "euc-kr": "cp949",
    "big5": "cp950",
    "windows-874": "cp874",
}

log = logging.getLogger(__name__)


def past_limit(path: Path, what: str) -> InputError:
    return InputError(
        f"{path}: has more than {what}, which is the limit for a table. Split it by scan, or "
        "keep only the rows and columns that are needed."
    )


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    """The text of a plain or gzipped file."""
    with opened(path, max_bytes) as stream:
        return decoded(stream.read(), path)[0]


def decoded(data: bytes, path: Path) -> tuple[str, str | None]:
    """The text and, unless it is Unicode, the encoding that was guessed for it."""
    from chardetng_py import detect

    declared = _MARKS.get(data[:2]) or _MARKS.get(data[:3])
    encoding = declared or detect(data, allow_utf8=True).lower()
    try:
        text = data.decode(_CODECS.get(encoding, encoding))
    except UnicodeError as error:
        raise InputError(f"{path}: is damaged ({error}). Save it again as UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{path}: is not a text file: it holds NUL bytes. Save it as UTF-8 CSV.")
    # Files that were joined end to end have byte-order marks in the middle too.
    text = text.replace("\ufeff", "")
    if not text or text.isspace():
        raise InputError(f"{path}: is empty. Export it again; a table needs at least its header.")
    if encoding.startswith("utf-"):
        return text, None
    log.warning(
        "warning: %s: is not Unicode, and was read as %s, which gives words such as %r. If that "
        "is wrong, save it as UTF-8 CSV.",
        *(path, encoding, _sample(text)),
    )
    return text, encoding


def _sample(text: str) -> str:
    found = re.search(r"[A-Za-z]{0,20}[^\x00-\x7f]\w{0,20}", text)
    return found[0] if found else ""


@contextmanager
def opened(path: Path, max_bytes: int = MAX_BYTES) -> Iterator[BinaryIO]:
    """The bytes of a plain or gzipped file that is within the limits. The stream can seek."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder. Give a table file, such as a CSV.")
    try:
        with path.open("rb") as file:
            # A pipe can be read only once, and the limits are checked in a pass of their own.
            raw: BinaryIO = file if file.seekable() else io.BytesIO(file.read(max_bytes + 1))
            packed = raw.read(2) == _GZIP
            if raw.seek(0, io.SEEK_END) > max_bytes:
                raise past_limit(path, f"{max_bytes // 2**20:,} MiB")
            raw.seek(0)
            stream = cast(BinaryIO, gzip.GzipFile(fileobj=raw)) if packed else raw
            _check_size(stream, path, max_bytes)
            stream.seek(0)
            yield stream
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file. Check the path.") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: is cut short or damaged ({error}). Copy it again.") from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}. Check the path.") from error


def _check_size(stream: BinaryIO, path: Path, max_bytes: int) -> None:
    size = lines = 0
    while block := stream.read(_BLOCK_BYTES):
        size += len(block)
        lines += _count(block, "\n") or _count(block, "\r")
        if size > max_bytes:
            raise past_limit(path, f"{max_bytes // 2**20:,} MiB")
        if lines > MAX_ROWS + 1:
            raise past_limit(path, f"{MAX_ROWS:,} rows")


def _count(block: bytes, letter: str) -> int:
    """It is five times as quick as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(letter)))


def read_json(path: Path, schema: Any, expected: str) -> Any:
    """The file as an instance of `schema`. `expected` says in words what that is."""
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(schema).validate_json(read_text(path, MAX_MARKUP_BYTES))
    except ValidationError as error:
        # Of a union's failures, the deepest belongs to the form that the file has.
        fault = max(error.errors(), key=lambda found: len(found["loc"]))
        steps = [str(step) for step in fault["loc"] if "[" not in str(step)]
        place = f", at {'.'.join(steps)}" if steps else ""
        raise InputError(f"{path}{place}: {fault['msg']}. Expected {expected}.") from error
