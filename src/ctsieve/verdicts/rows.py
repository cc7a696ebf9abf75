"""One row of a verdicts file: what one reader says of one place, or of a whole scan."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ctsieve.io.marks import marks_of
from ctsieve.io.tables import Table
from ctsieve.io.tables.names import NUMERIC, POSITION, SCAN_ID, key
from ctsieve.io.tables.numbers import read_numbers
from ctsieve.measure.columns import MEASURED_NUMBERS, MEASURED_WORDS
from ctsieve.store.records import VERDICTS
from ctsieve.verdicts.outlines import outline_of

SAME_PLACE_MM = 1.0
UNKNOWN_DIAMETER_MM = 10.0
LARGEST_SIZE_MM = 500.0
FULLY_READ = "read"
TYPES = ("solid", "part-solid", "ground-glass", "calcified")

CORRECTED_SIZES = ("corrected_long_mm", "corrected_short_mm", "corrected_solid_mm")
CORRECTED = (*CORRECTED_SIZES, "corrected_type")
MEASURED = (*MEASURED_NUMBERS, *MEASURED_WORDS)
_TEXTS = ("reader", "time", "scan_key", "comment", "outline")
# The first eight are those of version 1.
COLUMNS = (
    *(SCAN_ID, *NUMERIC, "verdict", "format_version"),
    *("reader", "time", "scan_key", "comment", "added", *CORRECTED, *MEASURED, "outline"),
)

_VERDICT_WORDS = {
    **{word: word for word in ("", "accept", "reject", "unsure", FULLY_READ)},
    **{"accepted": "accept", "rejected": "reject", "fullyread": FULLY_READ},
}
_TRUTH_WORDS = {
    **dict.fromkeys(("", "0", "00", "no", "false"), False),
    **dict.fromkeys(("1", "10", "yes", "true"), True),  # as a key, 1.0 is 10
}
_TYPE_WORDS = {"": "", **{key(name): name for name in TYPES}}


@dataclass(frozen=True)
class Verdict:
    """A row without `centre_mm` speaks of the whole scan, and its verdict is `read` or blank.

    `corrected` and `measured` hold the filled cells of the columns `CORRECTED` and `MEASURED`, and
    `other` those of the user's own columns. Only an `added` lesion is `measured` and has an
    `outline`, since a run holds those of its findings.
    """

    scan_id: str
    centre_mm: tuple[float, ...] | None
    verdict: str
    diameter_mm: float = math.nan
    probability: float = math.nan
    reader: str = ""
    time: str = ""
    scan_key: str = ""
    comment: str = ""
    outline: str = ""
    added: bool = False
    corrected: Mapping[str, Any] = field(default_factory=dict)
    measured: Mapping[str, Any] = field(default_factory=dict)
    other: Mapping[str, str] = field(default_factory=dict)

    @property
    def radius_mm(self) -> float:
        size = self.corrected.get("corrected_long_mm", self.diameter_mm)
        return (UNKNOWN_DIAMETER_MM if math.isnan(size) else size) / 2

    def apart_mm(self, other: Verdict) -> float:
        if self.centre_mm is None or other.centre_mm is None:
            return 0.0 if self.centre_mm == other.centre_mm else math.inf
        return math.dist(self.centre_mm, other.centre_mm)

    def is_of(self, scan_key: str) -> bool:
        """Whether it may be of the scan with this content. Version 1 recorded none."""
        return not self.scan_key or not scan_key or self.scan_key == scan_key

    def same_subject(self, other: Verdict) -> bool:
        """Whether both are one reader's word on one place."""
        same_scan = self.scan_id == other.scan_id and self.is_of(other.scan_key)
        return same_scan and self.reader == other.reader and self.apart_mm(other) <= SAME_PLACE_MM

    def cells(self) -> dict[str, str]:
        """The filled cells, by column."""
        values = {
            SCAN_ID: self.scan_id,
            **dict(zip(POSITION, self.centre_mm or (), strict=False)),
            **{name: getattr(self, name) for name in (*NUMERIC[3:], "verdict", *_TEXTS)},
            "format_version": VERDICTS.version,
            "added": "1" if self.added else "",
            **self.corrected,
            **self.measured,
        }
        texts = {name: _text(value) for name, value in {**self.other, **values}.items()}
        return {name: text for name, text in texts.items() if text}


def table_of(rows: Sequence[Mapping[str, str]], name: str = "verdicts") -> Table:
    """A table of rows that are given as cells by column."""
    header = list(dict.fromkeys([*COLUMNS, *(column for row in rows for column in row)]))
    return Table.of(header, ([row.get(column, "") for column in header] for row in rows), name)


