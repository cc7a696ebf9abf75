"""Follow one patient through a run: their exams, their nodules' growth, and the categories."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np

from ctsieve.batch.model_cache import cached_model
from ctsieve.batch.run import Run
from ctsieve.patient_reports.cohort import run_patients, statuses_of
from ctsieve.patient_reports.other_series import OtherSeries
from ctsieve.patient_reports.scans import PatientScans
from ctsieve.patients.assessment import assess_exam, exam_notes, settled
from ctsieve.patients.categories import Assessed
from ctsieve.patients.exams import Exam, Patient
from ctsieve.patients.following import Course, follow
from ctsieve.patients.growth import USUAL_STEP, Change, ChangeKind
from ctsieve.patients.guidelines import guideline_named
from ctsieve.patients.guidelines.terms import Guideline, Observed
from ctsieve.patients.judging import Judge
from ctsieve.patients.notes import Note, Topic, Urgency
from ctsieve.patients.person import Person
from ctsieve.patients.visits import ExamLesion, Visit
from ctsieve.verdicts import Verdicts

# In false positives per scan. A finding below the threshold that would raise the category is
# named if the first rate would flag it, and put to a human if the second would.
NAMED_AT, USUAL_RATE = 2.0, 1.0


class ScanNote(Topic):
    UNREADABLE = (
        "The scan has been moved or changed since the run, so it was compared with no other."
    )
    VERDICTS_SET_ASIDE = (
        "The readers' verdicts on the scan {scan} do not fit it and were not applied, so what "
        "they added or corrected may be missing."
    )
    ONE_ACQUISITION = (
        "Its scans are dated {dates}, but show one acquisition, so they are one exam with the "
        "earliest date."
    )
    ELSEWHERE = (
        "A finding of {size:.1f} mm at LPS ({place}) is flagged only in this exam's scan {scan}. "
        "Accept it to have it count."
    )
    ACCEPTED_ELSEWHERE = (
        "A finding of {size:.1f} mm at LPS ({place}) is accepted only in this exam's scan {scan}, "
        "which could not be aligned. Accept it in {best} to have it count."
    )
    BELOW_THRESHOLD = (
        "A finding of {size:.1f} mm at LPS ({place}) would raise the category, but its probability "
        "of {probability:.2f} is below the threshold."
    )


@dataclass(frozen=True, eq=False)
class FollowedPatient:
    """`exams` are those of `all_exams` that have a result. The lists after them go by those.

    `assessed` is empty without a `guideline`. `notes` need none: they have each exam's limits,
    and why it was not compared.
    """

    run: Run
    scans: PatientScans
    guideline: Guideline | None
    all_exams: Sequence[Exam]
    course: Course
    exams: Sequence[Exam]
    visits: Sequence[Visit]
    assessed: Sequence[Assessed]
    notes: Sequence[Sequence[Note]]


@contextmanager
def follow_patient(
    run: Run,
    *,
    guideline: str | None,
    verdicts: Verdicts | None = None,
    model: Path | None = None,
    gaps: Mapping[str, Sequence[Note]] | None = None,
    threshold: float | None = None,
    patient: Patient | None = None,
    persons: Mapping[str, Person] | None = None,
) -> Iterator[FollowedPatient]:
    """Without a `patient`, all scans of the run are taken as one person's.

    By scan id, `persons` has the facts of the patient, and `gaps` further reasons why its exam
    cannot be called clear. The scans stay in memory until the context ends.
    """
    if patient is None or persons is None:
        cohort = run_patients(run)
        patient = Patient("", tuple(exam for each in cohort.patients for exam in each.exams))
        persons = cohort.persons
    rules = guideline_named(guideline) if guideline else None
    with closing(PatientScans(run, cached_model(model, "cpu"), verdicts, threshold)) as scans:
        all_exams = _regrouped(patient, scans)
        exams = [exam for exam in all_exams if scans.has_result(exam.best)]
        series = [OtherSeries(scans, exam) for exam in exams]
        visits = [scans.visit(each.exam, each.exam.best, each.verdicts()) for each in series]
        course = follow(visits, rules.step if rules else USUAL_STEP)
        assessed, notes = [], []
        set_aside = verdicts.set_aside if verdicts else {}
        unapplied: list[Note] = []  # they also leave the later exams open, which follow its nodules
        for index, exam in enumerate(exams):
            ids = [scan.source.id for scan in exam.scans]
            person = reduce(Person.filled_from, (persons[name] for name in ids))
            judge = Judge(rules or guideline_named("lung-rads"), person)
            own = [*_scan_notes(series[index], visits[index], course, index, judge)]
            missing = [gap for name in ids for gap in (gaps or {}).get(name, ())]
            unapplied += [ScanNote.VERDICTS_SET_ASIDE.note(scan=n) for n in ids if n in set_aside]
            missing += unapplied
            missing += filter(_leaves_exam_open, own)
            own = [note for note in own if note not in missing]
            notes.append([*exam_notes(visits, course, index), *missing, *own])
            if rules:
                assessed.append(
                    assess_exam(visits, course, index, rules, person, gaps=missing, notes=own)
                )
        assessed = settled(assessed, course)
        yield FollowedPatient(run, scans, rules, all_exams, course, exams, visits, assessed, notes)


def place_of(lesion_mm: Sequence[float]) -> str:
    return ", ".join(f"{value:z.0f}" for value in lesion_mm)


def _leaves_exam_open(note: Note) -> bool:
    """What would call for a work-up on another of its scans must not leave an exam routine."""
    is_grave = note.topic is ScanNote.ELSEWHERE and note.could_be is Urgency.WORK_UP
    return is_grave or note.topic is ScanNote.ACCEPTED_ELSEWHERE


def _regrouped(patient: Patient, scans: PatientScans) -> tuple[Exam, ...]:
    own = [scan for exam in patient.exams for scan in exam.scans]
    if len(own) == 1:
        return patient.exams
    from ctsieve.patients.acquisitions import regrouped  # slow to import, and one scan needs none

    return regrouped(own, statuses_of(scans.run, own), scans.chest)


def _scan_notes(
    series: OtherSeries, visit: Visit, course: Course, index: int, judge: Judge
) -> Iterator[Note]:
    """On the exam's scans, and on the findings in them that do not count."""
    scans, exam, findings = series.scans, series.exam, visit.findings

    def urgency(lesion: ExamLesion) -> Urgency:
        seen = Observed(visit.date, lesion.size, Change(ChangeKind.BASELINE))
        return Urgency.ROUTINE if lesion.is_metal else judge.by_rules([seen]).urgency

    def about(topic: ScanNote, lesion: ExamLesion, **values: object) -> Note:
        place = place_of(lesion.centre_mm.tolist())
        return topic.note(size=lesion.size.diameter_mm, place=place, **values)

    if len(dates := sorted({scan.date for scan in exam.scans if scan.date})) > 1:
        yield ScanNote.ONE_ACQUISITION.note(dates=" and ".join(map(str, dates)))
    here = [s for nodule in course.nodules for s in nodule.sightings if s.visit == index and s.seen]
    rejected = findings.columns["verdict"] == "reject"
    counted = [sighting.lesion for sighting in here if sighting.counted]
    known_mm = [lesion.centre_mm for lesion in counted]
    for scan_id, lesion, accepted in series.only_elsewhere(
        [*known_mm, *findings.centres_mm[rejected]]
    ):
        if accepted:
            yield about(ScanNote.ACCEPTED_ELSEWHERE, lesion, scan=scan_id, best=exam.scan_id)
        elif not lesion.is_metal:
            yield about(ScanNote.ELSEWHERE, lesion, scan=scan_id).asking(urgency(lesion))

    thresholds = {point.fp_per_scan: point.threshold for point in scans.run.operating_points}
    level = max(map(urgency, counted), default=Urgency.ROUTINE)
    near = (findings.probabilities >= thresholds.get(NAMED_AT, 1)) & ~findings.flagged & ~rejected
    for row in sorted(set(np.flatnonzero(near).tolist()) - {s.lesion.row for s in here}):
        lesion, probability = visit.lesion(row), findings.probabilities[row]
        if (could_be := urgency(lesion)) > level:
            note = about(ScanNote.BELOW_THRESHOLD, lesion, probability=probability)
            yield note.asking(could_be) if probability >= thresholds.get(USUAL_RATE, 1) else note
    if exam.scan_id in scans.unreadable or exam.best.is_gone:
        yield ScanNote.UNREADABLE.note().asking()
