"""Turn what the user gives, files or objects, into a reference and marks in LPS millimetres."""

from __future__ import annotations

import logging
import math
import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ctsieve.assessment.scan_lists import ScanList, ScansLike, in_split, scan_list
from ctsieve.core.dataset import Case, Dataset
from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.datasets.files import exclusions_near, find_table, lacks_exclusions, luna16_table
from ctsieve.datasets.lesions import counted_once, too_few_readers
from ctsieve.evaluation.matching import DEFAULT_DIAMETER_MM, Reference
from ctsieve.geometry.coordinates import converted_to_lps, to_lps
from ctsieve.geometry.frames import frame_named
from ctsieve.io.marks import read_marks
from ctsieve.io.scan_lists import read_scan_list
from ctsieve.io.tables import TableLike

log = logging.getLogger(__name__)

FilePath = str | os.PathLike[str]
MarksLike = Marks | TableLike
DatasetsLike = Dataset | Sequence[Dataset | FilePath]

_CHANNEL = re.compile(r"_0000$")


@dataclass(frozen=True)
class Truth:
    """What the detectors are judged by.

    `annotated` are the scans in the list that lies beside the annotations, if one does. The scans
    that count are `complete` if they come from that very list.
    """

    reference: Reference
    listed: ScanList
    complete: bool = False
    annotated: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()


def read_truth(
    annotations: MarksLike | DatasetsLike,
    scans: ScansLike | None,
    excluded: MarksLike | None,
    *,
    split: str | None,
    coordinates: str,
    min_agreement: int,
) -> Truth:
    """The scans that count, their lesions, and the findings that count as nothing."""
    datasets = _datasets(annotations, coordinates)
    complete, annotated, notes = False, set(), []
    if datasets:
        listed, cases = _of_datasets(datasets, scans, split)
        lesions = Marks.concatenate(_named(case.lesions, case) for case in cases)
        ignored = Marks.concatenate(_named(case.excluded, case) for case in cases)
    elif scans is None:
        raise InputError(
            "the annotations are no data set, so the scans that count are not known. List them "
            "with --scans, healthy ones included, or give a data set's folder."
        )
    else:
        listed = scan_list(scans, split)
        lesions, ignored = _in_lps(_read_lesions(annotations), coordinates, listed), Marks.empty()
        if isinstance(annotations, str | os.PathLike):
            folder = Path(annotations).absolute().parent
            own = find_table("scans.csv", folder)
            complete = listed.file is not None and listed.file.absolute() == own
            if not complete and (beside := own or luna16_table("seriesuids.csv", folder)):
                with suppress(InputError):  # the user did not name it, so it need be no list
                    annotated = set(read_scan_list(beside))
            if excluded is None and (excluded := exclusions_near(folder)):
                log.info("Using the excluded findings in %s.", excluded)
    if excluded is not None:
        ignored = _in_lps(_read_lesions(excluded), coordinates, listed)
    elif not len(ignored):
        notes += lacks_exclusions(listed.patients)
    doubtful = too_few_readers(lesions, min_agreement)
    reference = Reference(
        listed.patients,
        lesions.take(~doubtful),
        Marks.concatenate([ignored, lesions.take(doubtful)]),
        listed.partly_annotated,
        sub_volumes=listed.sub_volumes,
    )
    return Truth(reference, listed, complete, frozenset(annotated), tuple(notes))


def with_hit_rule(truth: Truth, hit_radius_mm: float | None, task: FilePath | None) -> Truth:
    default_diameter_mm = DEFAULT_DIAMETER_MM
    if task is not None:
        from ctsieve.recipe import load_recipe

        recipe = load_recipe(os.fspath(task))
        default_diameter_mm = recipe.default_diameter_mm
        hit_radius_mm = recipe.hit_radius_mm if hit_radius_mm is None else hit_radius_mm
    if hit_radius_mm is not None and not 0 < hit_radius_mm < math.inf:
        raise InputError(f"the hit radius is {hit_radius_mm:g}. Give millimetres above 0.")
    rule: dict[str, Any] = {
        "hit_radius_mm": hit_radius_mm,
        "default_diameter_mm": default_diameter_mm,
    }
    return replace(truth, reference=replace(truth.reference, **rule))


def read_scored(given: MarksLike, name: str, scans: ScanList, coordinates: str) -> Marks:
    """A detector's marks. Only those on listed scans need a score."""
    marks = _in_lps(given if isinstance(given, Marks) else read_marks(given), coordinates, scans)
    unscored = ~np.isfinite(marks.probabilities)
    if len(marks) and unscored.all() and not isinstance(given, Marks):
        read_marks(given, need=["probability"])  # its error shows the header
    if lacking := [scan for scan in marks.scan_ids[unscored] if scan in scans.patients]:
        raise InputError(
            f"{name}: {len(lacking):,} marks on listed scans, such as {lacking[0]!r}, have no "
            "probability. Score them, or leave their scans out of the list."
        )
    return marks


