"""Turn what the user gives, files or objects, into a reference and marks in LPS millimetres."""

from __future__ import annotations

import logging
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.evaluation.matching import DEFAULT_DIAMETER_MM, Reference
from ctsieve.geometry.coordinates import converted_to_lps, to_lps
from ctsieve.io.marks import read_marks
from ctsieve.io.scan_lists import fully_annotated, read_scan_list, splits_of
from ctsieve.io.tables import Table, read_table

log = logging.getLogger(__name__)

FilePath = str | os.PathLike[str]
MarksLike = Marks | FilePath
ScansLike = FilePath | Mapping[str, str] | Iterable[str]

EXCLUDED_NAME = "annotations_excluded.csv"


@dataclass(frozen=True)
class ScanList:
    """Each listed scan's patient. `folder` is where the list lies, if it is a file."""

    patients: Mapping[str, str]
    partly_annotated: frozenset[str] = field(default_factory=frozenset)
    folder: Path | None = None


def scan_list(scans: ScansLike, split: str | None = None) -> ScanList:
    """The scans that count. `split` picks the rows of a table by their `split` column."""
    if isinstance(scans, str | os.PathLike):
        return _read_list(Path(scans), split)
    if split is not None:
        raise InputError("split needs a scan table with a `split` column, not a list of ids.")
    patients = dict(scans) if isinstance(scans, Mapping) else {scan: scan for scan in scans}
    if not patients:
        raise InputError("the scan list is empty. Give the ids of the scans that count.")
    return ScanList(patients)


def _read_list(path: Path, split: str | None) -> ScanList:
    file = path / "scans.csv" if path.is_dir() else path
    patients = read_scan_list(file)
    table = Table.blank(0) if file.suffix.lower() == ".json" else read_table(file, bare=True)
    ids = table.texts("seriesuid", required=False)
    if split is not None:
        splits = dict(zip(ids, splits_of(table), strict=True))
        patients = {scan: patients[scan] for scan in patients if splits.get(scan) == split}
        if not patients:
            known = ", ".join(sorted(set(splits.values()) - {""})) or "no `split` column"
            raise InputError(f"{file}: no scan has the split {split!r}. The list has {known}.")
    partly = (scan for scan, fully in zip(ids, fully_annotated(table), strict=True) if not fully)
    return ScanList(patients, frozenset(partly), file.parent)


def read_reference(
    annotations: MarksLike,
    excluded: MarksLike | None,
    scans: ScanList,
    *,
    hit_radius_mm: float | None,
    task: FilePath | None,
    coordinates: str,
) -> Reference:
    """The lesions, the findings that count as nothing, and the hit rule."""
    default_diameter_mm = DEFAULT_DIAMETER_MM
    if task is not None:
        from ctsieve.recipe import load_recipe

        recipe = load_recipe(os.fspath(task))
        default_diameter_mm = recipe.default_diameter_mm
        hit_radius_mm = recipe.hit_radius_mm if hit_radius_mm is None else hit_radius_mm
    if hit_radius_mm is not None and not 0 < hit_radius_mm < math.inf:
        raise InputError(f"the hit radius is {hit_radius_mm:g}. Give millimetres above 0.")

    lesions = _read_lesions(annotations)
    if excluded is None and not isinstance(annotations, Marks):
        beside = Path(annotations).parent / EXCLUDED_NAME
        if beside.is_file():
            log.info("Using the excluded findings in %s.", beside)
            excluded = beside
    ignored = Marks.empty() if excluded is None else _read_lesions(excluded)
    return Reference(
        scans.patients,
        _in_lps(lesions, coordinates, scans),
        _in_lps(ignored, coordinates, scans),
        scans.partly_annotated,
        hit_radius_mm,
        default_diameter_mm,
    )


def _read_lesions(given: MarksLike) -> Marks:
    if isinstance(given, Marks):
        return given
    lesions = read_marks(given)
    if len(np.unique(lesions.probabilities)) > 1 and np.isnan(lesions.diameters_mm).all():
        raise InputError(
            f"{given}: has probabilities and no diameters, like a detector's marks. Give the "
            "annotated lesions here."
        )
    return lesions


def read_scored(given: MarksLike, name: str, scans: ScanList, coordinates: str) -> Marks:
    """A detector's marks. Only those on listed scans need a score."""
    marks = given if isinstance(given, Marks) else read_marks(given)
    unscored = ~np.isfinite(marks.probabilities)
    if len(marks) and unscored.all() and not isinstance(given, Marks):
        read_marks(given, need=["probability"])  # its error shows the header
    if lacking := [scan for scan in marks.scan_ids[unscored] if scan in scans.patients]:
        raise InputError(
            f"{name}: {len(lacking):,} marks on listed scans, such as {lacking[0]!r}, have no "
            "probability. Score them, or leave their scans out of the list."
        )
    return _in_lps(marks, coordinates, scans)


def _in_lps(marks: Marks, coordinates: str, scans: ScanList) -> Marks:
    if coordinates != "voxel" or not len(marks):
        return converted_to_lps(marks, coordinates)
    from ctsieve.datasets.layouts import dataset_sources, is_dataset
    from ctsieve.io.scans import read_scan

    if scans.folder is None or not is_dataset(scans.folder):
        raise InputError(
            "voxel indices need the scans themselves. Give a data set's scans.csv, with its `path` "
            "column, as the scan list."
        )
    sources = {source.id: source for source in dataset_sources(scans.folder)}
    centres_mm = marks.centres_mm.copy()
    for scan, rows in marks.rows_by_scan().items():
        if scan in scans.patients:
            if scan not in sources:
                raise InputError(f"{scan}: not in the data set at {scans.folder}. Add it there.")
            centres_mm[rows] = to_lps(
                marks.take(rows), read_scan(sources[scan]), "voxel"
            ).centres_mm
    return replace(marks, centres_mm=centres_mm)
