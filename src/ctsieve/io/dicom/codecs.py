"""Split compressed pixel data into frames, and decode one.

imagecodecs is called directly, so the result does not depend on which pydicom plugins happen to
be installed. It releases the GIL, and it raises on a damaged stream where GDCM aborts the process.
"""

import struct
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.config import IGNORE
from pydicom.encaps import generate_frames

from ctsieve.io.dicom.header import Header
from ctsieve.io.sources.refusal import ScanError, damaged

END_OF_IMAGE = b"\xff\xd9"
JPEG_2000_START = b"\xff\x4f\xff\x51"
MAX_FILL_BYTES = 16
LOSSY = {uid.JPEG2000, uid.HTJ2K, uid.JPEGLSNearLossless}
KINDS: dict[str, str] = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpeg-ls"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg-2000"),
    uid.RLELossless: "rle",
}


def encapsulated(header: Header, data: bytes, count: int) -> Iterator[bytes]:
    try:
        yield from generate_frames(data, number_of_frames=count)
    except (ValueError, IndexError, struct.error) as error:
        raise damaged(header.file, "its compressed frames are cut short or corrupt") from error


def decode(
    header: Header, data: bytes, shape: tuple[int, int], item_bytes: int
) -> tuple[NDArray[Any], int]:
    """The frame in an integer array that may or may not be signed, and its bits per sample."""
    import imagecodecs

    kind = KINDS.get(header.syntax)
    if kind is None:
        raise ScanError(
            header.file,
            f"its compression ({uid.UID(header.syntax, IGNORE).name}) is not supported. Export the "
            "series uncompressed, or as JPEG, JPEG-LS, JPEG 2000 or RLE.",
        )
    # JPEG makes up the rest of a cut stream, and JPEG-LS takes seconds to give up on one.
    if kind != "rle" and END_OF_IMAGE not in data.rstrip(b"\0")[-MAX_FILL_BYTES:]:
        raise damaged(header.file, "its compressed image is cut short")
    try:
        if kind == "rle":
            return _run_lengths(data, shape, item_bytes), 8 * item_bytes
        size, bits = _jpeg_2000_size(data) if kind == "jpeg-2000" else _jpeg_size(data)
        if size != shape:  # checked first, since the decoder would allocate the stream's size
            raise damaged(header.file, "the size in header exceeds the data, or falls short of it")
        if kind == "jpeg-2000":
            return imagecodecs.jpeg2k_decode(data, numthreads=1).reshape(shape), bits
        if kind == "jpeg-ls":
            return imagecodecs.jpegls_decode(data).reshape(shape), bits
        plane = imagecodecs.jpeg8_decode(data).reshape(shape)
    except ScanError:
        raise
    except (RuntimeError, ValueError, IndexError, struct.error) as error:
        raise damaged(header.file, "its compressed image cannot be decoded") from error
    # Where the data runs out before the end marker, JPEG fills in the middle of its range.
    filler = 1 << (bits - 1)
    if (plane[-1] == filler).all() and header.unsigned("PixelPaddingValue") != filler:
        raise damaged(header.file, "its compressed image is cut short")
    return plane, bits


def stored_bits(syntax: str, plane: NDArray[Any], stream_bits: int, header_bits: int) -> int:
    """How many bits hold a value. The rest are dropped, so too few would make bone wrap to air.

    A lossy stream can overshoot BitsStored. A JPEG 2000 stream's own precision rules (DICOM PS3.5,
    8.2.4), unless it is unsigned and fits the header, and so may hold negatives without their sign.
    """
    is_own = KINDS[syntax] == "jpeg-2000" and (
        plane.dtype.kind == "i" or int(plane.max()) >> header_bits
    )
    return max(header_bits, stream_bits) if is_own or syntax in LOSSY else header_bits


def _run_lengths(data: bytes, shape: tuple[int, int], item_bytes: int) -> NDArray[Any]:
    """One PackBits segment for each byte of a value, highest first (DICOM PS3.5, annex G).

    imagecodecs' own RLE decoder trusts the segments' offsets, and crashes on wrong ones.
    """
    import imagecodecs

    count, *starts = struct.unpack_from("<16I", data)
    if count != item_bytes:
        raise ValueError("not one segment for each byte")
    planes = np.empty((shape[0] * shape[1], count), np.uint8)
    for byte, (start, end) in enumerate(pairwise([*starts[:count], len(data)])):
        segment = imagecodecs.packbits_decode(data[start:end])
        if not 0 <= len(segment) - len(planes) <= 2:  # some encoders pad
            raise ValueError("a segment of the wrong length")
        planes[:, byte] = np.frombuffer(segment, np.uint8, len(planes))
    return planes.view(f">u{item_bytes}").reshape(shape)


def _jpeg_2000_size(data: bytes) -> tuple[tuple[int, int], int]:
    """Rows and columns, and bits per sample, from the SIZ segment (ITU-T T.800, A.5.1)."""
    start = data.index(JPEG_2000_START)
    right, bottom, left, top, components, depth = struct.unpack_from(">8x4I16xHB", data, start)
    return (bottom - top, (right - left) * components), (depth & 0x7F) + 1


def _jpeg_size(data: bytes) -> tuple[tuple[int, int], int]:
    """The same from the start-of-frame segment of JPEG or JPEG-LS (T.81, B.2.2; T.87, C.2.2)."""
    offset = 2
    while data[offset + 1] not in (0xC0, 0xC1, 0xC2, 0xC3, 0xF7):
        is_fill = data[offset + 1] == 0xFF
        offset += 1 if is_fill else 2 + struct.unpack_from(">H", data, offset + 2)[0]
    bits, rows, columns, components = struct.unpack_from(">BHHB", data, offset + 4)
    return (rows, columns * components), bits
