"""What the worker that stores a scan's review and the process that reads it agree on."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ctsieve.core.errors import InputError
from ctsieve.core.scan import AIR_HU
from ctsieve.store.records import RUN

BEST_FEW = 3  # findings of a scan are shown whatever their score

# The page windows the pictures, so their 256 levels span all of HU. They lie closest together in
# soft tissue, where windows are narrowest.
LEVEL_HU = np.interp(np.arange(256), (0, 90, 205, 255), (AIR_HU, -200, 300, 2000))

# The pictures come last in a review, and are nearly all of it. No JSON string can hold this text.
_PICTURES = b',"pictures":'


def read_review(path: Path, *, pictures: bool = True) -> dict[str, Any]:
    """What `scan_review` made, from the file that it was kept in."""
    try:
        review = json.loads(path.read_bytes() if pictures else _without_pictures(path))
    except (OSError, ValueError) as error:
        raise InputError("Its pictures are missing or damaged. Detect in it again.") from error
    if not isinstance(review, dict) or not RUN.reads(review.get("format_version")):
        raise InputError("Its pictures come from another version of ctsieve. Detect in it again.")
    return review


def _without_pictures(path: Path) -> bytes:
    text = b""
    with path.open("rb") as file:
        while _PICTURES not in text and (more := file.read(max(len(text), 16_384))):
            text += more
    return text.partition(_PICTURES)[0] + b"}"
