"""A patient's page and the index of all patients, from the rows of the report's tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ctsieve.patient_reports.job import ReportSetup, Row
from ctsieve.patient_reports.pages.pictures import NodulePicture
from ctsieve.patient_reports.pages.plot import size_plot
from ctsieve.patient_reports.standing import WORRYING, Standing, grouped
from ctsieve.patients.growth import rounded
from ctsieve.patients.guidelines import guideline_named
from ctsieve.patients.notes import Note
from ctsieve.verdicts import Verdicts
from ctsieve.version import __version__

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
    setup: ReportSetup,
    *,
    earlier: str = "",
) -> str:
    """One file that needs no other. `pictures` go by nodule id and scan id.

    The nodules that are still open come first, the most suspicious at the top. `earlier` is the
    page that this one takes the place of, if that has pictures which this one lacks.
    """
    standing = Standing(exams, nodules)
    by_id = grouped(nodules, "nodule_id")
    names = dict.fromkeys([*(row["nodule_id"] for row in standing.open_nodules), *by_id])
    places = {name: _place(by_id[name]) for name in names}
    return _rendered(
        "patient.html",
        setup,
        standing=standing,
        summary=standing.row(),
        guideline=standing.guideline,
        places=places,
        nodules=[{"id": n, "rows": by_id[n], "plot": size_plot(by_id[n])} for n in names],
        pictures=pictures,
        earlier=earlier,
    )


def index_page(
    patients: Sequence[Standing],
    pages: Mapping[str, str],
    setup: ReportSetup,
    verdicts: Verdicts | None,
    warnings: Sequence[Note],
) -> str:
    """The patients by their highest open category, most urgent first."""
    return _rendered(
        "index.html",
        setup,
        patients=[(each, each.row()) for each in sorted(patients, key=lambda p: p.sort_key)],
        pages=pages,
        guideline=guideline_named(setup.guideline),
        verdicts=verdicts,
        warnings=warnings,
    )


def _rendered(template: str, setup: ReportSetup, **values: Any) -> str:
    page = _templates().get_template(template)
    return page.render(model=setup.run_model, point=setup.point, **values)


def _place(rows: Sequence[Row]) -> str:
    """A reader's lobe decides. Otherwise exams that disagree on the lobe leave only the side."""
    told = [r["lobe"] for r in rows if r["lobe"] and r["lobe_by"] == "reader"]
    lobes, sides = ({row[name] for row in rows if row[name]} for name in ("lobe", "side"))
    if told:
        return f"{LOBES[told[-1]]} (by a reader)"
    if len(lobes) == 1:
        return LOBES[lobes.pop()]
    return f"{sides.pop()} lung" if len(sides) == 1 else "side unknown"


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
    templates.globals |= {"version": __version__, "WORRYING": WORRYING}
    templates.filters["mm"] = rounded
    return templates
