"""The few attributes of a DICOM file that finding and reading a scan need.

pydicom parses the file. Its conversion of values takes longer than all the rest of reading an
uncompressed scan, so the numbers are taken straight from the raw elements.
"""

from __future__ import annotations

import datetime
import io
import math
import re
import warnings
import zlib
from collections.abc import Iterator, MutableSequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import IO, Any

from pydicom import Dataset
from pydicom.datadict import tag_for_keyword
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.filereader import read_dataset
from pydicom.tag import BaseTag

from ctsieve.io.sources.limits import MAX_HEADER_BYTES
from ctsieve.io.sources.refusal import ScanError, damaged
from ctsieve.io.sources.storage import File, Inflating

IMPLICIT, BIG_ENDIAN, DEFLATED = (
    "1.2.840.10008.1.2",
    "1.2.840.10008.1.2.2",
    "1.2.840.10008.1.2.1.99",
)
FIRST_READ_BYTES = 1 << 14
PIXEL_DATA = 0x7FE00010
UNDEFINED_LENGTH = 0xFFFFFFFF
# A file without a preamble begins with a low element of group 2 or 8.
BARE_START = re.compile(
    rb"[\x02\x08]\x00[\x00-\x20]\x00([A-Z]{2}|.\x00\x00\x00)|\x00\x08\x00[\x00-\x20][A-Z]{2}", re.S
)


@cache
def tag(keyword: str) -> BaseTag:
    return BaseTag(tag_for_keyword(keyword) or 0)


@dataclass(frozen=True)
class Header:
    """`start` is the offset of the data set in the file, and `pixel_offset` that of the pixels'
    value in the data set, after inflation if it is deflated. It is None if there are no pixels.
    """

    file: File
    dataset: Dataset
    syntax: str
    sop_class: str
    start: int
    pixel_offset: int | None
    pixel_length: int

    @property
    def series_uid(self) -> str:
        return text(self.dataset, "SeriesInstanceUID")

    @property
    def study_uid(self) -> str:
        return text(self.dataset, "StudyInstanceUID")

    @property
    def date(self) -> datetime.date | None:
        """The study's day, or else the series' or the acquisition's. Anonymisers blank any."""
        for keyword in ("StudyDate", "SeriesDate", "AcquisitionDate"):
            with suppress(ValueError):  # before DICOM 3, dates were written as 1993.08.22
                return datetime.date.fromisoformat(text(self.dataset, keyword).replace(".", ""))
        return None

    @property
    def is_little_endian(self) -> bool:
        return self.syntax != BIG_ENDIAN

    def words(self, keyword: str) -> str:
        """Free text, decoded by the file's character set. The data set keeps its bytes."""
        element = self.dataset.get_item(tag(keyword))
        if element is None:
            return ""
        with parsing(self.file):
            if isinstance(element, RawDataElement):
                encoding = self.dataset.original_character_set
                element = convert_raw_data_element(element, encoding=encoding, ds=self.dataset)
            value = element.value
            values = value if isinstance(value, MutableSequence) else [value]
            return "\\".join(str(each or "") for each in values).strip()

    def unsigned(self, keyword: str, default: int | None = None) -> int | None:
        """The bits of a 16-bit attribute, whichever of US and SS the file calls it."""
        value = _value(self.dataset, keyword)
        if isinstance(value, bytes) and len(value) == 2:
            return int.from_bytes(value, "little" if self.is_little_endian else "big")
        return value & 0xFFFF if isinstance(value, int) else default


def has(dataset: Dataset, keyword: str) -> bool:
    return tag(keyword) in dataset


def _value(dataset: Dataset, keyword: str) -> Any:
    """Bytes, unless pydicom has converted the element, as it does to some unasked."""
    element = dataset.get_item(tag(keyword), keep_deferred=True)
    return None if element is None else element.value


