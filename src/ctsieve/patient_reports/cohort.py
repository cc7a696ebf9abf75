"""A run's patients, each with their exams in order."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache
from itertools import combinations
from pathlib import Path
from zipfile import is_zipfile

import numpy as np

from ctsieve.batch.run import Run
from ctsieve.core.dataset import ScanSource
from ctsieve.core.errors import InputError
from ctsieve.core.identity import Identity, is_placeholder_date
from ctsieve.datasets.identities import homes, looked_up
from ctsieve.datasets.layouts import is_dataset, own, read_dataset
from ctsieve.io.scans import find_scans, open_files, volume_id
from ctsieve.io.tables import read_table
from ctsieve.io.tables.names import SCAN_ID, without_suffix
from ctsieve.io.tables.table import shown
from ctsieve.io.volumes.read import volume_layout
from ctsieve.patient_reports.job import Row
from ctsieve.patient_reports.patient_table import (
    DATE_NAMES,
    SAME_PERSON,
    Facts,
    facts_by,
    facts_by_row,
    unread_date_column,
    unread_id_column,
)
from ctsieve.patients.exams import Patient, is_placeholder, patients_of
from ctsieve.patients.notes import Note, Topic
from ctsieve.patients.person import Person

MOST_NAMED = 5


class CohortNote(Topic):
    ALONE = (
        "{count} scan(s) have no patient id and stand alone, such as {scan}. Give their patients "
        "and dates with --patients."
    )
    NO_DATE = (
        "{written} is no date, but a placeholder. {count} scan(s) have it, such as {scan}, and are "
        "compared with no other. Give their dates with --patients."
    )
    REAL_IDS = (
        "The table gives other ids to some scans, but leaves {count} under the id in their header: "
        "{scans}. If its ids are pseudonyms, add those scans to it."
    )
    STRANGERS = "The table names {count} {what}(s) that are not in the run, such as {name}."
    UNREAD_IDS = (
        "The table's column {column} is not used. If it holds the ids to report the patients by, "
        "name it patient_id, and give each scan's id in seriesuid."
    )


@dataclass(frozen=True)
class Cohort:
    """`persons` has what the headers and the tables say of the patient, for each scan's id."""

    patients: tuple[Patient, ...]
    persons: Mapping[str, Person]
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True)
class _Given:
    """What the table of `--patients` says: by scan or, if it names no scans, by patient."""

    by_scan: Mapping[str, Facts] = field(default_factory=dict)
    by_patient: Mapping[str, Facts] = field(default_factory=dict)
    notes: Sequence[Note] = ()


def run_patients(
    run: Run,
    patients: str | os.PathLike[str] | None = None,
    *,
    headers: bool = True,
    remembered: Mapping[str, Row] | None = None,
) -> Cohort:
    """Every scan of a run, failed ones too, by patient and exam.

    The table `patients` wins over a data set's scans.csv, and that over the DICOM header. Without
    `headers` only the tables are read, which is quick. For a header that can no longer be read,
    the scan's row in an earlier report stands in, if it is `remembered`.
    """
    given = _Given() if patients is None else _read(Path(patients), run)
    sources = [*map(run.source, run.scan_ids), *_failed_sources(run)]
    listed = _listed_facts(sources, run.datasets)
    scans, persons, in_header, same = [], {}, {}, set()
    joined: dict[str, list[Identity]] = {}
    for source, from_dataset in zip(sources, listed, strict=True):
        header = _header(source) if headers else Identity(source)
        if header.is_gone and source.id in (remembered or {}):
            header = _as_remembered(header, (remembered or {})[source.id])
        facts = from_dataset | given.by_scan.get(source.id, {})
        scans.append(scan := _with_facts(header, facts))
        said = facts | given.by_patient.get(scan.patient_id, {})
        persons[source.id] = _person(scan, said)
        joined.setdefault(scan.patient_id, []).append(header)
        same |= {scan.patient_id} if said.get(SAME_PERSON) else set()
        if "patient_id" not in facts:
            in_header[source.id] = scan.patient_id
        elif "patient_id" in given.by_scan.get(source.id, {}) and header.patient_id not in (
            "",
            scan.patient_id,
        ):
            in_header.setdefault("", header.patient_id)
    names = {scan.patient_id for scan in scans}
    if headers and given.by_patient and not given.by_patient.keys() & names:
        raise InputError(
            f"{patients}: names none of the run's patients. To say whose each scan is, add a "
            f"{SCAN_ID} column with the scans' ids, which are like {shown(sources[0].id)}."
        )
    missing = list(_missing_exams(given, scans))
    persons |= {scan.source.id: Person() for scan in missing}
    in_table = {facts["patient_id"] for facts in given.by_scan.values() if "patient_id" in facts}
    vouched = same | {name for name in in_table if not _share_an_id(joined.get(name, ()))}
    found = patients_of(scans + missing, statuses_of(run, scans + missing), vouched)
    notes = [*given.notes, *_unknown_notes(found), *(n for each in found for n in each.notes)]
    if in_header.pop("", None) and (
        left := [n for n, name in in_header.items() if name and name not in in_table]
    ):
        notes.append(CohortNote.REAL_IDS.note(count=len(left), scans=_some(left)))
    if strangers := [name for name in given.by_patient if name not in names]:
        notes.append(
            CohortNote.STRANGERS.note(
                count=len(strangers), what="patient", name=shown(strangers[0])
            )
        )
    return Cohort(tuple(found), persons, tuple(dict.fromkeys(notes)))


