"""Where a volume file's voxels lie, and how to stream them.

The three formats differ only in their headers. Streaming the voxels here gives them all the same
limits and the same notice of truncation, keeps one copy in memory, and works inside a zip. The
formats' libraries do none of that: they unpack any amount of data before they compare it with the
header, and open whatever data file it names.
"""

import bz2
import io
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any, Literal

import numpy as np
from numpy.typing import NDArray
from zlib_ng import gzip_ng  # inflates twice as fast as the standard library

from ctsieve.core.scan import Floats
from ctsieve.io.sources.limits import MAX_HEADER_BYTES, check_size
from ctsieve.io.sources.refusal import ScanError, damaged, too_short
from ctsieve.io.sources.storage import File, Inflating

Encoding = Literal["raw", "gzip", "zlib", "bzip2", "text"]

AT_END = -1
TEXT_DTYPE = np.dtype(np.float64)
TEXT_BLOCK_BYTES = 1 << 16
MAX_WORD_BYTES = 64
LINE_ENDS = (b"", b"\n", b"\r\n")
LONGER = "it holds more data than the size and type in its header explain"
RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


@dataclass(frozen=True)
class VolumeLayout:
    """A header's meaning. `sizes` is (i, j, k), fastest first; `affine` takes those to LPS mm.

    The encoded data begins at byte `start` of each file, and the voxels `skip` bytes into it once
    it is decoded, or `AT_END`. Several files hold equal shares of the slices. In a format that
    `may_be_padded`, a few bytes can follow the voxels.
    """

    files: tuple[File, ...]
    sizes: tuple[int, int, int]
    dtype: np.dtype[Any]
    affine: Floats
    encoding: Encoding = "raw"
    start: int = 0
    skip: int = 0
    slope: float = 1.0
    intercept: float = 0.0
    may_be_padded: bool = True

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.sizes[::-1]


def volume_sizes(where: object, sizes: list[int], channels: int = 1) -> tuple[int, int, int]:
    """The three sizes of a header that describes exactly one volume."""
    if min([*sizes, channels]) < 1:
        raise damaged(where, "its header gives a size below 1")
    volumes = math.prod(sizes[3:]) * channels
    if volumes > 1:
        raise ScanError(
            where,
            f"holds several volumes ({volumes} phases or channels). Save the one that you want "
            "as a file of its own.",
        )
    if len(sizes) < 3 or min(sizes[:3]) == 1:
        raise ScanError(where, "a single slice is not a volume. Give the whole scan.")
    return sizes[0], sizes[1], sizes[2]


def planes(layout: VolumeLayout, where: File) -> Iterator[NDArray[Any]]:
    """The stored values, one (j, i) plane at a time. Sizes are checked before the first is read."""
    if layout.shape[0] % len(layout.files):
        raise damaged(where, "its header does not list a data file for each slice")
    count = layout.shape[0] // len(layout.files)
    needed = count * math.prod(layout.shape[1:]) * layout.dtype.itemsize
    skips = [_checked_skip(layout, file, needed) for file in layout.files]
    check_size(where, layout.shape)

    def stream() -> Iterator[NDArray[Any]]:
        plane_bytes = needed // count
        for file, skip in zip(layout.files, skips, strict=True):
            with _decoded(file, layout) as data:
                data.read(skip)
                for done in range(count):
                    content = data.read(plane_bytes)
                    if len(content) < plane_bytes:
                        raise too_short(file, needed, done * plane_bytes + len(content))
                    yield np.frombuffer(content, layout.dtype).reshape(layout.shape[1:])
                _read_to_end(data, file, layout)

    return stream()


def _checked_skip(layout: VolumeLayout, file: File, needed: int) -> int:
    is_raw = layout.encoding == "raw"
    stored = file.size - layout.start
    skip = max(stored - needed, 0) if is_raw and layout.skip == AT_END else layout.skip
    if is_raw and stored - skip < needed:
        raise too_short(file, needed, max(stored - skip, 0))
    if layout.skip == AT_END and skip in _face_bytes(layout):
        raise damaged(file, LONGER)  # what passes for a header is a row, a column or a slice
    if skip < 0 or layout.start + skip > MAX_HEADER_BYTES:
        raise damaged(
            file, f"its header says that the voxels begin at byte {layout.start + skip:,}"
        )
    return skip


def _read_to_end(data: IO[bytes], file: File, layout: VolumeLayout) -> None:
    """Checksums come last. And a wrong size or type would shear the voxels, leaving some over."""
    least = min(_face_bytes(layout))
    rest = data.read(least)
    if len(rest) == least or not (layout.may_be_padded or rest in LINE_ENDS):
        raise damaged(file, LONGER)


def _face_bytes(layout: VolumeLayout) -> list[int]:
    """What one more slice, row or column would add to each file."""
    shape = layout.shape[0] // len(layout.files), *layout.shape[1:]
    return [math.prod(shape) // size * layout.dtype.itemsize for size in shape]


@contextmanager
def _decoded(file: File, layout: VolumeLayout) -> Iterator[Any]:
    with file.open() as stream:
        stream.read(layout.start)
        if layout.encoding == "raw":
            yield stream
        elif layout.encoding == "text":
            yield io.BufferedReader(_TextVoxels(stream, file))
        elif layout.encoding == "zlib":
            # ITK takes a zlib or a gzip wrapper, which is what the 32 asks for.
            yield io.BufferedReader(Inflating(stream, zlib.MAX_WBITS + 32))
        else:
            with (gzip_ng.open if layout.encoding == "gzip" else bz2.open)(stream) as decoded:
                yield decoded


class _TextVoxels(io.RawIOBase):
    """Voxels that are written as decimal text, as a stream of one `TEXT_DTYPE` for each word."""

    def __init__(self, source: IO[bytes], where: object) -> None:
        self._source, self._where = source, where
        self._numbers, self._unfinished = io.BytesIO(), b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (count := self._numbers.readinto(buffer)):
            block = self._source.read(TEXT_BLOCK_BYTES)
            if not block and not self._unfinished:
                break
            words = (self._unfinished + block).split()
            self._unfinished = words.pop() if block[-1:].strip() else b""
            try:
                if len(self._unfinished) > MAX_WORD_BYTES:
                    raise ValueError("too long for a number")
                self._numbers = io.BytesIO(np.array(list(map(float, words)), TEXT_DTYPE).tobytes())
            except ValueError as error:
                raise damaged(self._where, "its voxels are not numbers") from error
        return count
