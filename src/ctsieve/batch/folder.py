"""The layout of a run folder, and the right to write in it."""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ctsieve.core.errors import InputError
from ctsieve.store.folders import OwnedFolder
from ctsieve.store.records import RUN

FINDINGS, SCORED, REPORT, INFO = "findings.csv", "scored.csv", "report.html", "run.json"
WORK = "ctsieve-work"
RESULTS, INDEX = f"{WORK}/results", f"{WORK}/index.json"
INPUTS = f"{WORK}/inputs.csv"


def written_files(command: str) -> list[str]:
    return [FINDINGS, REPORT, INFO, *([SCORED] if command == "score" else [])]


def check_free(path: Path, command: str, shard: str | None = None) -> set[str]:
    """Refuse a folder where the run would replace what is not its own. Gives the files that are."""
    folder, info = _owned(path), RUN.read(path / INFO)
    # A run that was passed on without its working folder has only run.json to show for it.
    ours = set(written_files(info.get("command", ""))) if info else set()
    folder.refuse_foreign(written_files(command), ours)
    earlier = folder.recorded() or info
    if shard is not None and earlier and earlier.get("shard") != shard:
        held = f"shard {earlier['shard']}" if earlier.get("shard") else "a whole run"
        raise InputError(
            f"{path} holds {held}, which shard {shard} would replace. Give each shard a folder "
            "of its own, and join them with `ctsieve merge`."
        )
    return ours | set(written_files(command))


@contextmanager
def claimed(path: Path, command: str, shard: str | None = None) -> Iterator[OwnedFolder]:
    """Be the folder's only writer.

    The `key` in its record stays for life. The review page keeps its verdicts under it.
    """
    check_free(path, command, shard)
    folder = _owned(path)
    with folder.held():
        key = folder.recorded().get("key") or secrets.token_hex(10)
        folder.claim(check_free(path, command, shard), shard=shard, key=key)
        yield folder


def _owned(path: Path) -> OwnedFolder:
    return OwnedFolder(path, RUN, "run", f"{WORK}/claim.json", f"{WORK}/lock")
