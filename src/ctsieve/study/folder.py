"""The layout of a study's folder, and the right to write in it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ctsieve.store.folders import OwnedFolder
from ctsieve.store.records import STUDY

WORK = "study-work-v1"  # stored studies have this name, whatever the format's version becomes
REPORT, INFO, MARKS = "report.html", "study.json", "marks"
TABLES = (
    "summary",
    "sensitivity",
    "comparisons",
    "tier_one",
    "training",
    "views",
    "settings",
    "groups",
    "sizes",
    "models",
    "folds",
    "categories",
    "tsne",
    "froc",
    "scans",
)
_FILES = (REPORT, INFO, *(f"{name}.csv" for name in TABLES))
_MARKS_FILE = re.compile(r"\d\d-[\w.-]+\.csv")


def check_free(folder: Path) -> None:
    """Refuse a folder where the study would replace what is not its own."""
    names = (*_FILES, MARKS)
    # Not every stored study has a record. Its working folder alone shows that it is one.
    _owned(folder).refuse_foreign(names, names if (folder / WORK).is_dir() else ())


@contextmanager
def claimed(folder: Path) -> Iterator[Path]:
    """Be the folder's only writer. Gives the working folder."""
    check_free(folder)
    with (owned := _owned(folder)).held():
        owned.claim((*_FILES, MARKS))
        yield folder / WORK


def withdraw_report(folder: Path) -> None:
    """An earlier report must not pass for this study's. Its command restores it from the work."""
    marks = [path for path in (folder / MARKS).glob("*") if _MARKS_FILE.fullmatch(path.name)]
    for path in (*(folder / name for name in _FILES), *marks):
        path.unlink(missing_ok=True)


def marks_name(number: int, arm_name: str) -> str:
    """The number keeps apart names that differ only in what a file name cannot hold."""
    plain = re.sub(r"[^A-Za-z0-9.]+", "-", arm_name).strip("-")[:100] or "recipe"
    return f"{MARKS}/{number:02d}-{plain}.csv"


def _owned(folder: Path) -> OwnedFolder:
    return OwnedFolder(folder, STUDY, "study", f"{WORK}/claim.json", f"{WORK}/lock")
