"""Content keys: short names that change whenever what they stand for does."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from ctsieve.workers.threads import map_threads

DIGITS = 20


def content_key(*values: object) -> str:
    """Of JSON's values, arrays, recipes, marks and scans, nested in any way.

    Stored runs name their results by such keys, so those of plain values must never change.
    """
    text = json.dumps(values, sort_keys=True, default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()[:DIGITS]


def files_key(paths: Sequence[Path], known: dict[str, str] | None = None) -> str:
    """Of the content alone: sizes and times can stay the same when a scan changes, and names and
    times can change when it does not. `known` has the SHA-256 of some of them by path, and
    gains the others'.
    """
    digests = {} if known is None else known
    others = [path for path in paths if str(path) not in digests]
    digests.update(zip(map(str, others), map_threads(sha256, others), strict=True))
    return content_key([digests[str(path)] for path in paths])


@cache
def code_key() -> str:
    """Of the installed source, because two commits can carry the same version number."""
    root = Path(__file__).parents[1]
    kinds = {".py", ".toml"}
    return files_key(sorted(path for path in root.rglob("*") if path.suffix in kinds))


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def name_tag(name: str | Path) -> str:
    """Eight digits that tell names apart without showing them. They become part of scan ids."""
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:8]


def _plain(value: Any) -> object:
    """What JSON cannot hold. Duck typing keeps NumPy and pydantic out of a run's start-up."""
    if hasattr(value, "dtype"):
        if value.dtype.kind not in "biuf" or not value.ndim:
            return value.tolist()
        flat = value.ravel()
        return flat.dtype.str, value.shape, hashlib.sha256(flat.data).hexdigest()
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(value, "__dataclass_fields__"):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    raise TypeError(f"no content key for {type(value).__name__}")
