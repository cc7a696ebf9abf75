"""The real scans and cubes that several benchmarks read."""

from dataclasses import replace
from pathlib import Path

import numpy as np

import ctsieve
from ctsieve import Case
from ctsieve.core.dataset import ScanSource
from ctsieve.datasets.crops import Crop, read_crops
from ctsieve.datasets.layouts.writing import write_dataset
from ctsieve.io.scans import as_scan
from ctsieve.io.tables import read_table
from ctsieve.io.tables.names import POSITION
from ctsieve.io.tables.numbers import read_numbers

VALIDATION_SUBSETS = ("0", "1")


def subsets_of(data: Path) -> dict[str, str]:
    """Each patient's subset of LUNA16."""
    table = read_table(data / "luna16/scans.csv")
    return dict(zip(table.texts("patient_id"), table.texts("subset"), strict=True))


def cancer_cases(data: Path) -> list[Case]:
    """The cancer patients' chests, each with its plainest lesion. The rest is unmarked.

    Their headers are known to be right, however little of a lung is left.
    """
    index, lesions = (read_table(data / f"cancers/{name}.csv") for name in ("index", "lesions"))
    numbers = np.column_stack(read_numbers(lesions, (*POSITION, "diameter_mm")))
    cases = []
    for uid, patient, path in zip(
        *map(index.texts, ("seriesuid", "patient_id", "path")), strict=True
    ):
        own = numbers[np.array(lesions.texts("patient_id")) == patient]
        source = ScanSource(uid, data / "cancers" / path, trust_header=True)
        marks = ctsieve.Marks.of(uid, own[:, :3], diameters_mm=own[:, 3])
        cases.append(Case(uid, patient, source, marks, fully_annotated=False))
    return cases


def cubes_of(data: Path, side: str) -> list[Crop]:
    """The cubes of `train`, `validation` or `test`. No patient is on two sides."""
    subsets = subsets_of(data)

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
