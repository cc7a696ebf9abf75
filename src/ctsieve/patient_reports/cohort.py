"""A run's patients, each with their exams in order."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from zipfile import is_zipfile

import numpy as np

from ctsieve.batch.run import Run
from ctsieve.core.dataset import ScanSource
from ctsieve.core.errors import InputError
from ctsieve.core.identity import Identity
from ctsieve.datasets.identities import homes, looked_up
from ctsieve.datasets.layouts import is_dataset, own, read_dataset
from ctsieve.io.scans import find_scans, open_files, volume_id
from ctsieve.io.tables import read_table
from ctsieve.io.tables.names import SCAN_ID, without_suffix
from ctsieve.io.tables.table import shown
from ctsieve.io.volumes.read import volume_layout
from ctsieve.patient_reports.patient_table import (
    DATE_NAMES,
    Facts,
    facts_by,
    facts_by_row,
    unread_date_column,
)
from ctsieve.patients.exams import Patient, is_placeholder, patients_of
from ctsieve.patients.person import Person

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cohort:
    """`persons` has what the tables say of the patient, for each scan's id."""

    patients: tuple[Patient, ...]
    persons: Mapping[str, Person]


def run_patients(
    run: Run, patients: str | os.PathLike[str] | None = None, *, headers: bool = True
) -> Cohort:
    """Every scan of a run, failed ones too, by patient and exam.

    The table `patients` wins over a data set's scans.csv, and that over the DICOM header. Without
    `headers` only the tables are read, which is quick.
    """
    by_scan, by_patient = ({}, {}) if patients is None else _read(Path(patients), run)
    sources = [*map(run.source, run.scan_ids), *_failed_sources(run)]
    listed = _listed_facts(sources, run.datasets)
    scans, persons = [], {}
    for source, from_dataset in zip(sources, listed, strict=True):
        facts = from_dataset | by_scan.get(source.id, {})
        header = _header(source) if headers else Identity(source)
        name = facts.pop("patient_id", "")
        if is_placeholder(name, typed=True):
            name = "" if name or is_placeholder(header.patient_id) else header.patient_id
        scans.append(replace(header, patient_id=name, date=facts.pop("date", header.date)))
        persons[source.id] = Person(**facts | by_patient.get(name, {}))
    if headers and by_patient and not by_patient.keys() & {scan.patient_id for scan in scans}:
        raise InputError(
            f"{patients}: names none of the run's patients. To say whose each scan is, add a "
            f"{SCAN_ID} column with the scans' ids, which are like {shown(sources[0].id)}."
        )
    statuses = {scan.id: scan.status for scan in run.scans.values()}
    return Cohort(tuple(patients_of(scans, statuses)), persons)


def _read(path: Path, run: Run) -> tuple[dict[str, Facts], dict[str, Facts]]:
    """The table's facts by scan or, if it names no scans, by patient."""
    table = read_table(path)
    if not table.has(SCAN_ID) and table.has("patient_id") and not any(map(table.has, DATE_NAMES)):
        rows = facts_by(table, "patient_id")
        return {}, {name: _without(facts, "patient_id") for name, facts in rows.items()}
    if unread := unread_date_column(table):
        raise InputError(
            f"{path}: has a column {shown(unread)}, but none named date. Name it date if it holds "
            "the scans' dates, or else add a date column, which may be blank."
        )
    ids = run.scans.keys()
    rows = {n if n in ids else without_suffix(n): f for n, f in facts_by(table, SCAN_ID).items()}
    if not any(rows.values()):
        raise InputError(f"{path}: says nothing of its scans. Add columns patient_id and date.")
    strangers = [name for name in rows if name not in ids]
    if len(strangers) == len(rows):
        raise InputError(
            f"{path}: names none of the run's scans. Its {SCAN_ID} values are like "
            f"{shown(strangers[0])}, and the scans' ids like {shown(min(ids, default=''))}."
        )
    if strangers:
        log.warning(
            "warning: %s names %d scan(s) that are not in the run, such as %s.",
            *(path, len(strangers), shown(strangers[0])),
        )
    return rows, {}


def _without(facts: Facts, name: str) -> Facts:
    return {field: value for field, value in facts.items() if field != name}


def _listed_facts(sources: Sequence[ScanSource], datasets: Sequence[Path]) -> list[Facts]:
    """For each source, what the data sets that it lies in say of it."""
    listed: list[tuple[ScanSource, Facts]] = []
    for home in homes(sources, [dataset for dataset in datasets if is_dataset(dataset)]):
        if own.matches(folder := home if home.is_dir() else home.parent):
            listed += zip(own.sources(folder), facts_by_row(own.scan_table(folder)), strict=True)
        else:
            listed += [
                (replace(case.source, id=case.id), {"patient_id": case.patient_id})
                for case in read_dataset(home).cases
                if isinstance(case.source, ScanSource) and case.patient_id != case.id
            ]
    return [facts or {} for facts in looked_up(sources, listed)]


def _header(source: ScanSource) -> Identity:
    """A scan that has gone or cannot be read still has its row, and the tables may know it."""
    if not source.path.name:
        return Identity(source)
    with suppress(InputError, OSError), open_files(source) as files:
        if volume_id(files[0].name):
            edges_mm = np.linalg.norm(volume_layout(files[0]).affine[:3, :3], axis=0)
            return Identity(source, slice_thickness_mm=float(edges_mm.max()))
        from ctsieve.io.dicom.identity import series_identity  # volume files need no pydicom

        return series_identity(source, files)
    return Identity(source)


def _failed_sources(run: Run) -> list[ScanSource]:
    scans_at = cache(lambda path: {source.id: source for source in find_scans([path]).sources})
    found = []
    for scan_id, failure in run.failures.items():
        # The first release kept the path only at the head of the message.
        path = Path(failure.path or failure.message.partition(": ")[0])
        source = ScanSource(scan_id, Path())
        with suppress(InputError, OSError):
            # It may be a place inside a zip, or one file of a series.
            path = next((place for place in path.parents if place.is_file()), path)
            if path.is_absolute() and path.exists() and not volume_id(path):
                whole = path.is_dir() or is_zipfile(path)
                source = scans_at(path if whole else path.parent).get(scan_id, source)
        found.append(source)
    return found
