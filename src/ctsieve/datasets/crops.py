"""Lesions cut out of their scans, each with a mask, to be blended into training scans."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.errors import InputError
from ctsieve.core.scan import Floats, Scan
from ctsieve.datasets.files import named_path
from ctsieve.geometry.coordinates import covers_same_box
from ctsieve.io.marks import marks_of
from ctsieve.io.scan_lists import splits_of
from ctsieve.io.scans import read_labels, read_scan
from ctsieve.io.tables import read_table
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

    def load(self) -> tuple[Scan, NDArray[np.bool_]]:
        """The crop in HU, and the lesion's voxels on the same grid."""
        # The usual test for HU looks for the air round a body, which a crop does not have.
        scan, labels = read_scan(self.image, assume_hu=True), read_labels(self.mask)
        _refuse_other_units(scan, self.image)
        same_box = covers_same_box(labels, scan.affine, scan.hu.shape)
        if labels.hu.shape != scan.hu.shape or not same_box:
            raise InputError(
                f"{self.mask}: is not on the grid of {self.image}. Save the mask with its "
                "image's size, spacing, origin and direction."
            )
        mask = labels.hu > 0
        if not mask.any():
            raise InputError(f"{self.mask}: is empty. Outline the lesion, or remove its row.")
        if not scan.contains(self.centre_mm):
            raise InputError(
                f"{self.image}: its row's position {self.centre_mm.round(1).tolist()} lies "
                "outside it. Give the lesion's centre in the crop's own LPS millimetres."
            )
        return scan, mask


def read_crops(path: str | os.PathLike[str]) -> tuple[Crop, ...]:
    """The rows of a table with seriesuid, patient_id, image, mask and the lesion's centre.

    No image is opened yet. Patients must be named, since a test patient's crops must stay out.
    """
    table = read_table(path)
    marks, patients, splits = marks_of(table), table.texts("patient_id"), splits_of(table)
    if not len(table):
        raise InputError(f"{path}: lists no crops. Give one lesion on each row.")
    files = {}
    for name in ("image", "mask"):
        files[name] = [named_path(cell, Path(path).parent) for cell in table.texts(name)]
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


def _refuse_other_units(crop: Scan, path: Path) -> None:
    low, high = int(crop.hu.min()), int(crop.hu.max())
    if low >= -10 and high <= 10:
        cause = "it seems to be normalised"
    elif low >= 0 and high <= 255 and np.ptp(np.percentile(crop.hu, (1, 99))) > 130:
        cause = "it seems to be windowed to 8 bits"  # tissue without fat or air varies less
    elif low > -50 and np.percentile(crop.hu, 99) > 700:
        cause = "it seems to lack the rescale intercept of -1024"
    else:
        return
    raise InputError(
        f"{path}: is not in Hounsfield units: its values run from {low} to {high}, so {cause}. "
        "Cut the crop again from the scan in HU."
    )
