"""A reader's verdicts from the review page, as lesions and hard negatives."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.dataset import Case, Dataset, ScanSource
from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.datasets.layouts import is_dataset, layout_name, own, read_dataset
from ctsieve.datasets.run_sources import is_run, run_datasets, run_sources
from ctsieve.io.marks import marks_of
from ctsieve.io.scan_lists import refuse_unknown_scans
from ctsieve.io.tables import Table, read_table
from ctsieve.io.tables.names import key
from ctsieve.io.tables.numbers import read_numbers

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
SAME_PLACE_MM = 1.0
UNKNOWN_DIAMETER_MM = 10.0

_LEVELS_UP = 3  # how far above a scan its data set's scans.csv is looked for
_VERDICTS = {
    "": "",
    "accept": "accept",
    "accepted": "accept",
    "reject": "reject",
    "rejected": "reject",
    "unsure": "unsure",
}

PathLike = str | os.PathLike[str]


def with_verdicts(scans: PathLike | Dataset | Iterable[ScanSource], verdicts: PathLike) -> Dataset:
    """Cases in which accepted findings are lesions, rejected ones negatives, unsure ones excluded.

    A data set keeps its cases, splits and annotations. From a plain folder or a run folder come
    only the scans with a verdict, and none is fully annotated: nobody looked at the rest of it.
    """
    table, marks = read_verdicts(verdicts)
    judged = marks.by_scan()
    if isinstance(scans, str | os.PathLike) and is_dataset(scans):
        scans = read_dataset(scans)
    if isinstance(scans, Dataset):
        dataset = scans
    else:
        name = os.fspath(scans) if isinstance(scans, str | os.PathLike) else "the scans given"
        sources = _sources(Path(scans)) if isinstance(scans, str | os.PathLike) else list(scans)
        refuse_unknown_scans(table, {source.id for source in sources}, name)
        from_run = isinstance(scans, str | os.PathLike) and is_run(Path(scans))
        datasets = run_datasets(Path(name)) if from_run else []
        cases = _unannotated([source for source in sources if source.id in judged], datasets)
        dataset = Dataset(cases, Path(name).resolve().name)
    refuse_unknown_scans(table, {case.id for case in dataset.cases}, dataset.name)
    merged = (_judged(c, judged[c.id]) if c.id in judged else c for c in dataset.cases)
    return replace(dataset, cases=tuple(merged))


def read_verdicts(path: PathLike) -> tuple[Table, Marks]:
    """The rows that have a verdict, each finding once. `columns["verdict"]` holds it."""
    table = read_table(path)
    (versions,) = read_numbers(table, ["format_version"], optional=["format_version"])
    if (newer := versions > FORMAT_VERSION).any():
        problem = f"is a newer format than this ctsieve reads ({FORMAT_VERSION}). Upgrade ctsieve."
        raise table.error(int(newer.argmax()), "format_version", problem)
    table.column("verdict")
    words = [_VERDICTS.get(key(word) or word) for word in table.texts("verdict", required=False)]
    if None in words:
        problem = "is not a verdict. Write accept, reject or unsure."
        raise table.error(words.index(None), "verdict", problem)
    verdicts = np.array(words, object)
    table = table.take(verdicts != "")
    if not len(table):
        raise InputError(f"{path}: holds no verdict. Judge some findings and save them again.")
    marks = replace(marks_of(table), columns={"verdict": verdicts[verdicts != ""]})
    kept = _first_mentions(table, marks)
    return table.take(kept), marks.take(kept)


def _first_mentions(table: Table, marks: Marks) -> NDArray[np.bool_]:
    """Files of several sittings get joined. They may repeat each other, but not disagree."""
    from scipy.spatial import KDTree

    kept, verdicts = np.ones(len(marks), bool), marks.columns["verdict"]
    for rows in marks.rows_by_scan().values():
        for pair in sorted(KDTree(marks.centres_mm[rows]).query_pairs(SAME_PLACE_MM)):
            first, second = rows[list(pair)]
            if verdicts[first] != verdicts[second]:
                problem = f"contradicts row {table.row_numbers[first]}. Keep one of the two."
                raise table.error(second, "verdict", problem)
            kept[second] = False
    return kept


def _judged(case: Case, marks: Marks) -> Case:
    """The data set's own annotations stand. A verdict on one of its lesions adds nothing."""
    radii_mm = np.nan_to_num(case.lesions.diameters_mm, nan=UNKNOWN_DIAMETER_MM) / 2
    apart_mm = np.linalg.norm(marks.centres_mm[:, None] - case.lesions.centres_mm, axis=-1)
    annotated, verdicts = (apart_mm < radii_mm).any(axis=1), marks.columns["verdict"]
    if (annotated & (verdicts == "reject")).any():
        log.warning(
            "%s: a rejected finding is a lesion in the annotations, and stays one. Remove it "
            "there if the verdict is right.",
            case.id,
        )

    def joined(given: Marks, verdict: str) -> Marks:
        rows = ~annotated & (verdicts == verdict)
        new = Marks.of(case.id, marks.centres_mm[rows], diameters_mm=marks.diameters_mm[rows])
        return Marks.concatenate([given, new])

    return replace(
        case,
        lesions=joined(case.lesions, "accept"),
        rejected=joined(case.rejected, "reject"),
        excluded=joined(case.excluded, "unsure"),
    )


def _unannotated(sources: list[ScanSource], datasets: list[Path]) -> tuple[Case, ...]:
    """A test patient must stay one, so patients and splits come from the scans' data sets.

    Those are a run's `datasets`, and any that the scans lie in though they were named one by one.
    """
    near = {folder for source in sources for folder in source.path.absolute().parents[:_LEVELS_UP]}
    homes = [folder for folder in sorted(near) if (folder / "scans.csv").is_file()]
    listed = [case for folder in homes if folder not in datasets for case in own.listed(folder)]
    listed += [case for dataset in datasets for case in _cases_of(dataset)]
    test_patients = Dataset(tuple(listed)).test_patients
    by_id = {case.id: case.patient_id for case in listed}
    # A run may know a scan by another id than its data set does, so the place comes first.
    by_place = {
        (case.source.path.resolve(), case.source.series_uid): case.patient_id
        for case in listed
        if isinstance(case.source, ScanSource)
    }
    cases = []
    for source in sources:
        place = source.path.resolve()
        patient = (
            by_place.get((place, source.series_uid))
            or by_place.get((place, None))
            or by_id.get(source.id)
            or own.patient_of(source)
        )
        split = "test" if patient in test_patients else ""
        cases.append(Case(source.id, patient, source, fully_annotated=False, split=split))
    return tuple(cases)


def _cases_of(dataset: Path) -> Sequence[Case]:
    if not is_dataset(dataset):
        raise InputError(
            f"{dataset}: the run's data set is no longer there, so its test patients are not "
            "known. Put it back, or give the data set in place of the run."
        )
    if layout_name(dataset) == own.NAME:  # it need have no annotations
        return own.listed(dataset if dataset.is_dir() else dataset.parent)
    return read_dataset(dataset).cases


def _sources(path: Path) -> list[ScanSource]:
    from ctsieve.io.scans import find_scans

    if is_run(path):
        return run_sources(path)
    found = find_scans([path])
    if found.failed and not found.sources:
        raise InputError(f"{found.failed[0].path}: {found.failed[0].reason}")
    for failed in found.failed:
        log.warning("%s: %s", failed.path, failed.reason)
    return list(found.sources)
