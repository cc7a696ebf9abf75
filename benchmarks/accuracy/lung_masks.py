"""LUNA16's masks of the lungs, at 4 mm."""

from collections.abc import Iterator
from pathlib import Path

import nibabel
import numpy as np

from ctsieve import Scan
from ctsieve.io.tables import read_table

LUNGS, AIRWAY = (3, 4), 5
VALIDATION_SUBSET = "0"


def masks_of(data: Path, side: str) -> Iterator[Scan]:
    """The labels of `train`, `validation` or `test`, each named for its patient."""
    scans, table = read_table(data / "luna16/scans.csv"), read_table(data / "lungs/lungs.csv")
    subsets = dict(zip(scans.texts("seriesuid"), scans.texts("subset"), strict=True))
    columns = (table.texts(name) for name in ("seriesuid", "patient_id", "split", "mask"))
    for uid, patient, split, path in zip(*columns, strict=True):
        held_out = split == "train" and subsets[uid] == VALIDATION_SUBSET
        if side == ("validation" if held_out else split):
            image = nibabel.load(data / "lungs" / path)
            lps = np.diag([-1, -1, 1, 1]) @ image.affine
            yield Scan.from_array(np.asarray(image.dataobj), lps, id=patient)
