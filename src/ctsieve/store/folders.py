"""Own a folder: replace only what ctsieve wrote there, and be its only writer."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ctsieve.core.errors import InputError
from ctsieve.store.atomic import PARTIAL_PREFIX
from ctsieve.store.records import TRAINING, Format

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OwnedFolder:
    """A folder in which ctsieve keeps a record of its own files.

    `record` and `lock` are files below `path`. `noun` names what the folder holds, for messages.
    """

    path: Path
    format: Format
    noun: str
    record: str
    lock: str

    def recorded(self) -> dict[str, Any]:
        """Empty if there is no record."""
        return self.format.read(self.path / self.record) or {}

    def files(self) -> set[str]:
        """Those that ctsieve has written here, and so may replace."""
        return set(self.recorded().get("files", ()))

    def refuse_foreign(self, names: Iterable[str], also_ours: Collection[str] = ()) -> None:
        """Refuse the folder if one of `names` is there, and is not ours."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give a folder for the {self.noun}.")
        ours = {*self.files(), *also_ours}
        for name in names:
            if name not in ours and (self.path / name).exists():
                raise InputError(
                    f"{self.path / name} exists, and no ctsieve {self.noun} in this folder wrote "
                    "it. Choose another folder, or move it."
                )

    def refuse_shared(self, present: Iterable[str], remedy: str) -> None:
        """For a folder that must be ours alone. `present` are the names of what it holds."""
        self.refuse_foreign(())
        if foreign := sorted(set(present) - self.files() - {self.record, self.lock}):
            raise InputError(f"{self.path}: holds other files, such as {foreign[0]}. {remedy}")

    def claim(self, names: Iterable[str], **values: Any) -> None:
        """Record files as ours before they are written, so that a killed writer can go on."""
        files = sorted({*self.files(), *names})
        self.format.write(self.path / self.record, self.recorded() | {"files": files} | values)

    def remove(self, name: str) -> None:
        """Remove a file, if it is ours."""
        if name in (files := self.files()):
            (self.path / name).unlink(missing_ok=True)
            self.claim((), files=sorted(files - {name}))

    @contextmanager
    def held(self, *, wait: bool = True, sweep: bool = True) -> Iterator[None]:
        with locked(self.path / self.lock, self.noun, wait=wait, sweep=sweep):
            yield


@contextmanager
def locked(file: Path, noun: str, *, wait: bool = True, sweep: bool = True) -> Iterator[None]:
    """Be the only writer of the folder that `file` lies in. The lock ends when its holder dies.

    `sweep` removes the half-written files that a killed writer left there, at any depth.
    """
    file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(file)
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        if not wait:
            raise InputError(
                f"{file.parent}: another {noun} is at work there. Wait for it."
            ) from error
        log.info("Another %s is using %s. Waiting for it to end.", noun, file.parent)
        lock.acquire()
    try:
        for leftover in list(file.parent.rglob(f"{PARTIAL_PREFIX}*")) if sweep else ():
            if leftover.is_file():
                leftover.unlink(missing_ok=True)
        yield
    finally:
        lock.release()


@contextmanager
def training_folder(path: Path, *, keep: bool) -> Iterator[None]:
    """Hold a training's working folder. Unless it is to be kept, it goes once all went well.

    One that is kept is the user's choice and may be shared, so nothing in it is refused or swept.
    """
    folder = OwnedFolder(path, TRAINING, "training", "ctsieve-training", "ctsieve-training.lock")
    # The record may be an empty file. That it is there makes the whole folder ours.
    present = [] if keep or (path / folder.record).exists() else path.glob("*")
    folder.refuse_shared((p.name for p in present), "Move it, or name another with --work.")
    with folder.held(wait=False, sweep=not keep):
        folder.claim(())
        yield
    if not keep:
        shutil.rmtree(path)
