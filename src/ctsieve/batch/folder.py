"""The layout of a run folder, and the right to write in it."""

from __future__ import annotations

import json
import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ctsieve.core.errors import InputError
from ctsieve.store.atomic import PARTIAL_PREFIX, atomic_write

log = logging.getLogger(__name__)

FORMAT, FORMAT_VERSION = "ctsieve-run", 1

FINDINGS, SCORED, REPORT, INFO = "findings.csv", "scored.csv", "report.html", "run.json"
WORK = "ctsieve-work"
RESULTS, INDEX, CLAIM = f"{WORK}/results", f"{WORK}/index.json", f"{WORK}/claim.json"


@dataclass(frozen=True)
class Claim:
    """`files` are those that runs have written in `folder`, and so may replace.

    `key` stays with the folder for life. The review page keeps its verdicts under it.
    """

    folder: Path
    files: list[str]
    shard: str | None
    key: str

    def write(self) -> None:
        write_record(
            self.folder / CLAIM, {"files": self.files, "shard": self.shard, "key": self.key}
        )

    def remove(self, name: str) -> None:
        """Remove a file if an earlier run wrote it."""
        if name in self.files:
            (self.folder / name).unlink(missing_ok=True)
            replace(self, files=[other for other in self.files if other != name]).write()


def written_files(command: str) -> list[str]:
    return [FINDINGS, REPORT, INFO, *([SCORED] if command == "score" else [])]


def write_record(path: Path, values: dict[str, Any]) -> None:
    """JSON that names its format and version."""
    text = json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION} | values, indent=2)
    with atomic_write(path) as temporary:
        temporary.write_text(text + "\n", encoding="utf-8")


def read_record(path: Path) -> dict[str, Any] | None:
    """None if the file is absent, damaged or not ours. A newer format is refused."""
    try:
        values = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
        return None
    if not isinstance(values, dict) or values.get("format") != FORMAT:
        return None
    if values.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{path}: run format version {values.get('format_version')} is not one that this "
            f"ctsieve reads (it reads version {FORMAT_VERSION}). Install a newer ctsieve."
        )
    return values


def check_free(folder: Path, command: str, shard: str | None = None) -> set[str]:
    """Refuse a folder where the run would replace what is not its own. Gives the files that are."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder for the run.")
    claim, info = read_record(folder / CLAIM), read_record(folder / INFO)
    owned = set(claim.get("files", ())) if claim else set()
    if info is not None:
        owned |= set(written_files(info.get("command", "")))
    for name in written_files(command):
        if name not in owned and (folder / name).exists():
            raise InputError(
                f"{folder / name} exists, and no ctsieve run in this folder wrote it. "
                "Move it, or choose another folder."
            )
    earlier = claim or info
    if shard is not None and earlier is not None and earlier.get("shard") != shard:
        held = f"shard {earlier['shard']}" if earlier.get("shard") else "a whole run"
        raise InputError(
            f"{folder} holds {held}, which shard {shard} would replace. Give each shard a folder "
            "of its own, and join them with `ctsieve merge`."
        )
    return owned


@contextmanager
def claimed(folder: Path, command: str, shard: str | None = None) -> Iterator[Claim]:
    """Be the folder's only writer."""
    check_free(folder, command, shard)
    with locked(folder / WORK):
        files = check_free(folder, command, shard) | set(written_files(command))
        key = (read_record(folder / CLAIM) or {}).get("key") or secrets.token_hex(10)
        claim = Claim(folder, sorted(files), shard, key)
        claim.write()
        yield claim


@contextmanager
def locked(work: Path) -> Iterator[None]:
    """Wait for any other run. The system frees the lock when its holder dies."""
    work.mkdir(parents=True, exist_ok=True)
    lock = FileLock(work / "lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info("Another run is using %s. Waiting for it to end.", work)
        lock.acquire()
    try:
        for leftover in list(work.rglob(f"{PARTIAL_PREFIX}*")):  # from a run that was killed
            leftover.unlink(missing_ok=True)
        yield
    finally:
        lock.release()
