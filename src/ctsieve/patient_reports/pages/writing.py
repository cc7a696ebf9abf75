"""A patient's page and the index of all patients, from the rows of the report's tables."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ctsieve.core.model_id import ModelId
from ctsieve.patient_reports.pages.pictures import NodulePicture
from ctsieve.patient_reports.pages.plot import volume_plot
from ctsieve.patients.growth import rounded
from ctsieve.patients.guidelines.terms import Guideline
from ctsieve.version import __version__

Row = Mapping[str, Any]

LOBES = {
    "RUL": "right upper lobe",
    "RML": "right middle lobe",
    "RLL": "right lower lobe",
    "LUL": "left upper lobe",
    "LLL": "left lower lobe",
}


def patient_page(
    exams: Sequence[Row],
    nodules: Sequence[Row],
    pictures: Mapping[tuple[str, str], NodulePicture],
    guideline: Guideline,
    model: ModelId,
) -> str:
    """One file that needs no other. `pictures` go by nodule id and scan id."""
    followed = [
        {"id": name, "rows": rows, "place": _place(rows), "plot": volume_plot(rows)}
        for name, rows in _grouped(nodules, "nodule_id").items()
    ]
    followed.sort(key=lambda nodule: int(str(nodule["id"])[1:]))
    page = _templates().get_template("patient.html")
    return page.render(
        exams=exams,
        latest=latest_exam(exams, guideline),
        nodules=followed,
        pictures=pictures,
        caveat=guideline.caveat,
        model=model,
    )


def index_page(
    exams: Sequence[Row],
    nodules: Sequence[Row],
    pages: Mapping[str, str],
    guideline: Guideline,
    model: ModelId,
) -> str:
    """The patients by their latest exam, most urgent first."""
    by_scan = _grouped(nodules, "seriesuid")
    patients = [
        {
            "latest": (latest := latest_exam(rows, guideline)),
            "exams": max(row["exam"] for row in rows),
            "page": pages[name],
            "changes": [row["change"] for row in by_scan.get(latest["seriesuid"], ())],
        }
        for name, rows in _grouped(exams, "patient_id").items()
    ]
    patients.sort(key=lambda each: guideline.by_urgency.index(each["latest"]["category"]))
    return (
        _templates()
        .get_template("index.html")
        .render(patients=patients, guideline=guideline, model=model)
    )


def latest_exam(exams: Sequence[Row], guideline: Guideline) -> Row:
    """The most urgent of those that could be the last, by their day or for want of one."""
    last = max(row["date"] or "" for row in exams)
    rows = [row for row in exams if row["measured"] and row["date"] in (last, None)]
    return min(rows, key=lambda row: guideline.by_urgency.index(row["category"]))


def _place(rows: Sequence[Row]) -> str:
    """Exams that disagree on the lobe leave only the side."""
    lobes, sides = ({row[name] for row in rows if row[name]} for name in ("lobe", "side"))
    if len(lobes) == 1:
        return LOBES[lobes.pop()]
    return f"{sides.pop()} lung" if len(sides) == 1 else "side unknown"


def _grouped(rows: Iterable[Row], column: str) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[column], []).append(row)
    return groups


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: "" if value is None else value,
    )
    templates.globals["version"] = __version__
    templates.filters["mm"] = rounded
    return templates
