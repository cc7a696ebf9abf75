"""Check a table's cells, and make verdicts of them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctsieve.io.marks import marks_of
from ctsieve.io.tables import Table
from ctsieve.io.tables.names import POSITION, SCAN_ID, key
from ctsieve.io.tables.numbers import read_numbers
from ctsieve.measure.columns import MEASURED_NUMBERS, MEASURED_WORDS
from ctsieve.store.records import VERDICTS
from ctsieve.verdicts.answers import EXAM_QUESTIONS, NODULE_QUESTIONS, QUESTIONS
from ctsieve.verdicts.outlines import outline_of
from ctsieve.verdicts.rows import (
    COLUMNS,
    CORRECTED,
    CORRECTED_SIZES,
    FULLY_READ,
    LARGEST_SIZE_MM,
    MEASURED,
    SAID,
    TEXTS,
    TYPES,
    Verdict,
)

# Since this version a row is all that its reader says of its place, even if that is nothing.
WHOLE_ROWS_FROM = 3

_VERDICT_WORDS = {
    **{word: word for word in ("", "accept", "reject", "unsure", FULLY_READ)},
    **{"accepted": "accept", "rejected": "reject", "fullyread": FULLY_READ},
}
_TRUTH_WORDS = {
    **dict.fromkeys(("", "0", "00", "no", "false"), False),
    **dict.fromkeys(("1", "10", "yes", "true"), True),  # as a key, 1.0 is 10
}
_TYPE_WORDS = {"": "", **{key(name): name for name in TYPES}}
_MEASURED_IN_2 = (
    *("long_axis_mm", "short_axis_mm", "volume_mm3", "mean_hu", "mean_axis_mm", "solid_mm"),
    *("side", "type", "image_number", "lobe", "size_note"),
)
_NEW_IN_3 = {key(name) for name in (*QUESTIONS, *MEASURED) if name not in _MEASURED_IN_2}


@dataclass(frozen=True, eq=False)
class Parsed:
    """`rows` are those of `table`, as verdicts.

    `notes` are the cells of the rows in which only the user's own columns say something.
    """

    table: Table
    rows: list[Verdict]
    notes: list[dict[str, str]]


def verdicts_of(table: Table) -> Parsed:
    (versions,) = read_numbers(table, ["format_version"], optional=["format_version"])
    newest = np.nanmax(versions, initial=0)
    VERDICTS.refuse_newer(newest, table.name)
    table.column("verdict")
    is_earlier = 0 < newest < 3 and not all(map(table.has, QUESTIONS))
    table = _with_own_columns_named(table, is_earlier=bool(is_earlier))
    withdrawing = (versions >= WHOLE_ROWS_FROM) & _any_filled(table, "time")
    spoken = _any_filled(table, *SAID) | withdrawing
    notes, table = _notes(table.take(~spoken)), table.take(spoken)
    versions = np.nan_to_num(versions[spoken], nan=1).astype(int).tolist()
    words = _words(table, "verdict", _VERDICT_WORDS, "Write accept, reject or unsure.")
    places = _places(table, words)
    added = _words(table, "added", _TRUTH_WORDS, "Write 1, or leave it blank.")
    texts = {name: table.texts(name, required=False) for name in TEXTS}
    _check_outlines(table, texts["outline"])
    groups = {
        "corrected": _corrections(table),
        "answers": _answers(table, places),
        "measured": _measurements(table),
        "other": _own_columns(table),
    }
    fields: dict[str, list[Any]] = {name: _filled(of, len(table)) for name, of in groups.items()}
    fields |= texts
    rows = [
        Verdict(
            scan_id,
            verdict=words[row],
            added=added[row],
            version=versions[row],
            **places.get(row, {"centre_mm": None}),
            **{name: cells[row] for name, cells in fields.items()},
        )
        for row, scan_id in enumerate(table.texts(SCAN_ID))
    ]
    return Parsed(table, rows, notes)


def _with_own_columns_named(table: Table, *, is_earlier: bool) -> Table:
    """A user's column needs a name to be written again, and not one that ctsieve took later."""
    names = (name or f"column_{number}" for number, name in enumerate(table.header, 1))
    header = (f"own_{name}" if is_earlier and key(name) in _NEW_IN_3 else name for name in names)
    return replace(table, header=tuple(header))


