"""The rows of exams.csv and nodules.csv."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np

from ctsieve.core.identity import Identity
from ctsieve.io.tables.names import POSITION, SCAN_ID
from ctsieve.measure.columns import (
    FINDING_COLUMNS,
    MEASURED_NUMBERS,
    MEASURED_WORDS,
    POSITION_DECIMALS,
)
from ctsieve.patient_reports.follow_up import FollowedPatient
from ctsieve.patient_reports.job import Row
from ctsieve.patient_reports.standing import guideline_of
from ctsieve.patients.categories import Assessed
from ctsieve.patients.exams import Exam
from ctsieve.patients.following import Sighting
from ctsieve.patients.guidelines.terms import Assessment, months_after
from ctsieve.patients.notes import Note, sentences
from ctsieve.patients.visits import Visit

_WHOSE = ("patient_id", "date", SCAN_ID)
_ASSESSMENT = ("category", "rule", "next_step", "needs_human")
_NEXT = ("recall", "due_date", "category_by")
EXAM_COLUMNS = (
    *_WHOSE,
    *("exam", "measured", "status", "slice_thickness_mm", "kernel", "nodules", "guideline"),
    *(*_ASSESSMENT, "notes", "deciding_nodule", *_NEXT, "modifier", "computed_category"),
    *("final_category", "readers", "review", "seen_in_training", "renewed"),
)
NODULE_COLUMNS = (
    *(*_WHOSE, "nodule_id", *POSITION, *FINDING_COLUMNS),
    *("change", "volume_change_percent", "doubling_days", *_ASSESSMENT),
    *("counted", "verdict", "compared_with", "diameter_change_mm", "repeat_limit_percent"),
    *("doubling_days_low", "doubling_days_high"),
    *("brock_percent", "brock_percent_low", "brock_percent_high"),
    *("notes", *_NEXT, "added", "corrected", "review", "reader_answers", "lobe_by"),
)


def exam_row(
    patient_id: str,
    exam: Exam,
    scan: Identity,
    assessed: Assessed | None,
    notes: Sequence[Note],
    cells: Row,
) -> Row:
    cells = cells | _whose(patient_id, exam.date, scan.source.id) | {"notes": sentences(notes)}
    cells |= {"slice_thickness_mm": _number(scan.slice_thickness_mm, 2), "kernel": scan.kernel}
    if assessed:
        cells |= _assessed(replace(assessed.exam, notes=(*notes, *assessed.exam.notes)))
        cells |= {"deciding_nodule": assessed.leader, "computed_category": assessed.computed}
        cells["modifier"] = assessed.modifier
    return _row(EXAM_COLUMNS, cells)


def nodule_row(
    patient_id: str, followed: FollowedPatient, nodule_id: str, sighting: Sighting, review: Row
) -> Row:
    visit, lesion, change = followed.visits[sighting.visit], sighting.lesion, sighting.change
    exam, assessed = followed.exams[sighting.visit], followed.assessed[sighting.visit]
    cells = finding_cells(sighting, visit)
    cells |= {
        name: _number(value, FINDING_COLUMNS[name])
        for name, value in cells.items()
        if isinstance(value, float)
    }
    position = [_number(value, POSITION_DECIMALS) for value in lesion.centre_mm]
    cells |= _whose(patient_id, exam.date, exam.scan_id) | dict(
        zip(POSITION, position, strict=True)
    )
    if nodule_id in assessed.nodules:
        cells |= _assessed(assessed.nodules[nodule_id])
    else:  # why it could not be followed is a question wherever its exam has one
        asks = not sighting.seen and assessed.exam.for_human
        cells["needs_human" if asks else "notes"] = sentences(change.notes)
    since = None if change.since is None else followed.visits[change.since].date
    low, high = (100 * risk for risk in assessed.risks.get(nodule_id, (math.nan, math.nan)))
    cells |= {
        "nodule_id": nodule_id,
        "counted": sighting.counted,
        "change": change.kind.value,
        "compared_with": since and since.isoformat(),
        "volume_change_percent": _number(change.volume_percent, 1),
        "diameter_change_mm": _number(change.diameter_mm, 2),
        "repeat_limit_percent": _number(change.limit_percent, 1),
        "doubling_days": _number(change.doubling_days, 0),
        "doubling_days_low": _number(change.doubling_range_days[0], 0),
        "doubling_days_high": _number(change.doubling_range_days[1], 0),
        "brock_percent": _number(low, 2) if low == high else None,
        "brock_percent_low": _number(low, 2),
        "brock_percent_high": _number(high, 2),
    }
    return _row(NODULE_COLUMNS, cells | review)


def from_version_1(exams: Sequence[Row], nodules: Sequence[Row]) -> tuple[list[Row], list[Row]]:
    """One patient's stored rows with today's columns. What follows from a category is filled in."""
    grades = {grade.name: grade for grade in guideline_of(exams[0]).categories}

    def migrated(columns: Sequence[str], row: Row) -> Row:
        cells: Row = {"renewed": True}
        if grade := grades.get(row["category"]):
            cells |= {"recall": grade.recall, "category_by": "ctsieve"}
            cells["computed_category"] = grade.name
            if row["date"] and grade.months is not None:
                due = months_after(date.fromisoformat(row["date"]), grade.months)
                cells["due_date"] = due.isoformat()
        return _row(columns, cells | row)

    return [migrated(EXAM_COLUMNS, r) for r in exams], [
        migrated(NODULE_COLUMNS, r) for r in nodules
    ]


def finding_cells(sighting: Sighting, visit: Visit) -> dict[str, Any]:
    """The columns of findings.csv and of a review, with the sizes that the report rests on."""
    lesion = sighting.lesion
    names = (*FINDING_COLUMNS, "verdict", "added", "corrected")
    cells = {name: visit.says(name, lesion) for name in names}
    cells |= {
        n: getattr(lesion.size, n) for n in ("diameter_mm", *MEASURED_NUMBERS, *MEASURED_WORDS)
    }
    cells["probability"] = visit.probability(lesion)
    cells |= {name: bool(cells[name]) for name in ("flagged", "added", "corrected")}
    return {
        n: value.item() if isinstance(value, np.generic) else value for n, value in cells.items()
    }


def _whose(patient_id: str, day: date | None, scan_id: str) -> Row:
    return {"patient_id": patient_id, "date": day and day.isoformat(), SCAN_ID: scan_id}


def _assessed(assessment: Assessment) -> Row:
    return {
        "category": assessment.category,
        "rule": assessment.rule,
        "next_step": assessment.next_step,
        "needs_human": sentences(assessment.for_human, " | "),
        "notes": sentences(assessment.notes),
        "recall": assessment.recall,
        "due_date": assessment.due and assessment.due.isoformat(),
        "category_by": "reader" if assessment.by_reader else "ctsieve",
    }


def _number(value: float | None, decimals: int) -> float | None:
    """Adding 0 turns -0.0 into 0.0."""
    if value is None or not math.isfinite(value):
        return None
    return float(np.round(value, decimals)) + 0 if decimals else round(value)


def _row(columns: Sequence[str], cells: dict[str, Any]) -> Row:
    return {name: None if cells.get(name) == "" else cells.get(name) for name in columns}
