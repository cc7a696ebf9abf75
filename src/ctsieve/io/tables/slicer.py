"""3D Slicer's markups files. They name no scan, so the file's own name is the scan's id."""

import csv
import io
import math
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ctsieve.core.errors import InputError
from ctsieve.core.marks import FRAME
from ctsieve.io.tables.names import DIAMETER, POSITION, SCAN_ID, without_suffix
from ctsieve.io.tables.numbers import read_numbers
from ctsieve.io.tables.source import read_json, read_text
from ctsieve.io.tables.table import Table

# Rows that were turned into LPS on reading say so here, lest they be turned a second time.
_HEADER = (SCAN_ID, *POSITION, DIAMETER, "label", "description", FRAME)
_SIGNS = {"LPS": (1, 1, 1), "RAS": (-1, -1, 1)}
_FCSV_FRAMES = {"0": "RAS", "RAS": "RAS", "1": "LPS", "LPS": "LPS"}
_FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
_UNITS_MM = {"mm": 1.0, "um": 0.001}

Point = tuple[float, float, float]


@dataclass(frozen=True)
class _ControlPoint:
    position: Point | Literal[""] | None = None
    positionStatus: str = "defined"
    label: str = ""
    description: str = ""


@dataclass(frozen=True)
class _Markup:
    type: Literal["Fiducial", "Line", "ROI"]
    coordinateSystem: Literal["LPS", "RAS"]
    coordinateUnits: Literal["mm", "um"] | tuple[Literal["mm", "um"], str, str] = "mm"
    controlPoints: list[_ControlPoint] = field(default_factory=list)
    center: Point | None = None
    size: Point | None = None


@dataclass(frozen=True)
class _Document:
    markups: list[_Markup]


def read_markups(path: Path) -> Table:
    """A row per point of a list; per line, at its middle and of its length; and per ROI."""
    document = read_json(path, _Document, "a 3D Slicer file of point lists, lines or ROIs")
    rows = []
    for markup in document.markups:
        units = markup.coordinateUnits
        unit_mm = _UNITS_MM[units if isinstance(units, str) else units[0]]
        for centre, diameter, point in _marks(markup, path):
            lps = np.multiply(centre, _SIGNS[markup.coordinateSystem]) * unit_mm + 0.0
            rows.append([*lps, diameter * unit_mm, point.label, point.description])
    return _table(path, rows)


def _marks(markup: _Markup, path: Path) -> list[tuple[Any, float, _ControlPoint]]:
    placed = [point for point in markup.controlPoints if point.positionStatus == "defined"]
    positions = [point.position for point in placed if isinstance(point.position, tuple)]
    if len(positions) == len(placed):
        if markup.type == "Fiducial":
            return [(point.position, math.nan, point) for point in placed]
        if markup.type == "Line" and len(placed) == 2:
            return [(np.mean(positions, axis=0), math.dist(*positions), placed[0])]
        if markup.type == "ROI" and markup.center and markup.size:
            return [(markup.center, sum(markup.size) / 3, (*placed, _ControlPoint())[0])]
    raise InputError(
        f"{path}: a markup of type {markup.type} lacks a position or a size. Finish placing it "
        "in Slicer, or delete it."
    )


def read_fcsv(path: Path) -> Table:
    """A row per point of Slicer's older format."""
    lines = io.StringIO(read_text(path), newline=None).readlines()
    stated = {
        found[1].lower(): found[2].strip()
        for line in lines
        if (found := re.match(r"#\s*(\w+)\s*=(.*)", line))
    }
    frame = _FCSV_FRAMES.get(stated.get("coordinatesystem", "").strip(", ").upper())
    if frame is None:
        raise InputError(
            f"{path}: does not say whether its points are RAS or LPS. Save it again in Slicer, "
            "or add the line `# CoordinateSystem = LPS` (or RAS) at the top."
        )
    header = [name.strip() for name in stated.get("columns", _FCSV_COLUMNS).split(",")]
    body = {n: line for n, line in enumerate(lines, 1) if line.strip() and line[0] != "#"}
    try:
        cells = [(next(csv.reader([line])) + [""] * len(header)) for line in body.values()]
    except csv.Error as error:
        raise InputError(f"{path}: is not CSV ({error}). Save it again in Slicer.") from error
    points = Table.of(header, (row[: len(header)] for row in cells), str(path))
    points = replace(points, row_numbers=np.array(list(body), np.int64))
    # Slicer 5 writes each point's status after the named columns; only 2 means placed.
    points = points.take(np.array([row[len(header)] in ("", "2") for row in cells], bool))
    lps = np.column_stack(read_numbers(points, POSITION)) * _SIGNS[frame] + 0.0
    texts = zip(*(points.texts(name, required=False) for name in ("label", "desc")), strict=True)
    return _table(path, [[*at, None, *text] for at, text in zip(lps, texts, strict=True)])


def _table(path: Path, rows: list[list[Any]]) -> Table:
    scan_id = without_suffix(path.name)
    table = Table.of(_HEADER, ([scan_id, *row, "lps"] for row in rows), str(path))
    return replace(table, row_numbers=table.row_numbers - 1, row_word="mark")
