"""Hashes that decide whether a stored result still answers the question."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from ctsieve.threads import map_threads

DIGITS = 20


def digest(*values: object) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:DIGITS]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def files_digest(paths: Sequence[Path]) -> str:
    """Of the content alone: sizes and times can stay the same when a scan changes, and names and
    times can change when it does not.
    """
    return digest(map_threads(file_digest, paths))


@cache
def code_digest() -> str:
    """Of the installed source, because two commits can carry the same version number."""
    root = Path(__file__).parents[1]
    kinds = {".py", ".toml"}
    return files_digest(sorted(path for path in root.rglob("*") if path.suffix in kinds))
