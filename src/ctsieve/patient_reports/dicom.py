"""An exam's DICOM results, with each nodule's name, growth, earlier self and category."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ctsieve.core.findings import Findings
from ctsieve.core.marks import Marks
from ctsieve.exports.dicom.exam import EarlierSelf, Examined, ExamResults, FollowUp
from ctsieve.exports.dicom.formats import DicomFormat
from ctsieve.exports.dicom.results import dicom_objects
from ctsieve.exports.dicom.series import read_source_series, tracking_uid
from ctsieve.exports.flagged import Category, Origin, Tracking
from ctsieve.measure.columns import MEASURED_NUMBERS, MEASURED_WORDS
from ctsieve.patient_reports.follow_up import FollowedPatient, ScanNote
from ctsieve.patient_reports.review_cells import exam_review, nodule_review
from ctsieve.patient_reports.rows import finding_cells
from ctsieve.patients.exams import Exam
from ctsieve.patients.following import Nodule, Sighting
from ctsieve.patients.growth import ChangeKind
from ctsieve.patients.guidelines.terms import Assessment
from ctsieve.patients.visits import Visit

CAUTIONS = ScanNote.ELSEWHERE, ScanNote.ACCEPTED_ELSEWHERE, ScanNote.VERDICTS_SET_ASIDE


def report_files(
    followed: FollowedPatient, index: int, names: Mapping[str, str]
) -> dict[str, bytes]:
    """An exam's objects without the patient's name. `names` has a file's for each format."""
    results = replace(exam_results(followed, index), names=False)
    objects = dicom_objects(results, [DicomFormat(kind) for kind in names])
    return {names[each.name.format]: each.data for each in objects}


def exam_results(followed: FollowedPatient, index: int) -> ExamResults:
    """Of the nodules that count in the exam `index`. Without a guideline there is no category."""
    run, scan_id, visit = followed.run, followed.exams[index].scan_id, followed.visits[index]
    assessed = followed.assessed[index] if followed.guideline else None
    here = [
        (number, nodule, sighting)
        for number, nodule in enumerate(followed.course.nodules, 1)
        for sighting in nodule.sightings
        if sighting.visit == index and sighting.counted
    ]
    follow_ups = {
        row: FollowUp(
            number,
            _tracking(nodule, followed.exams),
            _category(followed, assessed.nodules[nodule.id]) if assessed else None,
            _change(sighting, followed.visits),
            sighting.change.volume_percent,
            sighting.change.doubling_days,
            _earlier_self(nodule, sighting, followed.visits),
            tuple(_nodule_remarks(followed, sighting)),
        )
        for row, (number, nodule, sighting) in enumerate(here)
    }
    series = read_source_series(run.unchanged_source(scan_id))
    findings = _findings(scan_id, visit, [sighting for *_, sighting in here])
    review = exam_review(followed, index)
    final = Category(f"By {review['readers']}", review["final_category"])
    return ExamResults(
        Examined(series, findings, visit.read, follow_ups),
        Origin(run.model, run.task, run.region, is_reviewed=bool(review["readers"])),
        _category(followed, assessed.exam, assessed.modifier) if assessed else None,
        final if final.value else None,
        (
            *_exam_remarks(followed, index),
            *[f"A reader's review. {review['review']}"] * bool(review["review"]),
        ),
        cautions=tuple(str(note) for note in followed.notes[index] if note.topic in CAUTIONS),
    )


def _category(followed: FollowedPatient, assessment: Assessment, modifier: str = "") -> Category:
    assert followed.guideline is not None
    name = followed.guideline.name + ", by a reader" * assessment.by_reader
    rule = assessment.rule + " A reader gave the modifier S." * bool(modifier)
    return Category(name, assessment.category, rule)


def _exam_remarks(followed: FollowedPatient, index: int) -> Iterator[str]:
    if followed.guideline:
        exam = followed.assessed[index].exam
        yield from [f"Next step: {exam.next_step}"] * bool(exam.next_step)
        yield from map(str, (*exam.for_human, *exam.notes))
    yield from map(str, followed.notes[index])
    for nodule in followed.course.nodules:
        for sighting in nodule.sightings:
            if sighting.visit == index and sighting.change.kind is ChangeKind.GONE:
                yield f"{nodule.id} is {_change(sighting, followed.visits)}."


def _nodule_remarks(followed: FollowedPatient, sighting: Sighting) -> Iterator[str]:
    yield from map(str, sighting.change.notes)
    if answers := nodule_review(followed, sighting)["reader_answers"]:
        yield f"A reader's answers: {answers}."


def _findings(scan_id: str, visit: Visit, sightings: Sequence[Sighting]) -> Findings:
    """With the sizes that the categories rest on, which may have been measured again."""
    cells = [finding_cells(sighting, visit) for sighting in sightings]
    columns = {n: np.array([each[n] for each in cells], float) for n in MEASURED_NUMBERS}
    for name in (*MEASURED_WORDS, "verdict", "added", "corrected"):
        columns[name] = np.array([each[name] or "" for each in cells], object)
    marks = Marks.of(
        scan_id,
        [sighting.lesion.centre_mm for sighting in sightings],
        diameters_mm=[each["diameter_mm"] for each in cells],
        probabilities=[each["probability"] for each in cells],
        columns={"flagged": True} | columns,
    )
    outlines = {row: o for row, s in enumerate(sightings) if (o := s.lesion.size.outline)}
    return Findings(**vars(marks), limits=visit.findings.limits, outlines=outlines)


def _tracking(nodule: Nodule, exams: Sequence[Exam]) -> Tracking:
    """By where it first counted. Its number would pass to another if a reader rejected it."""
    first = next(sighting for sighting in nodule.sightings if sighting.counted)
    source = exams[first.visit].best.source
    return Tracking(nodule.id, tracking_uid(source.series_uid or source.id, first.lesion.centre_mm))


def _change(sighting: Sighting, visits: Sequence[Visit]) -> str:
    change = sighting.change
    if change.kind is ChangeKind.BASELINE or change.since is None:
        return ""
    word = "with" if change.kind is ChangeKind.NOT_COMPARABLE else "since"
    parts = [f"{change.kind} {word} {_day(visits[change.since])}"]
    if math.isfinite(change.volume_percent):
        parts.append(f"volume {change.volume_percent:+z.0f}%")
    if change.kind is ChangeKind.GROWING and 0 < change.doubling_days < math.inf:
        parts.append(f"doubling in {change.doubling_days:.0f} days")
    return ", ".join(parts)


def _earlier_self(nodule: Nodule, now: Sighting, visits: Sequence[Visit]) -> EarlierSelf | None:
    """In the exam that its change is measured against."""
    for then in filter(None, (nodule.before, *nodule.sightings)):
        if then.visit == now.change.since:
            size, visit = then.lesion.size, visits[then.visit]
            sizes = [f"{size.mean_axis_mm:.1f} mm"] * math.isfinite(size.mean_axis_mm)
            sizes += [f"{size.volume_mm3:,.0f} mm³"] * math.isfinite(size.volume_mm3)
            words = ", ".join(sizes) or "not measured" if then.seen else "not seen"
            caption = f"Earlier, {_day(visit)}: {words}"
            return EarlierSelf(caption, visit.read, then.lesion.centre_mm, size.outline)
    return None


def _day(visit: Visit) -> str:
    return str(visit.date or "an undated exam")
