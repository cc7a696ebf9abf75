"""The worker's side of a report: one patient, from findings to rows and files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import lru_cache

from ctsieve.batch.model_cache import cached_model
from ctsieve.batch.record import ScanEntry
from ctsieve.batch.run import Run, open_run
from ctsieve.core.errors import InputError
from ctsieve.model.detector import Model
from ctsieve.patient_reports.job import PatientJob, PatientResult, ReportSetup, Row
from ctsieve.patient_reports.pages.pictures import nodule_pictures
from ctsieve.patient_reports.pages.writing import patient_page
from ctsieve.patient_reports.rows import exam_row, nodule_row
from ctsieve.patient_reports.scans import PatientScans, ScanNote
from ctsieve.patients.assessment import Assessed, ExamNote, assess_exam
from ctsieve.patients.exams import Exam
from ctsieve.patients.following import Course, follow
from ctsieve.patients.guidelines import guideline_named
from ctsieve.patients.guidelines.terms import Assessment
from ctsieve.patients.notes import Note
from ctsieve.patients.visits import Visit
from ctsieve.workers.deadlines import limit_cpu

SECONDS_PER_SCAN = 900.0  # of CPU time, after which a patient's report is taken to hang


def report_patient(job: PatientJob) -> PatientResult:
    limit_cpu(SECONDS_PER_SCAN * len(job.persons))
    run, model, entries = _opened(job.setup)
    with closing(PatientScans(run, model, job.verdicts)) as scans:
        return _reported(job, run, scans, entries)


def without_nodules(
    job: PatientJob, entries: Mapping[str, ScanEntry], reason: str
) -> PatientResult:
    """For a patient whose report failed. No exam of theirs may pass for clear."""
    incomplete = _incomplete(job, ScanNote.REPORT_FAILED.note(reason=reason))
    rows = [
        row
        for number, exam in enumerate(job.patient.exams, 1)
        for row in _exam_rows(job, exam, number, entries, incomplete, None, [])
    ]
    page = patient_page(rows, [], {}, guideline_named(job.setup.guideline), job.setup.run_model)
    return PatientResult(rows, [], {job.page: page.encode()})


@lru_cache(maxsize=1)
def _opened(setup: ReportSetup) -> tuple[Run, Model, Mapping[str, ScanEntry]]:
    run = open_run(setup.run)
    return run, cached_model(setup.model, "cpu"), run.scans


def _reported(
    job: PatientJob, run: Run, scans: PatientScans, entries: Mapping[str, ScanEntry]
) -> PatientResult:
    guideline, exams = guideline_named(job.setup.guideline), scans.exams(job.patient)
    examined = [exam for exam in exams if scans.has_result(exam.best)]
    visits = [scans.visit(exam.best) for exam in examined]
    course = follow(visits, guideline.step)
    pictures = nodule_pictures(course, visits)
    rows: list[Row] = []
    assessed: list[Assessed] = []
    for number, exam in enumerate(exams, 1):
        if exam not in examined:
            failed = _incomplete(job, ScanNote.FAILED.note(reason=entries[exam.scan_id].reasons[0]))
            rows += _exam_rows(job, exam, number, entries, failed, None, [])
            continue
        assessed.append(result := _assessed(job, scans, exam, visits, course, len(assessed)))
        remeasured = scans.afresh and result.nodules and exam.scan_id not in scans.unreadable
        notes = [ScanNote.AFRESH.note()] * bool(remeasured)
        rows += _exam_rows(job, exam, number, entries, result.exam, len(result.nodules), notes)
    sightings = sorted(
        ((nodule.id, sighting) for nodule in course.nodules for sighting in nodule.sightings),
        key=lambda each: each[1].visit,
    )
    nodules = [
        nodule_row(job.patient.id, examined[s.visit].best, name, s, visits, assessed[s.visit])
        for name, s in sightings
    ]
    by_scan = {(name, examined[index].scan_id): each for (name, index), each in pictures.items()}
    files = {job.page: patient_page(rows, nodules, by_scan, guideline, run.model).encode()}
    problems = list(scans.unreadable.values())
    if job.setup.dicom_sr:
        from ctsieve.patient_reports.dicom import structured_report  # slow to import

        for index, exam in enumerate(examined):
            try:
                files[job.dicom_files[exam.scan_id]] = structured_report(
                    run, examined, visits, course, index, assessed[index], guideline.name
                )
            except (InputError, OSError) as error:
                problems.append(str(error))
    warnings = tuple(
        f"{job.patient.id}, {exam.date or exam.scan_id}: {note}"
        for exam, result in zip(examined, assessed, strict=True)
        for note in result.exam.for_human
        if note.topic is ExamNote.NOT_COMPARED
    )
    return PatientResult(rows, nodules, files, tuple(dict.fromkeys(problems)), warnings)


def _assessed(
    job: PatientJob,
    scans: PatientScans,
    exam: Exam,
    visits: Sequence[Visit],
    course: Course,
    index: int,
) -> Assessed:
    here = [s for nodule in course.nodules for s in nodule.sightings if s.visit == index]
    elsewhere = list(scans.only_elsewhere(exam, [s.lesion.centre_mm for s in here if s.counted]))
    gaps = [note for note in elsewhere if note.topic is ScanNote.ACCEPTED_ELSEWHERE]
    notes = [note for note in elsewhere if note.topic is ScanNote.FLAGGED_ELSEWHERE]
    if not exam.best.source.path.exists():
        scans.read(exam.scan_id)  # to have it named: without its header, its patient is unknown
    notes += [ScanNote.UNREADABLE.note()] * (exam.scan_id in scans.unreadable)
    guideline, person = guideline_named(job.setup.guideline), job.persons[exam.scan_id]
    result = assess_exam(visits, course, index, guideline, person, gaps)
    return replace(result, exam=replace(result.exam, for_human=(*notes, *result.exam.for_human)))


def _incomplete(job: PatientJob, reason: Note) -> Assessment:
    return replace(
        guideline_named(job.setup.guideline).incomplete, rule=str(reason), for_human=(reason,)
    )


def _exam_rows(
    job: PatientJob,
    exam: Exam,
    number: int,
    entries: Mapping[str, ScanEntry],
    assessment: Assessment,
    count: int | None,
    notes: list[Note],
) -> list[Row]:
    """Only the best scan has the category, so that counting rows counts exams."""
    rows = []
    for scan in exam.scans:
        entry, best = entries[scan.source.id], scan is exam.best
        reasons = [ScanNote.STATUS.note(reason=reason) for reason in entry.reasons]
        words = notes if best else [ScanNote.NOT_MEASURED.note(best=exam.scan_id), *reasons]
        row = exam_row(
            job.patient.id,
            scan,
            assessment if best else None,
            [ScanNote.NO_PATIENT.note()] * (not job.patient.named) + words,
            exam=number,
            measured=best,
            status=entry.status,
            nodules=count if best else None,
            guideline=guideline_named(job.setup.guideline).name,
        )
        rows.append(row)
    return rows
