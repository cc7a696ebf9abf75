"""Lesions cut out of their scans, each with a mask, to be blended into training scans."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.errors import InputError
from ctsieve.core.scan import Floats, Scan
from ctsieve.datasets.files import named_paths
from ctsieve.datasets.layouts import cubes
from ctsieve.geometry.coordinates import covers_same_box
from ctsieve.io.marks import marks_of
from ctsieve.io.scan_lists import CUT_FROM, splits_of
from ctsieve.io.scans import read_labels, read_scan, volume_id
from ctsieve.io.sub_volumes import check_units, read_shares
from ctsieve.io.tables import Table, read_table
from ctsieve.io.tables.names import DIAMETER, POSITION, SCAN_ID

_OWN_COLUMNS = (SCAN_ID, "patient_id", "image", "mask", "split", *POSITION, DIAMETER)


@dataclass(frozen=True, eq=False)
class Crop:
    """One row of a crops table. `columns` has its other cells as text; a blank diameter is NaN."""

    patient_id: str
    scan_id: str
    centre_mm: Floats
    diameter_mm: float
    image: Path
    mask: Path
    split: str = ""
    columns: Mapping[str, str] = field(default_factory=dict)

    def rating(self, column: str, highest: float) -> float | None:
        """A readers' rating from 1 to `highest`, or None if the cell is blank."""
        cell = self.columns.get(column, "")
        if not cell:
            return None
        with suppress(ValueError):
            if 1 <= (value := float(cell.replace(",", "."))) <= highest:
                return value
        raise InputError(
            f"{self.image}: its {column} is {cell!r}. Give a rating from 1 to {highest:g}, or none."
        )

    def load(self) -> tuple[Scan, NDArray[np.bool_]]:
        """The crop in HU, and on the same grid the voxels that are at least half lesion."""
        scan, shares = self.load_shares()
        return scan, shares >= 0.5

    def load_shares(self) -> tuple[Scan, NDArray[np.float32]]:
        """The crop in HU, and on the same grid each voxel's share in the lesion, from 0 to 1."""
        scan = read_scan(self.image, assume_hu=True)
        check_units(scan, self.image)
        if volume_id(self.mask):
            labels, shares = read_shares(self.mask)
        else:
            labels = read_labels(self.mask)
            shares = (labels.hu > 0).astype(np.float32)
        same_box = covers_same_box(labels, scan.affine, scan.hu.shape)
        if labels.hu.shape != scan.hu.shape or not same_box:
            raise InputError(
                f"{self.mask}: is not on the grid of {self.image}. Save the mask with its "
                "image's size, spacing, origin and direction."
            )
        if shares.max() < 0.5:
            raise InputError(f"{self.mask}: is empty. Outline the lesion, or remove its row.")
        if not scan.contains(self.centre_mm):
            raise InputError(
                f"{self.image}: its row's position {self.centre_mm.round(1).tolist()} lies "
                "outside it. Give the lesion's centre in the crop's own LPS millimetres."
            )
        return scan, shares


def read_crops(path: str | os.PathLike[str]) -> tuple[Crop, ...]:
    """The rows of a table with seriesuid, patient_id, image, mask and the lesion's centre.

    No image is opened yet. Patients must be named, since a test patient's crops must stay out.
    """
    table = read_table(path)
    if table.has("cube") and not table.has(SCAN_ID):
        table = table.with_columns({SCAN_ID: table.texts("cube")})
    return _crops(table, Path(path))


def crops_of(dataset: str | os.PathLike[str]) -> dict[str, Crop]:
    """By case id, the crop of each sub-volume that has a mask. Other layouts have none.

    A crop's `scan_id` is the scan that it was cut from, or else the sub-volume's own id.
    """
    folder = Path(dataset).parent if Path(dataset).is_file() else Path(dataset)
    if not cubes.matches(folder):
        return {}
    table = cubes.cube_table(folder)
    table = table.take(np.array(table.texts("mask", required=False)) != "")
    return {
        crop.scan_id: replace(crop, scan_id=crop.columns.get(CUT_FROM) or crop.scan_id)
        for crop in (_crops(table, Path(table.name)) if len(table) else ())
    }


def _crops(table: Table, path: Path) -> tuple[Crop, ...]:
    marks, patients, splits = marks_of(table), table.texts("patient_id"), splits_of(table)
    if not len(table):
        raise InputError(f"{path}: lists no crops. Give one lesion on each row.")
    files = {}
    for name in ("image", "mask"):
        files[name] = named_paths(table.texts(name), path.parent)
        for row, file in enumerate(files[name]):
            if not os.path.exists(file):  # noqa: PTH110 (Path.exists raises on an overlong name)
                problem = "is not there. Give paths relative to the table's folder."
                raise table.error(row, name, problem)
    own = {table.find(name) for name in _OWN_COLUMNS}
    others = {name: n for n, name in enumerate(table.header) if name and n not in own}
    return tuple(
        Crop(
            patients[row],
            marks.scan_ids[row],
            marks.centres_mm[row],
            float(marks.diameters_mm[row]),
            files["image"][row],
            files["mask"][row],
            splits[row],
            {name.lower(): table.cells[row, n].strip() for name, n in others.items()},
        )
        for row in range(len(table))
    )
