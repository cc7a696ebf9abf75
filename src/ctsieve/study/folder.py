"""The layout of a study's folder, and the right to write in it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ctsieve.batch.folder import locked
from ctsieve.core.errors import InputError

FORMAT, FORMAT_VERSION = "ctsieve-study", 1

WORK = f"study-work-v{FORMAT_VERSION}"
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
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder for the study.")
    taken = [name for name in (*_FILES, MARKS) if (folder / name).exists()]
    if taken and not (folder / WORK).is_dir():
        raise InputError(
            f"{folder / taken[0]} exists, and the folder has no {WORK} of a study to go on with. "
            "Choose another folder."
        )


@contextmanager
def claimed(folder: Path) -> Iterator[Path]:
    """Be the folder's only writer. Gives the working folder."""
    check_free(folder)
    with locked(folder / WORK):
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
