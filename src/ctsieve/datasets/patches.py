"""Labelled axial patches around candidates, from scans that are not at hand."""

from __future__ import annotations

import io
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ctsieve.core.errors import InputError
from ctsieve.core.scan import MAX_SPACING_MM, MIN_SPACING_MM, Scan
from ctsieve.datasets.files import named_paths
from ctsieve.io.scan_lists import splits_of
from ctsieve.io.tables import read_table
from ctsieve.io.tables.names import SCAN_ID
from ctsieve.io.tables.numbers import read_numbers

WINDOW_HU = (-1000, 400)  # what the grey values 0 and 255 stand for
SLICE_MM = 2.5  # nominal: patches are only ever sampled within their plane
MAX_PIXELS = 512
MAX_IMAGE_BYTES = 2**20


@dataclass(frozen=True, eq=False)
class Patch:
    """One slice, as a scan whose origin is the candidate."""

    patient_id: str
    is_lesion: bool
    scan: Scan
    scan_id: str = ""
    split: str = ""


def read_patches(path: str | Path) -> tuple[Patch, ...]:
    """A table with `patient_id`, `class`, `pixel_spacing_mm` and `image`, and maybe `split`.

    The 8-bit grey images lie beside the table, or in a zip of the same name.
    """
    path = Path(path)
    table = read_table(path)
    classes, spacings = read_numbers(table, ("class", "pixel_spacing_mm"))
    patients, splits = table.texts("patient_id"), splits_of(table)
    scan_ids = table.texts(SCAN_ID, required=False)
    patches = []
    with ExitStack() as stack:
        root: Path | zipfile.Path = path.parent
        if (packed := path.with_suffix(".zip")).is_file():
            if not zipfile.is_zipfile(packed):
                raise InputError(f"{packed}: truncated or damaged file. Copy it again.")
            root = zipfile.Path(stack.enter_context(zipfile.ZipFile(packed)))
        for row, image in enumerate(_images(table.texts("image"), root)):
            if classes[row] not in (0, 1):
                raise table.error(row, "class", "is neither 0 nor 1.")
            if not MIN_SPACING_MM <= spacings[row] <= MAX_SPACING_MM:
                raise table.error(row, "pixel_spacing_mm", "is no pixel's width in millimetres.")
            try:
                grey = _grey(image)
            except (OSError, ValueError, zipfile.BadZipFile, zlib.error) as error:
                problem = (
                    f"is not a readable 8-bit grey image of at most {MAX_PIXELS} pixels a side."
                )
                raise table.error(row, "image", problem) from error
            scan = _as_scan(grey, spacings[row])
            patches.append(
                Patch(patients[row], classes[row] == 1, scan, scan_ids[row], splits[row])
            )
    return tuple(patches)


def _images(cells: list[str], root: Path | zipfile.Path) -> Sequence[Path | zipfile.Path]:
    if isinstance(root, Path):
        return named_paths(cells, root)
    return [root / cell.replace("\\", "/") for cell in cells]


def _grey(file: Path | zipfile.Path) -> NDArray[np.uint8]:
    with file.open("rb") as stream:
        image = Image.open(io.BytesIO(stream.read(MAX_IMAGE_BYTES)))
    if image.mode != "L" or max(image.size) > MAX_PIXELS:
        raise ValueError(image.mode)
    return np.asarray(image)


def _as_scan(grey: NDArray[np.uint8], pixel_mm: float) -> Scan:
    """The candidate is at the pixel (rows // 2, columns // 2)."""
    low, high = WINDOW_HU
    affine = np.eye(4)
    affine[:3, :3] = np.diag([SLICE_MM, pixel_mm, pixel_mm])[::-1]
    affine[:2, 3] = -pixel_mm * (np.array(grey.shape[::-1]) // 2)
    return Scan.from_array(grey[None] / 255 * (high - low) + low, affine)
