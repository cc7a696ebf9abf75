"""The table of `--patients`, and the same columns in a data set's scans.csv."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any
from unicodedata import normalize

from ctsieve.io.scan_lists import patients_of
from ctsieve.io.tables import Table
from ctsieve.io.tables.names import SCAN_ID, key
from ctsieve.patient_reports.dates import BLANKS, read_dates

Facts = dict[str, Any]  # `patient_id`, `date`, `same_person` and the fields of `Person`, if given

OLDEST = 120
SAME_PERSON = "same_person"
DATE_NAMES = ("date", "study_date", "exam_date", "scan_date", "acquisition_date", "series_date")

_YES_NO = {
    **dict.fromkeys(("yes", "y", "true", "1"), True),
    **dict.fromkeys(("no", "n", "false", "0"), False),
}
_SEXES = {
    **dict.fromkeys(("f", "female", "woman", "w"), True),
    **dict.fromkeys(("m", "male", "man"), False),
    **dict.fromkeys(("o", "other", "u", "x"), None),
}
_AGE = re.compile(r"(\d{1,3}(?:[.,]\d+)?(?:e\+\d\d?)?)\s*(?:y|yr|yrs|years?)?", re.IGNORECASE)
_DATED = re.compile(r"(?<![a-z])(?:date|datum)|Date|DATE")
_NAMES_SOMEBODY = re.compile(
    r"(id|ids|nr|no|number|code)$|pseudonym|mrn|patient|subject|participant"
)
_NODULE_IDS = re.compile(r"(?:N\d+[\s,;]*)+")


def _word(words: Mapping[str, bool | None]) -> Callable[[str], bool | None]:
    return lambda cell: words[normalize("NFKC", cell).casefold().removesuffix(".0").rstrip(".")]


def _age(cell: str) -> float:
    found = _AGE.fullmatch(cell)
    if found is None or (age := float(found[1].replace(",", "."))) > OLDEST:
        raise KeyError(cell)
    return age


def _spiculated(cell: str) -> bool | tuple[str, ...] | None:
    if _NODULE_IDS.fullmatch(cell.upper()):
        return tuple(re.findall(r"N\d+", cell.upper()))
    return _word(_YES_NO)(cell)


# For each field of `Person`: its column's names, how to read a cell, and what a cell should hold.
_PERSON: dict[str, tuple[tuple[str, ...], Callable[[str], Any], str]] = {
    "age": (("age", "age_years", "patient_age"), _age, "the age in years"),
    "female": (("sex", "gender", "patient_sex"), _word(_SEXES), "female or male"),
    "family_history": (("family_history",), _word(_YES_NO), "yes or no"),
    "emphysema": (("emphysema",), _word(_YES_NO), "yes or no"),
    "high_risk": (("risk",), _word({"high": True, "low": False}), "low or high"),
    "spiculated": (("spiculation", "spiculated"), _spiculated, "yes, no, or ids like N1 N3"),
}


def facts_by_row(table: Table) -> list[Facts]:
    """What each row says. A blank cell says nothing."""
    columns: dict[str, list[Any]] = {
        "patient_id": [cell or None for cell in table.texts("patient_id", required=False)]
    }
    if name := next(filter(table.has, DATE_NAMES), None):
        columns["date"] = read_dates(table, name)
    if table.has(SAME_PERSON):
        columns[SAME_PERSON] = _cells(table, SAME_PERSON, _word(_YES_NO), "yes or no")
    for field, (names, read, expected) in _PERSON.items():
        if name := next(filter(table.has, names), None):
            columns[field] = _cells(table, name, read, expected)
    return [
        {field: values[row] for field, values in columns.items() if values[row] is not None}
        for row in range(len(table))
    ]


def facts_by(table: Table, column: str) -> dict[str, Facts]:
    """By scan or by patient, as `column` says. Rows may repeat each other, but not disagree."""
    if column == SCAN_ID:
        patients_of(table)  # refuses ids that a spreadsheet has rounded
    known: dict[str, Facts] = {}
    for row, (name, facts) in enumerate(zip(table.texts(column), facts_by_row(table), strict=True)):
        earlier = known.setdefault(name, {})
        if any(earlier.setdefault(field, value) != value for field, value in facts.items()):
            remedy = "Correct one" if column == SCAN_ID else f"Name each row's scan in {SCAN_ID}"
            raise table.error(row, column, f"is in an earlier row with other values. {remedy}.")
    return known


def unread_date_column(table: Table) -> str | None:
    """A column that seems to give the scans' dates, under a name that is not looked for."""
    if any(map(table.has, DATE_NAMES)):
        return None
    alike = (name for name in table.header if _DATED.search(name) and "birth" not in key(name))
    return next(alike, None)


def unread_id_column(table: Table) -> str | None:
    """A column that seems to name the patients, and is not read."""
    known = (
        SCAN_ID,
        "patient_id",
        *DATE_NAMES,
        *(n for names, *_ in _PERSON.values() for n in names),
    )
    read = {table.find(name) for name in known}
    unread = [name for column, name in enumerate(table.header) if column not in read]
    if table.has("patient_id"):  # which is then likely to hold the ids that these should replace
        return next((name for name in unread if re.search("pseudo|anon|newid", key(name))), None)
    return next((name for name in unread if _NAMES_SOMEBODY.search(key(name))), None)


def _cells(table: Table, name: str, read: Callable[[str], Any], expected: str) -> list[Any]:
    values = []
    for row, cell in enumerate(table.texts(name, required=False)):
        try:
            values.append(None if cell.lower() in BLANKS else read(cell))
        except KeyError as error:
            problem = f"is not understood. Write {expected}, or leave it blank."
            raise table.error(row, name, problem) from error
    return values
