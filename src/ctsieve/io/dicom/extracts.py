"""What the search for scans has parsed of their headers, kept so that reading need not parse again.

An extract is found by a hash of the bytes that it was parsed from, so a file that has changed since
has none. A series' extracts are packed into about 100 bytes for each slice.
"""

from __future__ import annotations

import hashlib
import io
import pickle
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

from ctsieve.io.dicom.header import DEFLATED, Extract, Header, tag, text
from ctsieve.io.sources.refusal import ScanError
from ctsieve.io.sources.storage import File

# All that `read_series` asks for. A file with one of the sequences has no extract.
SEQUENCES = (
    *("ModalityLUTSequence", "PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"),
)
KEYWORDS = (
    *(
        "SeriesDescription",
        "PatientID",
        "ImageType",
        "FrameType",
        "VolumeBasedCalculationTechnique",
    ),
    *("AcquisitionNumber", "StackID", "InstanceNumber", "NumberOfFrames", "SliceThickness"),
    *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "Rows", "Columns"),
    *("BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation", "PixelPaddingValue"),
    *("PixelPaddingRangeLimit", "RescaleSlope", "RescaleIntercept", "RescaleType", *SEQUENCES),
)


class _Notes:
    """Each series' first extract is written whole, and the others as far as they differ from it."""

    def __init__(self, packed: Mapping[str, bytes]) -> None:
        self.packed: dict[str, Any] = {uid: bytearray(each) for uid, each in packed.items() if each}
        self._firsts: dict[str, list[Any]] = {}
        self._descriptions: dict[tuple[str, bytes], str] = {}

    def add(self, header: Header, head: bytes) -> None:
        found = {
            name: element.value or b""
            for number, element in header.dataset.items()
            if (name := _keywords().get(int(number)))
        }
        if any(name in SEQUENCES or not isinstance(value, bytes) for name, value in found.items()):
            return
        if (raw := found.get("SeriesDescription")) is not None:
            written = text(header.dataset, "SpecificCharacterSet"), raw
            if written not in self._descriptions:
                self._descriptions[written] = header.words("SeriesDescription")
            found["SeriesDescription"] = self._descriptions[written]
        place = header.start, header.pixel_offset, header.pixel_length
        values = [*map(found.get, KEYWORDS), header.syntax, header.sop_class, *place]
        uid = header.series_uid
        if uid not in self._firsts:
            self._firsts[uid], self.packed[uid] = values, bytearray(pickle.dumps(values))
        changes = {n: value for n, value in enumerate(values) if value != self._firsts[uid][n]}
        self.packed[uid] += pickle.dumps((_key(head), changes))


_NOTES: ContextVar[_Notes | None] = ContextVar("extracts", default=None)


@contextmanager
def kept(given: Mapping[str, bytes] | None = None) -> Iterator[dict[str, bytes]]:
    """Packed extracts by series UID: those `given`, or an outer block's, and all new ones."""
    token = _NOTES.set(notes := (given is None and _NOTES.get()) or _Notes(given or {}))
    try:
        yield notes.packed
    finally:
        _NOTES.reset(token)


def note(header: Header, head: bytes) -> None:
    """Keep an image's extract, if extracts are being kept and its header lies within `head`."""
    notes, offset = _NOTES.get(), header.pixel_offset
    if notes and offset and header.start + offset <= len(head) and header.syntax != DEFLATED:
        with suppress(ScanError):  # reading will come upon it again
            notes.add(header, head)


class Noted:
    """One series' extracts, unpacked. The bytes are this program's own, and come from no file."""

    def __init__(self, packed: bytes) -> None:
        stream, self._values = io.BytesIO(packed), {}
        first = dict(enumerate(pickle.load(stream))) if packed else {}
        while stream.tell() < len(packed):
            key, changes = pickle.load(stream)
            self._values[key] = list((first | changes).values())

    def header(self, file: File, head: bytes) -> Header | None:
        if (values := self._values.get(_key(head))) is None:
            return None
        extract = Extract(zip(KEYWORDS, values, strict=False))
        return Header(file, extract, *values[len(KEYWORDS) :])


@cache
def _keywords() -> dict[int, str]:
    return {int(tag(keyword)): keyword for keyword in KEYWORDS}


def _key(head: bytes) -> bytes:
    return hashlib.sha256(head).digest()[:16]
