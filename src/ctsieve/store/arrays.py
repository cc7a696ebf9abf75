"""Named arrays in an `.npz` file, and one scan's marks as such arrays. Nothing is pickled."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.store.atomic import atomic_write

Arrays = dict[str, NDArray[Any]]


def save_arrays(path: Path, arrays: Mapping[str, Any], *, compressed: bool = False) -> None:
    save: Any = np.savez_compressed if compressed else np.savez
    with atomic_write(path) as temporary, temporary.open("wb") as file:
        save(file, **arrays)


def load_arrays(path: Path) -> Arrays:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            return dict(stored)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path}: is missing or damaged. Delete it, and run the command that made it again."
        ) from error


def marks_as_arrays(marks: Marks, part: str = "marks") -> Arrays:
    """Exact, with the further columns. One file can hold several marks, each under its `part`."""
    arrays = {
        f"{part}/centres_mm": marks.centres_mm,
        f"{part}/diameters_mm": marks.diameters_mm,
        f"{part}/probabilities": marks.probabilities,
    }
    for name, values in marks.columns.items():
        # NumPy would pickle an array of objects.
        arrays[f"{part}/columns/{name}"] = values.astype(str) if values.dtype == object else values
    return arrays


def marks_from_arrays(arrays: Arrays, scan_id: str, part: str = "marks") -> Marks:
    prefix = f"{part}/columns/"
    return Marks.of(
        scan_id,
        arrays[f"{part}/centres_mm"],
        diameters_mm=arrays[f"{part}/diameters_mm"],
        probabilities=arrays[f"{part}/probabilities"],
        columns={n.removeprefix(prefix): v for n, v in arrays.items() if n.startswith(prefix)},
    )


def save_marks(marks: Marks, path: Path) -> None:
    save_arrays(path, marks_as_arrays(marks))


def load_marks(path: Path, scan_id: str) -> Marks:
    return marks_from_arrays(load_arrays(path), scan_id)
