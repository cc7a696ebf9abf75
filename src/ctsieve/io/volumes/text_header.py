"""What the text headers of MetaImage and NRRD have in common."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ctsieve.io.sources.limits import MAX_EDGE_VOXELS, MAX_TEXT_HEADER_BYTES
from ctsieve.io.sources.refusal import ScanError, damaged
from ctsieve.io.sources.storage import File

NUMBERED_FILES = re.compile(r"([^%]*%0?\d?d[^%]*?) +(-?\d+) +(-?\d+) +(-?\d+)( +\d)?")


def header_lines(file: File) -> Iterator[tuple[str, int]]:
    """Each line, stripped, with the offset of the byte after it."""
    end = 0
    with file.open() as stream:
        while line := stream.readline(MAX_TEXT_HEADER_BYTES):
            end += len(line)
            if end >= MAX_TEXT_HEADER_BYTES or b"\0" in line:
                raise damaged(file, "its header is not text, or does not end")
            # The only free text that matters is a file's name, so decode it as one.
            yield os.fsdecode(line).lstrip("\ufeff").strip(), end


@contextmanager
def parsing(file: File, parser_error: type[Exception] = ValueError) -> Iterator[None]:
    """Turn an absent or malformed field into a refusal."""
    try:
        yield
    except ScanError:
        raise
    except KeyError as error:
        raise damaged(file, f"its header lacks the field {error}") from error
    except (ValueError, IndexError, parser_error) as error:
        raise damaged(file, "a field of its header is missing or malformed") from error


def data_files(header: File, value: str, following: Sequence[str]) -> tuple[File, ...]:
    """One name, `LIST` and the lines that follow it, or `slice%03d.raw first last step`."""
    names: Sequence[str] = [value]
    if value.split()[0] == "LIST":
        names = [line for line in following if line]
    elif numbered := NUMBERED_FILES.fullmatch(value):
        first, last, step = map(int, numbered.group(2, 3, 4))
        counted = range(first, last + (1 if step > 0 else -1), step)[: MAX_EDGE_VOXELS + 1]
        names = [numbered[1] % number for number in counted]
    if not names:
        raise damaged(header, "its header lists no data file")
    return tuple(header.data_file(name) for name in names)
