from datetime import date

import pytest

from ctsieve import InputError
from ctsieve.io.tables import Table
from ctsieve.patient_reports.dates import read_dates
from ctsieve.patient_reports.patient_table import facts_by, facts_by_row, unread_date_column


def dates(*cells):
    return read_dates(Table.of(["date"], [[cell] for cell in cells]), "date")


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-02-03", "20240203", "2024/2/3", "2024.02.03", "2024. 02. 03."),
        *("2024-02-03 00:00:00", "2024-02-03T23:30:00+09:00", "20240203101500", "20240203.0"),
        *("3 Feb 2024", "February 3, 2024", "03-Feb-2024", "3rd February 2024", "03FEB2024"),
    ],
)
def test_a_date_with_one_meaning(cell):
    assert dates(cell, "") == [date(2024, 2, 3), None]


def test_the_column_may_show_the_order():
    assert dates("03/02/2024", "25/02/2024")[0] == date(2024, 2, 3)
    assert dates("03/02/2024 9:30", "2/25/2024")[0] == date(2024, 3, 2)
    assert dates("05.05.2024") == [date(2024, 5, 5)]


@pytest.mark.parametrize(
    "cells",
    [
        ["03/02/2024"],
        ["3. 2. 2024"],
        ["03/02/2024", "2024-02-25"],
        ["03/02/2024", "25.02.2024"],
        ["03/02/2024", "25/02/2024", "02/25/2024"],
    ],
)
def test_an_ambiguous_date_is_never_guessed(cells):
    with pytest.raises(InputError, match=r"row 2.*could mean 2024-02-03 or 2024-03-02"):
        dates(*cells)


@pytest.mark.parametrize(
    "cell",
    [
        *("03/02/24", "240203", "45325", "2024", "2024-02", "Feb 2024", "2024-02-30"),
        *("03022024", "2024-13-02", "3/2 2024", "soon"),
    ],
)
def test_what_is_no_whole_date(cell):
    with pytest.raises(InputError, match="row 2, column date"):
        dates(cell)


def test_what_the_guidelines_need():
    header = ["Age", "Sex", "Family history", "emphysema", "risk", "spiculation"]
    rows = [["062Y", "F", "Yes", "0.0", "High", "n1, N3"], ["", "other", "n/a", "", "", "no"]]
    assert facts_by_row(Table.of(header, rows)) == [
        {"age": 62, "female": True, "family_history": True, "emphysema": False}
        | {"high_risk": True, "spiculated": ("N1", "N3")},
        {"spiculated": False},
    ]


@pytest.mark.parametrize(("name", "cell"), [("sex", "1"), ("age", "1961"), ("emphysema", "-1")])
def test_a_code_is_not_guessed(name, cell):
    with pytest.raises(InputError, match="not understood"):
        facts_by_row(Table.of([name], [[cell]]))


def test_rows_may_not_disagree():
    table = Table.of(["seriesuid", "date"], [["a", "2024-01-01"], ["a", "2024-01-02"]])
    with pytest.raises(InputError, match="row 3"):
        facts_by(table, "seriesuid")


def test_a_date_under_another_name_is_noticed():
    assert unread_date_column(Table.of(["candidates", "birth_date", "CT date"], [])) == "CT date"
