"""Deflated data as a stream, which the standard library offers only for gzip."""

import io
import zlib
from typing import IO, Any

BLOCK_BYTES = 1 << 16


class Inflating(io.RawIOBase):
    """Inflates no more than is asked for. `wbits` is that of `zlib.decompressobj`."""

    def __init__(self, source: IO[bytes], wbits: int) -> None:
        self._source, self._inflater = source, zlib.decompressobj(wbits)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._inflater.eof:
            block = self._inflater.unconsumed_tail or self._source.read(BLOCK_BYTES)
            if data := self._inflater.decompress(block, len(buffer)):
                buffer[: len(data)] = data
                return len(data)
            if not block and not self._inflater.eof:
                raise EOFError("the deflated data is cut short")
        return 0
