import numpy as np
import pytest

from ctsieve import InputError, read_dataset, read_marks
from ctsieve.io.scan_lists import read_scan_list
from tests.small_datasets import HEADER, save_workbook, two_scans

NAMES = HEADER.split(",")
ROWS = [["Nodules, 2024"], [], NAMES, [7, -1.234, 2, 3.5, 6], ["007", "4,5", 5, 6]]


def test_a_sheet_is_read_as_its_csv_would_be(tmp_path):
    rows = [*ROWS[:-1], ["007", 4.5, 5, 6]]
    marks = read_marks(save_workbook(tmp_path / "a.xlsx", notes=[["Ask"]], data=rows, _old=ROWS))
    assert marks.scan_ids.tolist() == ["7", "007"]
    assert marks.centres_mm.tolist() == [[-1.234, 2, 3.5], [4.5, 5, 6]]
    np.testing.assert_equal(marks.diameters_mm, [6, np.nan])


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({"a": ROWS, "b": ROWS}, "'a', 'b' each hold a table"),
        ({"a": []}, "is empty"),
        ({"a": [[], NAMES, ["a", 1, 2, 3, "#DIV/0!"]]}, "row 3, column diameter_mm: '#DIV/0!'"),
        ({"a": '<row><c r="A1"><v>1</v></c><c r="XFD999999"><v>1</v></c></row>'}, "cells"),
    ],
)
def test_what_is_refused(tmp_path, sheets, message):
    with pytest.raises(InputError, match=message):
        read_marks(save_workbook(tmp_path / "a.xlsx", **sheets))


def test_an_id_that_became_a_rounded_number_is_refused(tmp_path):
    with pytest.raises(InputError, match="has rounded"):
        read_scan_list(save_workbook(tmp_path / "a.xlsx", a=[["seriesuid"], [1.2345678e17]]))


def test_a_data_sets_tables_may_be_workbooks(tmp_path):
    for table in two_scans(tmp_path).glob("*.csv"):
        rows = [line.split(",") for line in table.read_text().splitlines()]
        save_workbook(table.with_suffix(".xlsx"), sheet=rows)
        table.unlink()
    cases = read_dataset(tmp_path / "scans.xlsx").cases
    assert [(case.patient_id, len(case.lesions)) for case in cases] == [("P1", 1), ("P2", 0)]
