"""The rows of exams.csv and nodules.csv."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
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
from ctsieve.patient_reports.job import Row
from ctsieve.patients.assessment import Assessed
from ctsieve.patients.following import Sighting
from ctsieve.patients.guidelines.terms import Assessment
from ctsieve.patients.notes import Note, sentences
from ctsieve.patients.visits import Visit

_WHOSE = ("patient_id", "date", SCAN_ID)
_ASSESSMENT = ("category", "rule", "next_step", "needs_human")
EXAM_COLUMNS = (
    *_WHOSE,
    *("exam", "measured", "status", "slice_thickness_mm", "kernel", "nodules", "guideline"),
    *_ASSESSMENT,
    "notes",
)
NODULE_COLUMNS = (
    *_WHOSE,
    "nodule_id",
    *POSITION,
    *FINDING_COLUMNS,
    *("change", "volume_change_percent", "doubling_days"),
    *_ASSESSMENT,
    *("counted", "verdict", "compared_with", "diameter_change_mm", "repeat_limit_percent"),
    *("doubling_days_low", "doubling_days_high"),
    *("brock_percent", "brock_percent_low", "brock_percent_high"),
)


def exam_row(
    patient_id: str,
    scan: Identity,
    assessment: Assessment | None,
    notes: Iterable[Note],
    **cells: Any,
) -> Row:
    cells |= _whose(patient_id, scan) | _assessed(assessment)
    cells |= {"slice_thickness_mm": _number(scan.slice_thickness_mm, 2), "kernel": scan.kernel}
    return _row(EXAM_COLUMNS, cells | {"notes": sentences(notes)})


def nodule_row(
    patient_id: str,
    scan: Identity,
    nodule_id: str,
    sighting: Sighting,
    visits: Sequence[Visit],
    assessed: Assessed,
) -> Row:
    visit, lesion, change = visits[sighting.visit], sighting.lesion, sighting.change
    cells = finding_cells(sighting, visit)
    cells |= {
        name: _number(value, FINDING_COLUMNS[name])
        for name, value in cells.items()
        if isinstance(value, float)
    }
    position = [_number(value, POSITION_DECIMALS) for value in lesion.centre_mm]
    cells |= _whose(patient_id, scan) | dict(zip(POSITION, position, strict=True))
    cells |= {"needs_human": sentences(change.notes)} | _assessed(assessed.nodules.get(nodule_id))
    since = None if change.since is None else visits[change.since].date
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
    return _row(NODULE_COLUMNS, cells)


def finding_cells(sighting: Sighting, visit: Visit) -> dict[str, Any]:
    """The columns of findings.csv and of a review, with the sizes that the report rests on."""
    lesion = sighting.lesion
    names = (*FINDING_COLUMNS, "verdict", "added", "corrected")
    cells = {name: visit.says(name, lesion) for name in names}
    cells |= {
        n: getattr(lesion.size, n) for n in ("diameter_mm", *MEASURED_NUMBERS, *MEASURED_WORDS)
    }
    known = lesion.row is not None
    cells["probability"] = visit.findings.probabilities[lesion.row] if known else math.nan
    cells["flagged"] = bool(cells["flagged"])
    return {
        n: value.item() if isinstance(value, np.generic) else value for n, value in cells.items()
    }


def _whose(patient_id: str, scan: Identity) -> dict[str, Any]:
    date = scan.date and scan.date.isoformat()
    return {"patient_id": patient_id, "date": date, SCAN_ID: scan.source.id}


def _assessed(assessment: Assessment | None) -> dict[str, str]:
    if assessment is None:
        return {}
    words = assessment.category, assessment.rule, assessment.next_step
    return dict(zip(_ASSESSMENT, (*words, sentences(assessment.for_human, " | ")), strict=True))


def _number(value: float | None, decimals: int) -> float | None:
    """Adding 0 turns -0.0 into 0.0."""
    if value is None or not math.isfinite(value):
        return None
    return float(np.round(value, decimals)) + 0 if decimals else round(value)


def _row(columns: Sequence[str], cells: dict[str, Any]) -> Row:
    return {name: None if cells.get(name) == "" else cells.get(name) for name in columns}
