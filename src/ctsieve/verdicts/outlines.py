"""An outline as the text of one cell, so that an added lesion travels whole in a verdicts file."""

import zlib
from base64 import b64decode, b64encode
from math import prod

import numpy as np

from ctsieve.core.findings import Outline

MAX_VOXELS = 2**27


def outline_text(outline: Outline) -> str:
    """Words: the mask's shape, the affine's upper three rows, and its bits deflated in Base64."""
    bits = b64encode(zlib.compress(np.packbits(outline.mask).tobytes(), 9)).decode("ascii")
    affine = (f"{value:.10g}" for value in outline.affine[:3].ravel())
    return " ".join([*map(str, outline.mask.shape), *affine, bits])


def outline_of(text: str) -> Outline:
    """Undo `outline_text`. Damaged text gives a ValueError."""
    words = text.split()
    shape = [int(word) for word in words[:3]]
    if len(words) != 16 or min(shape) < 1 or prod(shape) > MAX_VOXELS:
        raise ValueError("not an outline")
    affine = np.vstack([np.array(words[3:15], np.float64).reshape(3, 4), (0, 0, 0, 1)])
    size, inflater = (prod(shape) + 7) // 8, zlib.decompressobj()
    try:
        packed = inflater.decompress(b64decode(words[15], validate=True), size + 1)
    except zlib.error as error:
        raise ValueError("damaged bits") from error
    placed = np.isfinite(affine).all() and np.linalg.det(affine) != 0
    if len(packed) != size or not inflater.eof or not placed:
        raise ValueError("cut short")
    mask = np.unpackbits(np.frombuffer(packed, np.uint8), count=prod(shape))
    return Outline(mask.reshape(shape).astype(bool), affine)
