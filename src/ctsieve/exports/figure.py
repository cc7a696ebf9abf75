"""Figures for print: lesions in three planes, with outlines, scale bars and text as vectors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ctsieve.core.findings import Outline
from ctsieve.core.scan import Scan
from ctsieve.evaluation.plots import new_figure
from ctsieve.exports.drawing import MARGIN_SHARE, Plane, Section, Window, cut_section, field_for
from ctsieve.exports.finding import Finding, caption_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PIXELS, PANEL_INCHES, CAPTION_INCHES, DOTS_PER_INCH = 600, 2.0, 0.25, 300
LABEL_BOX = {"facecolor": "black", "alpha": 0.5, "pad": 1, "linewidth": 0}


@dataclass(frozen=True, eq=False)
class FigureRow:
    """One lesion in one exam. It keeps its sections, and so lets the scan go."""

    caption: str
    sections: dict[Plane, Section]

    @staticmethod
    def cut(
        caption: str, scan: Scan, centre_mm: ArrayLike, outline: Outline | None, field_mm: float
    ) -> FigureRow:
        sections = {
            plane: cut_section(scan, centre_mm, outline, plane, field_mm=field_mm, pixels=PIXELS)
            for plane in Plane
        }
        return FigureRow(caption, sections)

    @staticmethod
    def of(finding: Finding, field_mm: float | None = None) -> FigureRow:
        place = finding.scan, finding.centre_mm, finding.outline
        field_mm = field_mm or field_for(finding.diameter_mm)
        return FigureRow.cut(caption_of(finding.values), *place, field_mm)


def lesion_figure(rows: Sequence[FigureRow], windows: Sequence[Window] = (Window.LUNG,)) -> Figure:
    """A band for each row, under its caption, with a line of three planes for each window."""
    band_inches = PANEL_INCHES * len(windows) + CAPTION_INCHES
    figure = new_figure(PANEL_INCHES * len(Plane), band_inches * len(rows), DOTS_PER_INCH)
    for band, row in zip(figure.subfigures(len(rows), squeeze=False).flat, rows, strict=True):
        band.suptitle(row.caption, x=0.01, ha="left", fontsize=9, parse_math=False)
        panels = band.subplots(len(windows), len(Plane), squeeze=False)
        for line, window in zip(panels, windows, strict=True):
            for axes, (plane, section) in zip(line, row.sections.items(), strict=True):
                _draw(axes, section, window, plane.name.capitalize())
    return figure


def _draw(axes: Axes, section: Section, window: Window, label: str) -> None:
    width = section.field_mm
    axes.imshow(
        section.grey(window),
        "gray",
        vmin=0,
        vmax=255,
        extent=(0, width, width, 0),
        interpolation="none",
    )
    if section.inside.any() and not section.inside.all():
        places = (np.arange(len(section.hu)) + 0.5) * width / len(section.hu)
        colour = np.divide([section.colour], 255)
        axes.contour(places, places, section.inside, [0.5], colors=colour, linewidths=0.7)
    left, bottom = MARGIN_SHARE * width, (1 - MARGIN_SHARE) * width
    bar = axes.barh(bottom, section.bar_mm, width / 70, left, color="white")
    bar[0].set(edgecolor="black", linewidth=0.4)
    for text, height, align in (
        (f"{section.bar_mm} mm", bottom - width / 50, "bottom"),
        (label, left, "top"),
    ):
        axes.text(left, height, text, color="white", fontsize=7, va=align, bbox=LABEL_BOX)
    axes.set(xlim=(0, width), ylim=(width, 0))
    axes.set_axis_off()
