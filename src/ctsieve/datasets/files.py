"""Find the files that a table names or that a data set's layout promises."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from ctsieve.core.errors import InputError


def entries(folder: Path) -> list[Path]:
    """What a folder holds, but for hidden files such as the `._*` that macOS leaves."""
    if not folder.is_dir():
        return []
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def files_below(folder: Path) -> Iterator[Path]:
    """Visible files at any depth. Links to folders are followed, but never in a circle."""
    seen = set()
    for parent, children, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        children[:] = sorted(c for c in children if not c.startswith(".") and c != "__MACOSX")
        if real in seen:
            children.clear()
            continue
        seen.add(real)
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def find_table(name: str, *folders: Path) -> Path | None:
    """The file `name` in the first folder that has it, in any letter case, gzipped or not."""
    wanted = (name.lower(), f"{name.lower()}.gz")
    for folder in folders:
        found = [path for path in entries(folder) if path.name.lower() in wanted]
        if len(found) > 1:
            raise InputError(f"{folder}: has both {found[0].name} and {found[1].name}. Keep one.")
        if found:
            return found[0]
    return None


def named_path(cell: str, folder: Path) -> Path:
    """The file that a cell names, relative to its table's folder and with either kind of slash."""
    if cell.startswith("~/"):
        folder, cell = Path.home(), cell[2:]
    slashed = cell.replace("\\", "/")
    # macOS stores accents in file names as characters of their own.
    paths = [folder / name for name in (cell, slashed, unicodedata.normalize("NFD", slashed))]
    return next(filter(os.path.lexists, paths), paths[1])
