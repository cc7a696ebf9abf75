"""A training that is given more steps goes on from the checkpoints of one that had fewer."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

from ctsieve.store.atomic import atomic_folder

log = logging.getLogger(__name__)


def folder_for(home: Path, steps: Sequence[int | str], *, extends: bool) -> Path:
    """The folder in `home` for a network's checkpoints. The last of `steps` are its own, and the
    others those of the networks that it depends on.

    With `extends`, a new folder begins as a copy of the longest training that was shorter.
    """
    folder = home / "-".join(map(str, ["steps", *steps]))
    asked = _steps_of(folder)
    if extends and asked and not folder.exists():
        shorter = [
            (theirs[::-1], other)
            for other in home.glob("steps-*")
            if len(theirs := _steps_of(other)) == len(asked)
            and theirs[-1] < asked[-1]
            and all(a <= b for a, b in zip(theirs, asked, strict=True))
        ]
        if shorter:
            theirs, other = max(shorter)
            log.info("extending a training of %d steps to %d", theirs[0], asked[-1])
            with atomic_folder(folder) as new:
                for checkpoint in other.glob("*.npz"):
                    shutil.copyfile(checkpoint, new / checkpoint.name)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _steps_of(folder: Path) -> list[int]:
    """Nothing, where a network counts epochs."""
    words = folder.name.split("-")[1:]
    return list(map(int, words)) if all(map(str.isdecimal, words)) else []
