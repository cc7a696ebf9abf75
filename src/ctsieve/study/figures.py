"""The curves of a study's report."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ctsieve.evaluation.plots import Curve, colour, froc_figure, sweep_figure
from ctsieve.evaluation.summary import Evaluation
from ctsieve.study.results import Study
from ctsieve.study.tables import Row

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Captioned = Iterator[tuple[str, "Figure"]]

_TIER_ONE_COLOURS = ("#555555", "#999999", "#8c6d31", "#6b6ecf")


def against_tier_one(study: Study) -> Captioned:
    curves = [Curve(outcome.arm.name, outcome.test) for outcome in study.outcomes]
    for index, one in enumerate(study.tier_ones):
        if one.evaluation:
            tint = _TIER_ONE_COLOURS[index % len(_TIER_ONE_COLOURS)]
            curves.append(Curve(one.name, one.evaluation, tint, dashed=True))
    yield "FROC on the held-out scans, with 95% bands.", _froc(study, curves)


def training_against_test(study: Study) -> Captioned:
    for index, outcome in enumerate(study.outcomes):
        if outcome.training:
            test = Curve("test", outcome.test, colour(index))
            training = Curve("training", _bandless(outcome.training), colour(index), dashed=True)
            yield outcome.arm.name, _froc(study, [training, test])


def over_views(study: Study, rows: Sequence[Row]) -> Captioned:
    series = _series(rows, "recipe", "views")
    yield "CPM over N, with 95% intervals.", sweep_figure(series, "Views N", log=True)
    for outcome in study.outcomes:
        if len(outcome.by_views) > 1:
            curves = [Curve(f"N = {n}", _bandless(r)) for n, r in outcome.by_views.items()]
            yield outcome.arm.name, _froc(study, curves)


def over_settings(rows: Sequence[Row]) -> Captioned:
    for field in dict.fromkeys(row["field"] for row in rows):
        own = [row for row in rows if row["field"] == field and type(row["value"]) in (int, float)]
        if own:
            label = "Categories K" if field == "experts" else field
            figure = sweep_figure(_series(own, "series", "value"), label)
            yield f"CPM over {label.removeprefix('Categories ')}, with 95% intervals.", figure


def by_group(study: Study) -> Captioned:
    for group in dict.fromkeys(group for o in study.outcomes for group in o.by_group):
        yield group, _froc(study, [Curve(o.arm.name, o.by_group[group]) for o in study.outcomes])


def _froc(study: Study, curves: Sequence[Curve]) -> Figure:
    figure = froc_figure(curves)
    figure.axes[0].set_xlabel(f"False positives per {study.unit}")
    return figure


def _series(rows: Sequence[Row], name: str, setting: str) -> dict[str, list[list[float]]]:
    series: dict[str, list[list[float]]] = {}
    for row in rows:
        point = [row[key] for key in (setting, "cpm", "cpm_lower", "cpm_upper")]
        series.setdefault(row[name], []).append(point)
    return series


def _bandless(result: Evaluation) -> Evaluation:
    return replace(result, resampled=result.resampled[:0])