def statuses_of(run: Run, scans: Iterable[Identity]) -> dict[str, str]:
    """A scan that only the table of patients knows is `missing`."""
    ids = (scan.source.id for scan in scans)
    return {name: run.scans[name].status if name in run.scans else "missing" for name in ids}


def _share_an_id(headers: Sequence[Identity]) -> bool:
    """Whether two people have one id in these. A table that goes by that id joins them unawares."""
    named = (header for header in headers if not is_placeholder(header.patient_id))
    return any(
        a.patient_id == b.patient_id and a.conflicts_with(b) for a, b in combinations(named, 2)
    )


def _with_facts(header: Identity, facts: Facts) -> Identity:
    name, day = facts.get("patient_id", ""), facts.get("date", header.date)
    if header.is_gone and name and header.patient_id.startswith(f"{name} ("):
        name = header.patient_id  # of one of the people whom an earlier report told apart
    if is_placeholder(name, typed=True):
        name = (
            ""
            if name or is_placeholder(header.patient_id, typed=header.is_gone)
            else header.patient_id
        )
    if day and is_placeholder_date(day):
        return replace(header, patient_id=name, date=None, placeholder_date=day)
    return replace(
        header, patient_id=name, date=day, placeholder_date=None if day else header.placeholder_date
    )


def _person(scan: Identity, facts: Facts) -> Person:
    own = {n: value for n, value in facts.items() if n not in ("patient_id", "date", SAME_PERSON)}
    return Person(**own).filled_from(Person(age=scan.age, female=scan.female))


def _as_remembered(header: Identity, row: Row) -> Identity:
    """The scans of one exam get one study, so that they stay together."""
    return replace(
        header,
        patient_id="" if row["patient_id"] == row[SCAN_ID] else row["patient_id"],
        date=row["date"] and date.fromisoformat(row["date"]),
        study_uid=f"exam {row['exam']}",
        kernel=row["kernel"] or "",
        slice_thickness_mm=row["slice_thickness_mm"],
        is_conventional=row["measured"],  # which keeps it the best of them
    )


def _missing_exams(given: _Given, scans: Sequence[Identity]) -> Iterator[Identity]:
    """Where the table gives one of the run's patients an exam on a day that the run lacks."""
    ids, days = {scan.source.id for scan in scans}, {(s.patient_id, s.date) for s in scans}
    names = {name for name, _ in days} - {""}
    for scan_id, facts in given.by_scan.items():
        scan = _with_facts(Identity(ScanSource(scan_id, Path())), facts)
        is_new = scan_id not in ids and (scan.patient_id, scan.date) not in days
        if is_new and scan.date and scan.patient_id in names:
            yield scan


def _unknown_notes(patients: Sequence[Patient]) -> Iterator[Note]:
    if alone := [patient.exams[0].scan_id for patient in patients if not patient.named]:
        yield CohortNote.ALONE.note(count=len(alone), scan=alone[0])
    undated: dict[date, list[str]] = {}
    for scan in (scan for each in patients for exam in each.exams for scan in exam.scans):
        if scan.placeholder_date:
            undated.setdefault(scan.placeholder_date, []).append(scan.source.id)
    for day, ids in undated.items():
        written = day.isoformat().replace("-", "")
        yield CohortNote.NO_DATE.note(written=written, count=len(ids), scan=ids[0])


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMED} more" * (len(names) > MOST_NAMED)
    return ", ".join(names[:MOST_NAMED]) + more


def _read(path: Path, run: Run) -> _Given:
    table = read_table(path)
    column = unread_id_column(table)
    notes = [CohortNote.UNREAD_IDS.note(column=shown(column))] if column else []
    if not table.has(SCAN_ID) and table.has("patient_id") and not any(map(table.has, DATE_NAMES)):
        return _Given({}, facts_by(table, "patient_id"), notes)
    if unread := unread_date_column(table):
        raise InputError(
            f"{path}: has a column {shown(unread)}, but none named date. Name it date if it holds "
            "the scans' dates, or else add a date column, which may be blank."
        )
    ids = run.scans.keys()
    rows = {n if n in ids else without_suffix(n): f for n, f in facts_by(table, SCAN_ID).items()}
    # A series that was split into its phases is still one row in the user's table.
    series = {name: run.source(name).series_uid for name in run.scan_ids if name not in rows}
    phases = {
        name: uid
        for name, uid in series.items()
        if uid in rows and name.startswith(f"{uid}-phase-")
    }
    rows = {n: f for n, f in rows.items() if n not in phases.values()} | {
        n: rows[uid or ""] for n, uid in phases.items()
    }
    if not any(rows.values()):
        unused = f" Its column {shown(column)} is not read." if column else ""
        raise InputError(
            f"{path}: says nothing of its scans.{unused} Add columns patient_id and date."
        )
    strangers = [name for name in rows if name not in ids]
    if len(strangers) == len(rows):
        raise InputError(
            f"{path}: names none of the run's scans. Its {SCAN_ID} values are like "
            f"{shown(strangers[0])}, and the scans' ids like {shown(min(ids, default=''))}."
        )
    if strangers:
        notes.append(
            CohortNote.STRANGERS.note(count=len(strangers), what="scan", name=shown(strangers[0]))
        )
    return _Given(rows, {}, notes)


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
        return Identity(source, is_gone=True)
    with suppress(InputError, OSError), open_files(source) as files:
        if volume_id(files[0].name):
            edges_mm = np.linalg.norm(volume_layout(files[0]).affine[:3, :3], axis=0)
            return Identity(source, slice_thickness_mm=float(edges_mm.max()))
        from ctsieve.io.dicom.identity import series_identity  # volume files need no pydicom

        return series_identity(source, files)
    return Identity(source, is_gone=True)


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
