"""From a DICOM file's pixel data to planes of Hounsfield units."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.scan import AIR_HU
from ctsieve.io.dicom.header import DEFLATED, UNDEFINED_LENGTH, Header, has, open_pixels, parsing
from ctsieve.io.dicom.slices import Frame, frame_count
from ctsieve.io.hounsfield import Sample, rescale_into
from ctsieve.io.sources.limits import MIB
from ctsieve.io.sources.refusal import damaged, too_short

TRUE_AIR_HU, MAX_ANATOMY_HU = -1000, 3071


@dataclass(frozen=True)
class PixelFormat:
    """How one file stores its values. `padding` is a range of stored values, ends included.

    `table` is a modality LUT, with the stored value of its first entry.
    """

    shape: tuple[int, int]
    item_bytes: int
    bits: int
    is_signed: bool
    padding: tuple[int, int] | None
    table: tuple[int, NDArray[Any]] | None

    @property
    def frame_bytes(self) -> int:
        return self.shape[0] * self.shape[1] * self.item_bytes


def pixel_format(header: Header) -> PixelFormat:
    """Refuses a file whose uncompressed pixels are fewer or more than its header says."""
    rows, columns, allocated = map(header.unsigned, ("Rows", "Columns", "BitsAllocated"))
    bits = header.unsigned("BitsStored", allocated)
    if not (rows and columns and bits and allocated in (8, 16, 32) and bits <= allocated):
        raise damaged(header.file, "its header gives no valid rows, columns or bits per pixel")
    is_signed = header.unsigned("PixelRepresentation") == 1

    def as_stored(pattern: int) -> int:
        return pattern - (1 << 16) if is_signed and pattern >= 1 << 15 else pattern

    padding = table = None
    if (value := header.unsigned("PixelPaddingValue")) is not None:
        limit = header.unsigned("PixelPaddingRangeLimit")
        ends = as_stored(value), as_stored(value if limit is None else limit)
        padding = min(ends), max(ends)
    if has(header.dataset, "ModalityLUTSequence"):
        with parsing(header.file):
            for item in list(header.dataset.ModalityLUTSequence)[:1]:
                table = as_stored(item.LUTDescriptor[1] & 0xFFFF), _entries(item, header)
    found = PixelFormat((rows, columns), allocated // 8, bits, is_signed, padding, table)
    if header.pixel_length != UNDEFINED_LENGTH:
        needed, stored = found.frame_bytes * frame_count(header), header.pixel_length
        if header.syntax != DEFLATED:
            stored = min(stored, header.file.size - header.start - (header.pixel_offset or 0))
        if stored < needed:
            raise too_short(header.file, needed, stored)
        if stored - needed >= max(2, min(rows, columns) * found.item_bytes):
            raise damaged(header.file, "it holds more pixels than the size in its header explains")
    return found


def _entries(item: Any, header: Header) -> NDArray[Any]:
    data = item.LUTData
    if isinstance(data, bytes):
        data = np.frombuffer(data, "<u2" if header.is_little_endian else ">u2")
    # The standard's entries are unsigned, so a table that gives HU holds them as two's complement.
    return np.asarray(data).astype(np.int16).reshape(item.LUTDescriptor[0] or 1 << 16)


def stored_frames(header: Header, form: PixelFormat) -> Iterator[bytes]:
    """The bytes of each frame, as they are in the file."""
    count, done = frame_count(header), 0
    with open_pixels(header) as stream:
        if header.pixel_length == UNDEFINED_LENGTH:
            from ctsieve.io.dicom.codecs import encapsulated

            frames = encapsulated(header, stream.read(header.file.size), count)
        else:
            frames = iter(lambda: stream.read(form.frame_bytes), b"")
        for _, data in zip(range(count), frames, strict=False):
            done += 1
            yield data
        stream.read(MIB)  # a zip checks its checksum on reaching the end
    if done < count:
        raise damaged(header.file, f"it holds {done} of its {count} frames")


def decode_into(target: NDArray[np.int16], frame: Frame, form: PixelFormat, data: bytes) -> Sample:
    """Write one frame as HU, with its padding as air."""
    header = frame.header
    bits, kind = form.bits, f"{'i' if form.is_signed else 'u'}{form.item_bytes}"
    if header.pixel_length == UNDEFINED_LENGTH:
        from ctsieve.io.dicom.codecs import decode, stored_bits

        raw, stream_bits = decode(header, data, form.shape, form.item_bytes)
        bits = min(stored_bits(header.syntax, raw, stream_bits, bits), 8 * form.item_bytes)
    elif len(data) < form.frame_bytes:
        raise too_short(header.file, form.frame_bytes, len(data))
    else:
        order = "<" if header.is_little_endian else ">"
        raw = np.frombuffer(data, f"{order}{kind}").reshape(form.shape)
    raw = raw.astype(kind, copy=False)
    # The unused bits may hold an overlay, or lack the sign.
    unused = 8 * form.item_bytes - bits
    stored = (raw << unused) >> unused if unused else raw
    padding = _padding(frame, form, raw, stored)
    # A HighBit above BitsStored is either left over or, in very old files, meant.
    if (header.unsigned("HighBit") or 0) >= bits:
        is_cut = stored != raw
        if (is_cut if padding is None else is_cut & ~padding).any():
            raise damaged(header.file, "HighBit and BitsStored disagree on which bits hold a value")
    if form.table is None:
        return rescale_into(target, stored, frame.slope, frame.intercept, header.file, padding)
    first, entries = form.table
    values = entries.take(stored.astype(np.int64) - first, mode="clip")
    return rescale_into(target, values, 1, 0, header.file, padding)


def _padding(
    frame: Frame, form: PixelFormat, raw: NDArray[Any], stored: NDArray[Any]
) -> NDArray[np.bool_] | None:
    if form.padding is None:
        return None
    low, high = form.padding
    ends_hu = [end * frame.slope + frame.intercept for end in (low, high)]
    if low == high and ends_hu[0] <= TRUE_AIR_HU and form.table is None and stored is raw:
        return None  # the usual case, in which padding reads as air as it is
    padding = (stored >= low) & (stored <= high)
    if stored is not raw:  # the padding value need not fit in the stored bits
        padding |= (raw >= low) & (raw <= high)
    if (max(ends_hu) <= AIR_HU or min(ends_hu) > MAX_ANATOMY_HU) and form.table is None:
        return padding
    # Water or metal can have this value too. Padding is what reaches the image's corners.
    corners = np.ix_([0, -1], [0, -1])
    if padding[corners].sum() < 2:
        return None
    from scipy.ndimage import label

    patches, count = label(padding)
    is_padding = np.zeros(count + 1, bool)
    is_padding[patches[corners]] = True
    return is_padding[patches] & padding
