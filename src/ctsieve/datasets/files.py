"""Find the files that a table names or that a data set's layout promises."""

import logging
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from pathlib import Path, PureWindowsPath

from ctsieve.core.errors import InputError
from ctsieve.io.sources.storage import Folder
from ctsieve.io.tables.workbook import SUFFIXES

log = logging.getLogger(__name__)

Listing = Callable[[Path], dict[str, list[Path]]]

EXCLUDED = "annotations_excluded.csv"
LUNA16_UID = re.compile(r"1\.3\.6\.1\.4\.1\.14519\.5\.2\.1\.6279\.6001\.\d+")

# The download's own folders; unpacking a zip also tends to make a folder of its name.
_LUNA16_FOLDERS = (
    ".",
    "CSVFILES",
    "candidates_V2",
    "evaluationScript/annotations",
    "evaluationScript/evaluationScript/annotations",
)


def entries(folder: Path) -> list[Path]:
    """What a folder holds, but for hidden files such as the `._*` that macOS leaves."""
    if not folder.is_dir():
        return []
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def files_below(folder: Path) -> Iterator[Path]:
    """Visible files at any depth. Links to folders are followed, but never in a circle."""
    return (folder / name for name in Folder(folder).names())


def find_table(name: str, *folders: Path) -> Path | None:
    """The CSV file `name` in the first folder that has it, or else a workbook of that name.

    Its name may be in any letter case, and it may be gzipped.
    """
    texts = (name.lower(), f"{name.lower()}.gz")
    books = [name.lower().removesuffix(".csv") + suffix for suffix in SUFFIXES]
    for folder in folders:
        present = entries(folder)
        found, sheets = (
            [p for p in present if p.name.lower() in names] for names in (texts, books)
        )
        if found and sheets and sheets[0].stat().st_mtime > found[0].stat().st_mtime:
            log.warning("warning: %s is read, though %s is newer.", found[0], sheets[0].name)
        found = found or sheets
        if len(found) > 1:
            raise InputError(f"{folder}: has both {found[0].name} and {found[1].name}. Keep one.")
        if found:
            return found[0]
    return None


def luna16_table(name: str, folder: Path) -> Path | None:
    """A table in a folder, or wherever LUNA16's download puts it below that folder."""
    return find_table(name, *(folder / place for place in _LUNA16_FOLDERS))


def exclusions_near(folder: Path) -> Path | None:
    """The excluded findings that belong to the annotations in a folder."""
    top = folder.parent if folder.name.upper() == "CSVFILES" else folder
    found = find_table(EXCLUDED, folder) or luna16_table(EXCLUDED, top)
    if found is None and (top / "evaluationScript.zip").is_file():
        raise InputError(
            f"{top / 'evaluationScript.zip'}: holds LUNA16's {EXCLUDED}, without which true "
            "nodules count as false positives. Unpack it there."
        )
    return found


def lacks_exclusions(scan_ids: Collection[str]) -> list[str]:
    """A note, if scans that have no excluded findings are LUNA16's."""
    if not all(map(LUNA16_UID.fullmatch, scan_ids)):
        return []
    return [
        f"These scans seem to be LUNA16's, but its {EXCLUDED} was not found. Without it, true "
        "nodules count as false positives. It comes in evaluationScript.zip."
    ]


def named_paths(cells: Iterable[str], folder: Path) -> list[Path]:
    """The files that cells name, relative to their table's folder and with either kind of slash.

    A path from Windows may be in the wrong letter case, or start at a drive of another machine.
    """
    listing = cache(_by_plain_name)
    return [_named_path(cell, folder, listing) for cell in cells]


def _named_path(cell: str, folder: Path, listing: Listing) -> Path:
    cell = cell.strip('"')  # as Windows copies a path
    if cell.startswith(("~/", "~\\")):
        folder, cell = Path.home(), cell[2:]
    slashed = cell.replace("\\", "/")
    for path in (folder / cell, folder / slashed):
        if os.path.lexists(path):
            return path
    windows = PureWindowsPath(cell)
    parts = windows.parts
    # Of a path from another machine, the longest end that lies in the table's folder is meant.
    starts = range(1, len(parts)) if windows.drive and os.name != "nt" else range(not windows.root)
    found = (_in_any_case(folder, parts[start:], listing) for start in starts)
    return next(filter(None, found), folder / slashed)


def _in_any_case(folder: Path, parts: tuple[str, ...], listing: Listing) -> Path | None:
    for part in parts:
        found = [folder / part]
        if not os.path.lexists(found[0]):
            found = listing(folder).get(_plain(part), [])
        if len(found) != 1:
            return None
        folder = found[0]
    return folder


def _by_plain_name(folder: Path) -> dict[str, list[Path]]:
    found = defaultdict(list)
    for path in entries(folder):
        found[_plain(path.name)].append(path)
    return found


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()  # macOS stores accents apart
