"""The geometry of a nodule's plot of volume against date. The template draws it as SVG."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from ctsieve.patients.growth import ChangeKind

LEFT, RIGHT, TOP, BOTTOM = 62, 232, 18, 128  # of the axes, in a picture of 260 x 150
LABEL_WIDTH = 50


@dataclass(frozen=True)
class Point:
    """`band` is the top and bottom of what the compared volume could measure if unchanged."""

    x: float
    y: float
    label: str
    band: tuple[float, float] | None


@dataclass(frozen=True)
class Plot:
    points: list[Point]
    ticks: list[tuple[float, str]]


def volume_plot(rows: Sequence[Mapping[str, Any]]) -> Plot | None:
    """From a nodule's rows of nodules.csv. None if no dated row has a volume."""
    rows = [
        row
        for row in rows
        if row["date"] and (row["volume_mm3"] or row["change"] == ChangeKind.GONE)
    ]
    if not any(row["volume_mm3"] for row in rows):
        return None
    days = [date.fromisoformat(row["date"]).toordinal() for row in rows]
    bands = [_band_mm3(row) for row in rows]
    highest = max(
        max(row["volume_mm3"] or 0, *(band or (0,))) for row, band in zip(rows, bands, strict=True)
    )
    power = 10 ** math.floor(math.log10(highest / 4))
    step = next(power * n for n in (1, 2, 5, 10) if 4 * power * n >= highest)
    count = math.ceil(highest / step)

    def height(volume_mm3: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * volume_mm3 / (count * step), 1)

    points, labelled = [], -math.inf
    for row, day, band in zip(rows, days, bands, strict=True):
        share = (day - days[0]) / (days[-1] - days[0]) if days[-1] > days[0] else 0.5
        x = round(LEFT + (RIGHT - LEFT) * share, 1)
        room = x - labelled >= LABEL_WIDTH and (row is rows[-1] or RIGHT - x >= LABEL_WIDTH)
        labelled = x if room else labelled
        bar = (height(band[0]), height(band[1])) if band else None
        points.append(Point(x, height(row["volume_mm3"] or 0), row["date"] * room, bar))
    return Plot(points, [(height(n * step), f"{n * step:,g}") for n in range(count + 1)])


def _band_mm3(row: Mapping[str, Any]) -> tuple[float, float] | None:
    if row["repeat_limit_percent"] is None or not row["volume_mm3"]:
        return None
    before_mm3 = row["volume_mm3"] / max(1 + row["volume_change_percent"] / 100, 1e-3)
    slack = 1 + row["repeat_limit_percent"] / 100
    return before_mm3 * slack, before_mm3 / slack