def listed_id(scan: Any, scans: ScanList) -> str:
    """The list's name for a scan. nnU-Net's `case_0000` and `case` are the same one."""
    names = str(scan), _CHANNEL.sub("", str(scan)), f"{scan}_0000"
    return next((n for n in names if n in scans.patients or n in scans.others), names[0])


def _datasets(given: Any, coordinates: str) -> list[Dataset]:
    """The data sets that are meant. There are none if a table of lesions is."""
    if isinstance(given, Dataset):
        return [given]
    if isinstance(given, list | tuple):
        return [each if isinstance(each, Dataset) else _read(each, coordinates) for each in given]
    if not isinstance(given, str | os.PathLike):
        return []
    path = Path(given)
    stem = path.name.lower().partition(".")[0]
    if stem == "annotations" and path.is_file() and find_table("cubes.csv", path.parent):
        path = path.parent  # these lesions make sense only with their sub-volumes
    if not (path.is_dir() or path.suffix == ".zip" or stem in ("scans", "cubes")):
        return []
    from ctsieve.datasets.layouts import is_dataset  # not at the top, as it loads the scan readers

    return [_read(path, coordinates)] if is_dataset(path) else []


def _read(path: FilePath, coordinates: str) -> Dataset:
    from ctsieve.datasets.layouts import read_dataset

    return read_dataset(path, coordinates=coordinates)


def _of_datasets(
    datasets: Sequence[Dataset], scans: ScansLike | None, split: str | None
) -> tuple[ScanList, list[Case]]:
    every = {case.id: case for dataset in datasets for case in dataset.cases}
    for scan, count in Counter(c.id for dataset in datasets for c in dataset.cases).items():
        if count > 1:
            raise InputError(f"{scan}: is in the data sets twice. Give each scan its own id.")
    whole = ScanList({case.id: case.patient_id for case in every.values()})
    chosen = [
        scan
        for dataset in datasets
        for scan in in_split({case.id: case.split for case in dataset.cases}, split, dataset.name)
    ]
    if scans is not None:
        wanted = dict.fromkeys(listed_id(scan, whole) for scan in scan_list(scans).patients)
        if absent := [scan for scan in wanted if scan not in every]:
            raise InputError(
                f"the scan list names {absent[0]!r}, which is not in the data set. Correct it, or "
                "leave the list out."
            )
        chosen = [scan for scan in chosen if scan in wanted]
    if not chosen:
        raise InputError(f"no scan of the list has the split {split!r}. Leave one of the two out.")
    cases = counted_once([every[scan] for scan in chosen])
    listed = ScanList(
        {case.id: case.patient_id for case in cases},
        frozenset(case.id for case in cases if not case.fully_annotated),
        frozenset(case.id for case in cases if case.sub_volume),
        frozenset(every) - set(chosen),
        sources={case.id: case.source for case in cases},
    )
    return listed, cases


def _named(marks: Marks, case: Case) -> Marks:
    return replace(marks, scan_ids=np.full(len(marks), case.id, object))


def _read_lesions(given: Any) -> Marks:
    if isinstance(given, Marks):
        return given
    lesions = read_marks(given)
    if len(np.unique(lesions.probabilities)) > 1 and np.isnan(lesions.diameters_mm).all():
        name = given if isinstance(given, str | os.PathLike) else "the table of lesions"
        raise InputError(
            f"{name}: has probabilities and no diameters, like a detector's marks. Give the "
            "annotated lesions here."
        )
    return lesions


def _in_lps(marks: Marks, coordinates: str, scans: ScanList) -> Marks:
    """The marks in LPS, under the list's names for their scans."""
    names = {scan: listed_id(scan, scans) for scan in set(marks.scan_ids.tolist())}
    if any(scan != name for scan, name in names.items()):
        marks = replace(marks, scan_ids=np.array([names[s] for s in marks.scan_ids], object))
    if not frame_named(coordinates).needs_scan or not len(marks):
        return converted_to_lps(marks, coordinates)
    from ctsieve.datasets.layouts import dataset_sources, is_dataset
    from ctsieve.io.scans import as_scan

    sources = scans.sources
    if sources is None:
        if scans.file is None or not is_dataset(scans.file.parent):
            raise InputError(
                "voxel indices need the scans themselves. Give a data set, or its scans.csv as "
                "the scan list."
            )
        sources = {source.id: source for source in dataset_sources(scans.file.parent)}
    centres_mm = marks.centres_mm.copy()
    for scan, rows in marks.rows_by_scan().items():
        if scan in scans.patients:
            if scan not in sources:
                raise InputError(f"{scan}: not in the data set of {scans.file}. Add it there.")
            placed = to_lps(marks.take(rows), as_scan(sources[scan]), coordinates)
            centres_mm[rows] = placed.centres_mm
    return replace(marks, centres_mm=centres_mm)
