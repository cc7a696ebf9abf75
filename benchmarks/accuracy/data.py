"""The real scans and cubes that several benchmarks read."""

from dataclasses import replace
from pathlib import Path

import ctsieve
from ctsieve import Case
from ctsieve.datasets.crops import Crop, read_crops
from ctsieve.datasets.layouts.writing import write_dataset
from ctsieve.io.scans import as_scan
from ctsieve.io.tables import read_table

VALIDATION_SUBSETS = ("0", "1")


def cubes_of(data: Path, side: str) -> list[Crop]:
    """The cubes of `train`, `validation` or `test`. No patient is on two sides."""
    table = read_table(data / "luna16/scans.csv")
    subsets = dict(zip(table.texts("patient_id"), table.texts("subset"), strict=True))

    def side_of(crop: Crop) -> str:
        held_out = crop.split == "train" and subsets[crop.patient_id] in VALIDATION_SUBSETS
        return "validation" if held_out else crop.split

    return [crop for crop in read_crops(data / "cubes/cubes.csv") if side_of(crop) == side]


def cube_case(crop: Crop) -> ctsieve.Case:
    name = crop.columns["cube"]
    nodule = ctsieve.Marks.of(name, [crop.centre_mm], diameters_mm=crop.diameter_mm)
    return ctsieve.Case(
        name, crop.patient_id, replace(crop.load()[0], id=name), nodule, sub_volume=True
    )


def annotated_scans(data: Path, work: Path) -> list[Case]:
    """The fully annotated scans, decoded once."""
    if not (work / "scans/scans.csv").exists():
        cases = (
            case for case in ctsieve.read_dataset(data / "scans").cases if case.fully_annotated
        )
        write_dataset(work / "scans", (replace(c, source=as_scan(c.source)) for c in cases))
    cases = ctsieve.read_dataset(work / "scans").cases
    return [replace(case, source=replace(as_scan(case.source), id=case.id)) for case in cases]
