"""The worker's side of a report: one patient, from findings to rows and files."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from ctsieve.batch.run import Run, open_run
from ctsieve.core.errors import InputError
from ctsieve.patient_reports.cohort import statuses_of
from ctsieve.patient_reports.follow_up import FollowedPatient, ScanNote, follow_patient
from ctsieve.patient_reports.job import PatientJob, PatientResult, ReportSetup, Row
from ctsieve.patient_reports.pages.pictures import nodule_pictures
from ctsieve.patient_reports.pages.writing import patient_page
from ctsieve.patient_reports.review_cells import exam_review, nodule_review
from ctsieve.patient_reports.rows import exam_row, nodule_row
from ctsieve.patients.assessment import ExamNote
from ctsieve.patients.categories import Assessed
from ctsieve.patients.exams import Exam
from ctsieve.patients.guidelines import guideline_named
from ctsieve.patients.notes import Note, Topic
from ctsieve.workers.deadlines import limit_cpu

SECONDS_PER_SCAN = 900.0  # of CPU time, after which a patient's report is taken to hang
_WARNED_OF = (ExamNote.NOT_COMPARED, ScanNote.ONE_ACQUISITION)


class RowNote(Topic):
    NO_PATIENT = "The scan has no patient id, or only a placeholder, so it stands alone."
    NO_DATE = "The scan has only a placeholder for its date."
    AFRESH = "The run was made with another model or release, so its nodules were measured again."
    FAILED = "The scan failed: {reason}"
    MISSING = "The table of patients lists this exam, but the run has no such scan."
    REPORT_FAILED = "This patient's report failed: {reason}"
    NOT_MEASURED = "This exam is measured on {best}."
    STATUS = "{reason}"


def report_patient(job: PatientJob) -> PatientResult:
    limit_cpu(SECONDS_PER_SCAN * len(job.persons))
    setup, run = job.setup, _opened(job.setup)
    with follow_patient(
        run,
        guideline=setup.guideline,
        verdicts=job.verdicts,
        model=setup.model,
        threshold=None if setup.point == run.operating_point else setup.point.threshold,
        patient=job.patient,
        persons=job.persons,
    ) as followed:
        return _reported(job, followed)


def without_nodules(job: PatientJob, run: Run, reason: str) -> PatientResult:
    """For a patient whose report failed. No exam of theirs may pass for clear."""
    rows = [
        row
        for number, exam in enumerate(job.patient.exams, 1)
        for row in _exam_rows(
            job,
            run,
            exam,
            number,
            _incomplete(job, exam, RowNote.REPORT_FAILED.note(reason=reason)),
        )
    ]
    page = patient_page(rows, [], {}, job.setup)
    return PatientResult(rows, [], {job.page: page.encode()}, is_degraded=True)


@lru_cache(maxsize=1)
def _opened(setup: ReportSetup) -> Run:
    return open_run(setup.run)


def _reported(job: PatientJob, followed: FollowedPatient) -> PatientResult:
    scans, exams = followed.scans, followed.exams
    for scan in (scan for exam in exams for scan in exam.scans if scan.is_gone):
        if scans.has_result(scan):
            scans.read(scan.source.id)  # for the message that says why
    drawn = nodule_pictures(followed.course, followed.visits)
    pictures = {(name, exams[index].scan_id): each for (name, index), each in drawn.items()}
    rows, nodules = list(_all_exam_rows(job, followed)), _nodule_rows(job, followed)
    files = {job.page: patient_page(rows, nodules, pictures, job.setup).encode()}
    set_aside = job.verdicts.set_aside if job.verdicts else {}
    problems = [*scans.unreadable.values(), *set_aside.values()]
    if job.setup.dicom_sr:
        from ctsieve.patient_reports.dicom import report_files  # slow to import

        for index, exam in enumerate(exams):
            try:
                files |= report_files(followed, index, job.dicom_files[exam.scan_id])
            except (InputError, OSError) as error:
                problems.append(str(error))
                scans.read(exam.scan_id)  # to tell a scan that has gone from one that is no DICOM
    warnings = tuple(
        f"{job.patient.id}, {exam.date or exam.scan_id}: {note}"
        for exam, notes in zip(exams, followed.notes, strict=True)
        for note in notes
        if note.topic in _WARNED_OF
    )
    once = tuple(dict.fromkeys(problems))
    return PatientResult(rows, nodules, files, once, warnings, bool(scans.unreadable))


def _all_exam_rows(job: PatientJob, followed: FollowedPatient) -> Iterator[Row]:
    run, scans = followed.run, followed.scans
    for number, exam in enumerate(followed.all_exams, 1):
        if exam not in followed.exams:
            entry = run.scans.get(exam.scan_id)
            why = RowNote.FAILED.note(reason=entry.reasons[0]) if entry else RowNote.MISSING.note()
            yield from _exam_rows(job, run, exam, number, _incomplete(job, exam, why))
            continue
        result = followed.assessed[index := followed.exams.index(exam)]
        remeasured = scans.afresh and result.nodules and exam.scan_id not in scans.unreadable
        cells = exam_review(followed, index) | {"nodules": len(result.nodules)}
        notes = [RowNote.AFRESH.note()] * bool(remeasured)
        yield from _exam_rows(job, run, exam, number, result, notes, cells)


def _nodule_rows(job: PatientJob, followed: FollowedPatient) -> list[Row]:
    sightings = [(n.id, sighting) for n in followed.course.nodules for sighting in n.sightings]
    return [
        nodule_row(job.patient.id, followed, name, sighting, nodule_review(followed, sighting))
        for name, sighting in sorted(sightings, key=lambda each: each[1].visit)
    ]


def _incomplete(job: PatientJob, exam: Exam, reason: Note) -> Assessed:
    result = guideline_named(job.setup.guideline).incomplete.because(str(reason))
    return Assessed(replace(result, for_human=(reason,), due=exam.date), computed=result.category)


def _exam_rows(
    job: PatientJob,
    run: Run,
    exam: Exam,
    number: int,
    assessed: Assessed,
    notes: Sequence[Note] = (),
    measured_cells: Row | None = None,
) -> Iterator[Row]:
    """Only the best scan has the category, so that counting rows counts exams."""
    statuses = statuses_of(run, exam.scans)
    for scan in exam.scans:
        entry, best = run.scans.get(scan.source.id), scan is exam.best
        said = [RowNote.NO_PATIENT.note()] * (not job.patient.named)
        said += [RowNote.NO_DATE.note()] * bool(scan.placeholder_date and not exam.date)
        if best:
            said += [*job.patient.notes, *notes]
        else:
            said.append(RowNote.NOT_MEASURED.note(best=exam.scan_id))
            said += [RowNote.STATUS.note(reason=each) for each in (entry.reasons if entry else ())]
        cells = {
            "exam": number,
            "measured": best,
            "status": statuses[scan.source.id],
            "guideline": guideline_named(job.setup.guideline).name,
            "seen_in_training": bool(entry and entry.seen_in_training),
            "renewed": True,
        }
        cells |= (measured_cells or {}) if best else {}
        yield exam_row(job.patient.id, exam, scan, assessed if best else None, said, cells)
