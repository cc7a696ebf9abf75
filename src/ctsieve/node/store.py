"""A node's folder. It is a run, with the queue and the studies in a folder of their own.

No name in it is received text: studies go by number, and series and objects by hashes.
"""

from __future__ import annotations

import os
import secrets
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from ctsieve.batch import folder as run_layout
from ctsieve.core.errors import CtsieveError, InputError
from ctsieve.node.database import Database
from ctsieve.store.folders import OwnedFolder
from ctsieve.store.keys import content_key
from ctsieve.store.records import NODE

RECORD, LOCK, QUEUE = "node/store.json", "node/lock", "node/queue.sqlite"
STUDIES, SCRATCH = "node/studies", "node/scratch"


@dataclass(frozen=True)
class Store:
    path: Path
    queue: Database

    def study(self, study_id: int) -> Path:
        return self.path / STUDIES / str(study_id)

    def slices(self, study_id: int) -> Path:
        """It has a folder for each series."""
        return self.study(study_id) / "slices"

    def aside(self, study_id: int) -> Path:
        """For CT images that are no slices, and for those that another has replaced."""
        return self.study(study_id) / "aside"

    def result(self, study_id: int, sop_uid: str) -> Path:
        return self.study(study_id) / "results" / f"{content_key(sop_uid)}.dcm"

    def scratch(self) -> Path:
        """A new name, for something on its way in or out. It is gone after the next start."""
        return self.path / SCRATCH / secrets.token_hex(8)

    @contextmanager
    def staged(self, data: bytes) -> Iterator[Path]:
        """A whole file on the disk, to be given to `put` or else dropped."""
        path = self.scratch()
        try:
            with path.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            yield path
        finally:
            path.unlink(missing_ok=True)

    @property
    def is_in_use(self) -> bool:
        try:
            with FileLock(self.path / LOCK, timeout=0):
                return False
        except Timeout:
            return True


def put(staged: Path, target: Path) -> None:
    """Give a file its name, so that the name outlasts a power cut."""
    new = [folder for folder in target.parents if not folder.exists()]
    if new:
        target.parent.mkdir(parents=True, exist_ok=True)
    staged.replace(target)
    for path in (target, *new) if os.name == "posix" else ():
        descriptor = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def held_store(path: Path) -> Iterator[Store]:
    """Be the only node of a store, which is made if need be, and then only for its owner."""
    folder = OwnedFolder(path, NODE, "node", RECORD, LOCK)
    ours = [QUEUE, STUDIES, SCRATCH, run_layout.WORK, *run_layout.written_files("detect")]
    folder.refuse_foreign(ours)
    path.mkdir(0o700, parents=True, exist_ok=True)
    with folder.held(wait=False, sweep=False):
        if not folder.recorded():
            folder.claim(ours)
        shutil.rmtree(path / SCRATCH, ignore_errors=True)
        for name in (SCRATCH, STUDIES):
            (path / name).mkdir(exist_ok=True)
        with _opened(path) as store:
            yield store


@contextmanager
def open_store(path: Path) -> Iterator[Store]:
    """A store that is there already, whether or not its node runs."""
    if NODE.read(path / RECORD) is None:
        raise InputError(f"{path}: is no node's store. Give the folder that `ctsieve node` has.")
    with _opened(path) as store:
        yield store


@contextmanager
def _opened(path: Path) -> Iterator[Store]:
    try:
        with closing(Database(path / QUEUE)) as queue:
            yield Store(path.absolute(), queue)
    except sqlite3.DatabaseError as error:
        raise CtsieveError(
            f"{path / QUEUE}: {error}. Check the disk, and that you may write to the store."
        ) from error