def verdicts_of(table: Table) -> tuple[Table, list[Verdict]]:
    """The rows that say something, both as they stand in the table and as verdicts."""
    (versions,) = read_numbers(table, ["format_version"], optional=["format_version"])
    VERDICTS.refuse_newer(np.nanmax(versions, initial=0), table.name)
    table.column("verdict")
    said = [table.texts(name, required=False) for name in ("verdict", "comment", *CORRECTED)]
    table = table.take(np.array([any(cells) for cells in zip(*said, strict=True)], bool))
    words = _words(table, "verdict", _VERDICT_WORDS, "Write accept, reject or unsure.")
    places = _places(table, words)
    added = _words(table, "added", _TRUTH_WORDS, "Write 1, or leave it blank.")
    texts = {name: table.texts(name, required=False) for name in _TEXTS}
    _check_outlines(table, texts["outline"])
    corrected, measured, other = _corrections(table), _measurements(table), _other_columns(table)
    return table, [
        Verdict(
            scan_id,
            verdict=words[row],
            added=added[row],
            corrected=_filled(corrected, row),
            measured=_filled(measured, row),
            other=_filled(other, row),
            **places.get(row, {"centre_mm": None}),
            **{name: cells[row] for name, cells in texts.items()},  # type: ignore[arg-type]
        )
        for row, scan_id in enumerate(table.texts(SCAN_ID))
    ]


def _words(table: Table, name: str, known: Mapping[str, Any], remedy: str) -> list[Any]:
    words = [known.get(key(word) or word) for word in table.texts(name, required=False)]
    if None in words:
        raise table.error(words.index(None), name, f"is not understood. {remedy}")
    return words


def _places(table: Table, words: list[str]) -> dict[int, dict[str, Any]]:
    """The position, size and score of each row that speaks of a place."""
    position = zip(*(table.texts(name, required=False) for name in POSITION), strict=True)
    rows = []
    for row, (word, cells) in enumerate(zip(words, position, strict=True)):
        if word == FULLY_READ and any(cells):
            raise table.error(row, "verdict", "speaks of a whole scan. Leave the position blank.")
        if any(cells) or word not in ("", FULLY_READ):
            rows.append(row)
    marks = marks_of(table.take(np.array(rows, np.intp)))
    values = (marks.centres_mm.tolist(), marks.diameters_mm.tolist(), marks.probabilities.tolist())
    return {
        row: {"centre_mm": tuple(centre), "diameter_mm": size, "probability": score}
        for row, centre, size, score in zip(rows, *values, strict=True)
    }


def _corrections(table: Table) -> dict[str, list[Any]]:
    long, short, solid = sizes = read_numbers(table, CORRECTED_SIZES, optional=CORRECTED_SIZES)
    unlikely = f"is no size. Give millimetres above 0 and up to {LARGEST_SIZE_MM:g}."
    faults = [
        *((n, (v <= 0) | (v > LARGEST_SIZE_MM), unlikely) for n, v in enumerate(sizes)),
        (1, ~np.isnan(short) & ~(short <= long), "needs a corrected_long_mm at least as large."),
        (2, solid > long, "is larger than the lesion's corrected_long_mm."),
    ]
    for column, wrong, problem in faults:
        if wrong.any():
            raise table.error(int(wrong.argmax()), CORRECTED_SIZES[column], problem)
    types = _words(table, "corrected_type", _TYPE_WORDS, f"Write one of: {', '.join(TYPES)}.")
    return dict(zip(CORRECTED, [*(values.tolist() for values in sizes), types], strict=True))


def _measurements(table: Table) -> dict[str, list[Any]]:
    names = list(MEASURED_NUMBERS)
    numbers = zip(names, read_numbers(table, names, optional=names), strict=True)
    words = {name: table.texts(name, required=False) for name in MEASURED_WORDS}
    return {name: values.tolist() for name, values in numbers} | words


def _other_columns(table: Table) -> dict[str, list[Any]]:
    known = {table.find(name) for name in COLUMNS}
    named = [(n, name) for n, name in enumerate(table.header) if name and n not in known]
    return {name: table.cells[:, n].tolist() for n, name in named}


def _check_outlines(table: Table, texts: list[str]) -> None:
    for row in (row for row, text in enumerate(texts) if text):
        try:
            outline_of(texts[row])
        except ValueError as error:
            problem = "is damaged. Restore the file, or empty the cell to do without the outline."
            raise table.error(row, "outline", problem) from error


def _filled(columns: Mapping[str, list[Any]], row: int) -> dict[str, Any]:
    return {name: cells[row] for name, cells in columns.items() if _text(cells[row])}


def _text(value: Any) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else str(value).removesuffix(".0")
    return str(value)
