"""Tags by which a model knows its training scans again, without naming them.

A tag is a short hash. It can confirm a scan that someone holds, but it gives nothing else away.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

import numpy as np

from ctsieve.core.scan import Scan
from ctsieve.store.keys import content_key

TAG_DIGITS = 12
# A name such as `case_001` recurs in unrelated data, so only DICOM UIDs can stand for a scan.
_UID = re.compile(r"[012](\.\d+){2,}")
_SHORTEST_UID = 24


def picture_key(scan: Scan) -> str:
    """Of the voxels alone, so it stays the same when a scan is zipped or converted.

    Every voxel counts, through sums that are several times as quick to hash.
    """
    return content_key(scan.hu.sum(axis=1, dtype=np.int32), scan.hu[:, ::8, ::8])


def tags_of(pictures: Iterable[str], ids: Iterable[str | None]) -> set[str]:
    """Of these picture keys, and of those ids that are series UIDs."""
    uids = (name for name in ids if name and len(name) >= _SHORTEST_UID and _UID.fullmatch(name))
    return {key[:TAG_DIGITS] for key in (*pictures, *map(content_key, uids))}
