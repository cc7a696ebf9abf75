"""Voxels that are written as decimal text, as a stream of binary numbers."""

import io
from typing import IO, Any

import numpy as np

from ctsieve.io.sources.refusal import damaged

BLOCK_BYTES = 1 << 16
MAX_WORD_BYTES = 64
DTYPE = np.dtype(np.float64)


class TextVoxels(io.RawIOBase):
    """Gives the bytes of one `DTYPE` for each word of `source`."""

    def __init__(self, source: IO[bytes], where: object) -> None:
        self._source, self._where = source, where
        self._numbers, self._unfinished = io.BytesIO(), b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (count := self._numbers.readinto(buffer)):
            block = self._source.read(BLOCK_BYTES)
            if not block and not self._unfinished:
                break
            words = (self._unfinished + block).split()
            self._unfinished = words.pop() if block[-1:].strip() else b""
            try:
                if len(self._unfinished) > MAX_WORD_BYTES:
                    raise ValueError("too long for a number")
                self._numbers = io.BytesIO(np.array(list(map(float, words)), DTYPE).tobytes())
            except ValueError as error:
                raise damaged(self._where, "its voxels are not numbers") from error
        return count