def text(dataset: Dataset, keyword: str) -> str:
    """A code string or a UID, with backslashes between its values."""
    value = _value(dataset, keyword)
    if isinstance(value, bytes):
        return value.decode("ascii", "replace").strip("\0 ")
    if value is None:
        return ""
    values = value if isinstance(value, MutableSequence) else [value]  # pydicom's `MultiValue`
    return "\\".join(str(each) for each in values if each is not None)


def decimals(dataset: Dataset, keyword: str, count: int) -> tuple[float, ...] | None:
    """None unless the attribute holds `count` finite numbers."""
    try:
        values = tuple(map(float, text(dataset, keyword).split("\\")))
    except ValueError:
        return None
    return values if len(values) == count and all(map(math.isfinite, values)) else None


@contextmanager
def parsing(file: File) -> Iterator[None]:
    """pydicom raises errors of many types on a damaged file, and warns about harmless oddities."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except ScanError:
        raise
    except Exception as error:
        raise damaged(file, "its DICOM header cannot be parsed") from error


def read_header(file: File) -> Header | None:
    """Everything before the pixels, or None if the file is not DICOM."""
    head = file.head(FIRST_READ_BYTES)
    is_marked = head[128:132] == b"DICM"
    if not (is_marked or BARE_START.match(head)):
        return None
    # Parsing from memory is several times as fast as from a file, let alone from a zip.
    count = FIRST_READ_BYTES
    while True:
        try:
            with parsing(file):
                header, is_cut = _parse(file, head, count)
        except ScanError:
            header, is_cut = None, len(head) == count or _is_deflated(head)
        if not is_cut or count >= MAX_HEADER_BYTES:
            break
        count *= 16
        head = file.head(count)
    if not is_marked and not (header and (header.sop_class or header.pixel_offset)):
        return None  # it began like DICOM by chance
    if header is None:
        raise damaged(file, "its DICOM header cannot be parsed")
    return header


def _is_deflated(head: bytes) -> bool:
    return DEFLATED.encode() in head[:1024]


def _parse(file: File, head: bytes, count: int) -> tuple[Header, bool]:
    """The header as far as `count` bytes reach, and whether more may lie beyond them."""
    stream = io.BytesIO(head)
    stream.seek(132 if head[128:132] == b"DICM" else 0)
    meta = read_dataset(stream, False, True, stop_when=lambda found, *_: found >> 16 != 2)
    start = stream.tell()
    bare = BIG_ENDIAN if head[start:][:2] == b"\0\x08" else IMPLICIT
    syntax = text(meta, "TransferSyntaxUID").strip() or bare
    is_cut = len(head) == count
    if syntax == DEFLATED:
        body = zlib.decompressobj(-zlib.MAX_WBITS).decompress(head[start:], count)
        is_cut |= len(body) == count
    else:
        body = head[start:]
    stream = io.BytesIO(body)
    end: list[tuple[int, int]] = []

    def at_pixels(found: BaseTag, _: str | None, length: int) -> bool:
        if int(found) == PIXEL_DATA:
            end.append((stream.tell(), length))
        # A run of zeros would parse, slowly, as empty elements.
        return bool(end) or not (found or length)

    is_implicit, is_little = syntax == IMPLICIT, syntax != BIG_ENDIAN
    dataset = read_dataset(stream, is_implicit, is_little, stop_when=at_pixels)
    offset, length = end[0] if end else (None, 0)
    sop_class = text(dataset, "SOPClassUID") or text(meta, "MediaStorageSOPClassUID")
    header = Header(file, dataset, syntax, sop_class, start, offset, length)
    return header, is_cut and not end and stream.tell() >= len(body) - 8


@contextmanager
def open_pixels(header: Header) -> Iterator[IO[bytes]]:
    """The file, at the first byte of its pixel data."""
    with header.file.open() as stream:
        if header.syntax == DEFLATED:
            stream.read(header.start)
            stream = io.BufferedReader(Inflating(stream, -zlib.MAX_WBITS))
            stream.read(header.pixel_offset)
        else:
            stream.read(header.start + (header.pixel_offset or 0))
        yield stream
