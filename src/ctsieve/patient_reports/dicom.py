"""An exam's DICOM SR, with each nodule's lobe, tracking UID and category."""

from __future__ import annotations

import io
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydicom import dcmread

from ctsieve.batch.run import Run
from ctsieve.core.findings import Findings
from ctsieve.core.limits import Limit
from ctsieve.core.marks import Marks
from ctsieve.exports.dicom.items import derived_uid
from ctsieve.exports.dicom.series import read_source_series
from ctsieve.exports.dicom.structured_report import write_report
from ctsieve.exports.flagged import Category, Origin, Tracking
from ctsieve.measure.columns import MEASURED_NUMBERS, MEASURED_WORDS
from ctsieve.patient_reports.rows import finding_cells
from ctsieve.patients.assessment import Assessed
from ctsieve.patients.exams import Exam
from ctsieve.patients.following import Course, Nodule
from ctsieve.patients.guidelines.terms import Assessment
from ctsieve.patients.visits import Visit

COLUMNS = (*MEASURED_NUMBERS, *MEASURED_WORDS, "verdict", "added", "corrected")
# Required to be there, but allowed to be empty. The study's description is typed by hand.
EMPTIED = ("PatientName", "PatientBirthDate", "ReferringPhysicianName", "StudyDescription")


def structured_report(
    run: Run,
    exams: Sequence[Exam],
    visits: Sequence[Visit],
    course: Course,
    index: int,
    assessed: Assessed,
    guideline: str,
) -> bytes:
    """Of the nodules that count in the exam `index`."""
    scan_id, visit = exams[index].scan_id, visits[index]
    here = [(n, s) for n in course.nodules for s in n.sightings if s.visit == index and s.counted]
    cells = [finding_cells(sighting, visit) for _, sighting in here]
    marks = Marks.of(
        scan_id,
        [sighting.lesion.centre_mm for _, sighting in here],
        diameters_mm=[each["diameter_mm"] for each in cells],
        probabilities=[each["probability"] for each in cells],
        columns={"flagged": True} | {n: np.array([c[n] for c in cells], object) for n in COLUMNS},
    )
    outlines = {row: o for row, (_, s) in enumerate(here) if (o := s.lesion.size.outline)}
    findings = Findings(
        **vars(marks),
        limits=tuple(Limit(str(note)) for note in assessed.exam.for_human),
        outlines=outlines,
    )
    reviewed = bool((visit.findings.columns["verdict"] != "").any())

    def category(assessment: Assessment) -> Category:
        return Category(guideline, assessment.category, assessment.rule)

    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        write_report(
            path := Path(folder, "report.dcm"),
            findings,
            read_source_series(run.unchanged_source(scan_id)),
            Origin(run.model, run.task, run.region, reviewed),
            tracking={row: _tracking(nodule, exams) for row, (nodule, _) in enumerate(here)},
            categories={row: category(assessed.nodules[n.id]) for row, (n, _) in enumerate(here)},
            exam_category=category(assessed.exam),
        )
        document = dcmread(path)
        for keyword in EMPTIED:
            setattr(document, keyword, "")
        document.save_as(encoded := io.BytesIO())
    return encoded.getvalue()


def _tracking(nodule: Nodule, exams: Sequence[Exam]) -> Tracking:
    """By where it first counted. Its number would pass to another if a reader rejected it."""
    first = next(sighting for sighting in nodule.sightings if sighting.counted)
    place = [round(float(value), 1) for value in first.lesion.centre_mm]
    return Tracking(nodule.id, derived_uid("nodule", exams[first.visit].scan_id, *place))
