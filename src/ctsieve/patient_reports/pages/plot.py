"""The geometry of a nodule's plot of size against date. The template draws it as SVG."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

from ctsieve.patients.growth import ChangeKind

LEFT, RIGHT, TOP, BOTTOM = 62, 232, 18, 128  # of the axes, in a picture of 260 x 150
LABEL_WIDTH = 50


class Plotted(NamedTuple):
    """`power` takes a ratio of volumes to a ratio of these sizes. With 0, there are no bands."""

    column: str
    title: str
    power: float


VOLUME = Plotted("volume_mm3", "Volume, mm³", 1)
DIAMETER = Plotted("mean_axis_mm", "Mean diameter, mm", 1 / 3)
SOLID_PART = Plotted("solid_mm", "Solid part, mm", 0)


@dataclass(frozen=True)
class Point:
    """`band` is the top and bottom of what the compared size could measure if unchanged."""

    x: float
    y: float
    label: str
    band: tuple[float, float] | None
    by_reader: bool


@dataclass(frozen=True)
class Plot:
    title: str
    points: list[Point]
    ticks: list[tuple[float, str]]


def size_plot(rows: Sequence[Mapping[str, Any]]) -> Plot | None:
    """From a nodule's rows of nodules.csv. None unless it has a size, and two dated rows.

    What a reader rejected is left out. A reader's axes have no volume, so the plot is then of the
    mean diameter, as the figures of growth are. If only a solid part grew, it is of that.
    """
    rows = [row for row in rows if row["date"] and row["change"] != ChangeKind.REJECTED]
    quantity = VOLUME
    if any(row["change"] == ChangeKind.GROWING and not row["doubling_days"] for row in rows):
        quantity = SOLID_PART
    elif any(row["mean_axis_mm"] and not row["volume_mm3"] for row in rows):
        quantity = DIAMETER
    rows = [r for r in rows if r[quantity.column] is not None or r["change"] == ChangeKind.GONE]
    sizes = [row[quantity.column] or 0 for row in rows]
    if len(rows) < 2 or not any(sizes):
        return None
    days = [date.fromisoformat(row["date"]).toordinal() for row in rows]
    bands = [_band(row, size, quantity.power) for row, size in zip(rows, sizes, strict=True)]
    highest = max(*sizes, *(band[0] for band in bands if band))
    power = 10 ** math.floor(math.log10(highest / 4))
    step = next(power * n for n in (1, 2, 5, 10) if 4 * power * n >= highest)
    count = math.ceil(highest / step)

    def height(size: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * size / (count * step), 1)

    points, labelled = [], -math.inf
    for row, day, size, band in zip(rows, days, sizes, bands, strict=True):
        share = (day - days[0]) / (days[-1] - days[0]) if days[-1] > days[0] else 0.5
        x = round(LEFT + (RIGHT - LEFT) * share, 1)
        room = x - labelled >= LABEL_WIDTH and (row is rows[-1] or RIGHT - x >= LABEL_WIDTH)
        labelled = x if room else labelled
        bar = (height(band[0]), height(band[1])) if band else None
        points.append(Point(x, height(size), row["date"] * room, bar, bool(row["corrected"])))
    return Plot(
        quantity.title, points, [(height(n * step), f"{n * step:,g}") for n in range(count + 1)]
    )


def _band(row: Mapping[str, Any], size: float, power: float) -> tuple[float, float] | None:
    if row["repeat_limit_percent"] is None or not (size and power):
        return None
    before = size / max(1 + row["volume_change_percent"] / 100, 1e-3) ** power
    slack = (1 + row["repeat_limit_percent"] / 100) ** power
    return before * slack, before / slack
