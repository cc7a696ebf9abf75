"""A table file's text, or its JSON checked against a schema, within stated limits."""

import gzip
import io
import zlib
from pathlib import Path
from typing import Any, BinaryIO, cast

from ctsieve.core.errors import InputError

MAX_BYTES = 2**30
MAX_MARKUP_BYTES = 2**28  # of JSON, and of a workbook's XML
MAX_ROWS = 5_000_000
MAX_COLUMNS = 1_000
MAX_CELLS = 50_000_000

_BLOCK_BYTES = 2**22
_GZIP = b"\x1f\x8b"


def past_limit(path: Path, what: str) -> InputError:
    return InputError(
        f"{path}: has more than {what}, which is the limit for a table. Split it by scan, or "
        "keep only the rows and columns that are needed."
    )


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    """The text of a plain or gzipped file."""
    return decoded(read_bytes(path, max_bytes), path)


def decoded(data: bytes, path: Path) -> str:
    from ftfy import guess_bytes

    try:
        text = guess_bytes(data)[0]
    except UnicodeError as error:
        raise InputError(f"{path}: is damaged ({error}). Save it again as UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{path}: is not a text file: it holds NUL bytes. Save it as UTF-8 CSV.")
    # Files that were joined end to end have byte-order marks in the middle too.
    text = text.replace("\ufeff", "")
    if not text or text.isspace():
        raise InputError(f"{path}: is empty. Export it again; a table needs at least its header.")
    return text


def read_bytes(path: Path, max_bytes: int = MAX_BYTES) -> bytes:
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
            return stream.read()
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
        lines += block.count(b"\n") or block.count(b"\r")
        if size > max_bytes:
            raise past_limit(path, f"{max_bytes // 2**20:,} MiB")
        if lines > MAX_ROWS + 1:
            raise past_limit(path, f"{MAX_ROWS:,} rows")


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