def _any_filled(table: Table, *names: str) -> NDArray[np.bool_]:
    columns = [table.texts(name, required=False) for name in names]
    return np.array([any(cells) for cells in zip(*columns, strict=True)], bool)


def _notes(table: Table) -> list[dict[str, str]]:
    ours = {column: name for name in COLUMNS if (column := table.find(name)) is not None}
    named = [ours.get(column, name) for column, name in enumerate(table.header)]
    own = _filled(_own_columns(table), len(table))
    cells = zip(table.cells.tolist(), own, strict=True)
    return [{n: c for n, c in zip(named, row, strict=True) if c} for row, noted in cells if noted]


def _words(table: Table, name: str, known: Mapping[str, Any], remedy: str) -> list[Any]:
    texts = table.texts(name, required=False)
    meanings = {text: known.get(key(text) or text) for text in set(texts)}
    words = [meanings[text] for text in texts]
    if None in words:
        raise table.error(words.index(None), name, f"is not understood. {remedy}")
    return words


def _places(table: Table, words: list[str]) -> dict[int, dict[str, Any]]:
    """The position, size and score of each row that speaks of a place."""
    rows = []
    for row, (word, placed) in enumerate(zip(words, _any_filled(table, *POSITION), strict=True)):
        if word == FULLY_READ and placed:
            raise table.error(row, "verdict", "speaks of a whole scan. Leave the position blank.")
        if placed or word not in ("", FULLY_READ):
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


def _answers(table: Table, places: Mapping[int, object]) -> dict[str, list[Any]]:
    columns = {}
    for name, question in QUESTIONS.items():
        known = {"": "", **{key(word): word for word in question.meanings}}
        known |= {key(f"{word}.0"): word for word in question.meanings if word.isdecimal()}
        if question.meanings.keys() == {"yes", "no"}:
            known |= {
                text: "yes" if truth else "no" for text, truth in _TRUTH_WORDS.items() if text
            }
        words = _words(table, name, known, f"Write one of: {', '.join(question.meanings)}.")
        for row in (row for row, word in enumerate(words) if word):
            if row in places and question not in NODULE_QUESTIONS:
                raise table.error(row, name, "speaks of the exam. Put it in a row without a place.")
            if row not in places and question not in EXAM_QUESTIONS:
                raise table.error(row, name, "speaks of a finding. Give that finding's position.")
        columns[name] = words
    return columns


def _measurements(table: Table) -> dict[str, list[Any]]:
    names = list(MEASURED_NUMBERS)
    numbers = zip(names, read_numbers(table, names, optional=names), strict=True)
    words = {name: table.texts(name, required=False) for name in MEASURED_WORDS}
    return {name: values.tolist() for name, values in numbers} | words


def _own_columns(table: Table) -> dict[str, list[Any]]:
    known = {table.find(name) for name in COLUMNS}
    named = [(n, name) for n, name in enumerate(table.header) if n not in known]
    return {name: table.cells[:, n].tolist() for n, name in named}


def _check_outlines(table: Table, texts: list[str]) -> None:
    for row in (row for row, text in enumerate(texts) if text):
        try:
            outline_of(texts[row])
        except ValueError as error:
            problem = "is damaged. Restore the file, or empty the cell to do without the outline."
            raise table.error(row, "outline", problem) from error


def _filled(columns: Mapping[str, list[Any]], count: int) -> list[Any]:
    """Each row's filled cells, by column."""
    rows: list[dict[str, Any]] = [{} for _ in range(count)]
    for name, cells in columns.items():
        for row, cell in zip(rows, cells, strict=True):
            if cell != "" and cell == cell:  # NaN is blank
                row[name] = cell
    return rows
