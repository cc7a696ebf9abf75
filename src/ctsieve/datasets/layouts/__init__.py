"""Data sets, read where they lie. Each layout is a module with the functions of `DatasetLayout`."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from ctsieve.core.dataset import Case, Dataset, ScanSource
from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.datasets.layouts import cubes, decathlon, lndb, luna16, lymph_nodes, own
from ctsieve.datasets.layouts.images import has_image
from ctsieve.datasets.layouts.writing import write_dataset
from ctsieve.datasets.lesions import excluding, too_few_readers
from ctsieve.geometry.coordinates import converted_to_lps
from ctsieve.geometry.frames import CoordinateFrame, frame_named
from ctsieve.io.scans import as_scan

__all__ = ["dataset_sources", "is_dataset", "layout_name", "read_dataset", "write_dataset"]


class DatasetLayout(Protocol):
    NAME: str

    def matches(self, folder: Path) -> bool:
        """Whether the folder is laid out this way. It is asked of every folder, so it is quick."""

    def sources(self, folder: Path) -> list[ScanSource]:
        """The scans, without reading any annotation."""

    def cases(self, folder: Path) -> list[Case]: ...


# LUNA16 comes first because it may have a scans.csv that only adds its patients.
_LAYOUTS: tuple[DatasetLayout, ...] = (luna16, own, cubes, decathlon, lndb, lymph_nodes)
_LIST = re.compile(r"(scans|cubes)\.(csv(\.gz)?|xlsx?|ods)", re.IGNORECASE)


def is_dataset(path: str | os.PathLike[str]) -> bool:
    return any(layout.matches(_folder(path)) for layout in _LAYOUTS)


def layout_name(path: str | os.PathLike[str]) -> str:
    return _layout(_folder(path)).NAME


def dataset_sources(path: str | os.PathLike[str]) -> tuple[ScanSource, ...]:
    """A data set's scans under the data set's own ids. It need not have annotations."""
    folder = _folder(path)
    sources = _layout(folder).sources(folder)
    if not any(map(has_image, sources)):
        raise InputError(f"{folder}: this data set has no images. Put them in its folder.")
    return tuple(sources)


def read_dataset(
    path: str | os.PathLike[str], *, coordinates: str = "lps", min_agreement: int = 1
) -> Dataset:
    """The cases of a folder in any known layout, with every position in LPS millimetres.

    `coordinates` is the frame of the tables in a data set with a scans.csv or a cubes.csv.
    Converting from "voxel" reads each scan that has marks. Lesions that fewer than
    `min_agreement` readers marked become excluded findings.
    """
    folder = _folder(path)
    layout = _layout(folder)
    frame = frame_named(coordinates)
    if frame.name != "lps" and layout not in (own, cubes):
        raise InputError(
            f"{folder}: the {layout.NAME} layout fixes its own frame. Leave out --coordinates."
        )
    cases = layout.cases(folder)
    if layout not in (own, cubes):
        cases = [replace(case, frame="") for case in cases]
    elif frame.name != "lps":
        cases = [_in_lps(case, frame) for case in cases]
    if layout is cubes:
        cases = [cubes.within_edges(case) for case in cases]
    cases = [excluding(case, too_few_readers(case.lesions, min_agreement)) for case in cases]
    return Dataset(tuple(cases), folder.resolve().name)


def _folder(path: str | os.PathLike[str]) -> Path:
    given = Path(path)
    is_list = _LIST.fullmatch(given.name) and given.is_file()
    return given.parent if is_list else given


def _layout(folder: Path) -> DatasetLayout:
    if not folder.exists():
        raise InputError(f"{folder}: no such folder. Check the path.")
    for layout in _LAYOUTS:
        if layout.matches(folder):
            return layout
    raise InputError(
        f"{folder}: is not a data set. Give a folder with scans.csv (seriesuid,patient_id,path) "
        "and annotations.csv, one with cubes.csv, or the top folder of LUNA16, LNDb, TCIA CT "
        "Lymph Nodes or a Decathlon, nnU-Net or nnDetection task."
    )


def _in_lps(case: Case, frame: CoordinateFrame) -> Case:
    has_marks = any((case.lesions, case.excluded, case.rejected, case.candidates))
    scan = as_scan(case.source) if frame.needs_scan and has_marks else None

    def converted(marks: Marks) -> Marks:
        return converted_to_lps(marks, frame.name, scan)

    return replace(
        case,
        frame=frame.name,
        lesions=converted(case.lesions),
        excluded=converted(case.excluded),
        rejected=converted(case.rejected),
        candidates=None if case.candidates is None else converted(case.candidates),
    )
