"""Annotated sub-volumes: cubes.csv has a row for each, and may give its lesion and its mask."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ctsieve.core.dataset import Case, ScanSource
from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.core.scan import to_index
from ctsieve.datasets.files import find_table, named_paths
from ctsieve.datasets.layouts import own
from ctsieve.datasets.layouts.annotations import KnownScans, with_annotations
from ctsieve.datasets.lesions import CENTRAL, excluding
from ctsieve.evaluation.matching import DEFAULT_DIAMETER_MM
from ctsieve.io.marks import marks_of
from ctsieve.io.scan_lists import scan_table
from ctsieve.io.scans import volume_id
from ctsieve.io.sources.storage import File
from ctsieve.io.tables import Table
from ctsieve.io.tables.names import POSITION, SCAN_ID
from ctsieve.io.volumes.read import volume_layout

NAME = "sub-volumes"
LIST = "cubes.csv"
# No lesion is a ball, so one may reach into a cube from a little further than its radius.
REACH_MARGIN_MM = 5.0


def matches(folder: Path) -> bool:
    return find_table(LIST, folder) is not None


def sources(folder: Path) -> list[ScanSource]:
    return _sources(cube_table(folder), folder)


def cases(folder: Path) -> list[Case]:
    table = cube_table(folder)
    lesions = find_table("annotations.csv", folder)
    if lesions is None and not table.has(POSITION[0]):
        raise InputError(
            f"{table.name}: gives no lesions. Add the columns coordX, coordY, coordZ and "
            "diameter_mm, or put an annotations.csv beside it."
        )
    central = central_lesions(table)
    found = with_annotations(
        listed(folder),
        KnownScans(set(table.texts(SCAN_ID)), table.name),
        lesions=lesions,
        excluded=find_table("annotations_excluded.csv", folder),
        rejected=find_table("annotations_rejected.csv", folder),
        candidates=find_table("candidates.csv", folder),
    )
    return [_with_central(case, central.get(case.id)) for case in found]


def listed(folder: Path) -> list[Case]:
    """The cases of cubes.csv, without their marks."""
    table = cube_table(folder)
    return own.described(table, _sources(table, folder))


def cube_table(folder: Path) -> Table:
    """cubes.csv with one row for each sub-volume, whose id is the `seriesuid`."""
    table = scan_table(find_table(LIST, folder) or folder / LIST)
    table.column("cube")
    table.texts("patient_id")  # cubes of one patient must not fall on both sides of a split
    return own.one_row_each(table)


def central_lesions(table: Table) -> dict[str, Marks]:
    """The lesion that each cube was cut for. A row without a position has none."""
    cells = np.array([table.texts(name, required=False) for name in POSITION])
    placed = (cells != "").any(axis=0)
    if not placed.any():
        return {}
    marks = marks_of(table.take(placed))
    diameters_mm = np.where(marks.diameters_mm > 0, marks.diameters_mm, np.nan)
    return Marks.of(marks.scan_ids, marks.centres_mm, diameters_mm=diameters_mm).by_scan()


def within_edges(case: Case) -> Case:
    """Lesions that only reach into the cube become excluded findings. Positions must be in LPS.

    A lesion that lies further out stays one, so that the checks report it.
    """
    source, lesions = case.source, case.lesions
    if not isinstance(source, ScanSource) or not (volume_id(source.path) and len(lesions)):
        return case
    try:
        layout = volume_layout(File.at(source.path))
    except InputError:
        return case  # whatever reads its voxels will say what is wrong
    index = to_index(layout.affine, lesions.centres_mm)
    beyond = index - index.clip(-0.5, np.array(layout.sizes) - 0.5)
    distance_mm = np.linalg.norm(beyond @ layout.affine[:3, :3].T, axis=1)
    reach_mm = np.nan_to_num(lesions.diameters_mm, nan=DEFAULT_DIAMETER_MM) / 2 + REACH_MARGIN_MM
    outer = (distance_mm > 0) & (distance_mm <= reach_mm) & ~lesions.columns[CENTRAL]
    return excluding(case, outer)


def _with_central(case: Case, central: Marks | None) -> Case:
    """The row's own lesion is always one of the cube's. The column `central` tells which."""
    lesions, flags = case.lesions, np.zeros(len(case.lesions), bool)
    if central is not None:
        apart_mm = np.linalg.norm(lesions.centres_mm - central.centres_mm, axis=1)
        radius_mm = np.nan_to_num(central.diameters_mm[0], nan=DEFAULT_DIAMETER_MM) / 2
        if (apart_mm <= radius_mm).any():
            flags[apart_mm.argmin()] = True
        else:
            lesions, flags = Marks.concatenate([central, lesions]), np.append(True, flags)
    return replace(case, lesions=replace(lesions, columns={**lesions.columns, CENTRAL: flags}))


def _sources(table: Table, folder: Path) -> list[ScanSource]:
    files = table.texts("path" if table.has("path") and not table.has("image") else "image")
    return [
        ScanSource(cube, path, sub_volume=True)
        for cube, path in zip(table.texts(SCAN_ID), named_paths(files, folder), strict=True)
    ]
