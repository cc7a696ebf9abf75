import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctsieve import InputError, Marks, read_marks, write_marks
from ctsieve.io.tables import read_table, write_table
from tests.small_datasets import save_text

ids = st.text("=+-@'\",;# 07a.é", min_size=1, max_size=6).filter(lambda text: text == text.strip())
numbers = st.floats(-1e4, 1e4)


@given(st.lists(st.tuples(ids, numbers, numbers, numbers, st.floats(0, 1)), max_size=5))
def test_marks_survive_a_round_trip(tmp_path_factory, rows):
    marks = Marks.of(
        [row[0] for row in rows], [row[1:4] for row in rows], probabilities=[r[4] for r in rows]
    )
    path = tmp_path_factory.getbasetemp() / "round.csv"
    write_marks(marks, path)
    back = read_marks(path, need=["probability"])
    assert back.scan_ids.tolist() == marks.scan_ids.tolist()
    assert np.array_equal(back.centres_mm, marks.centres_mm)
    assert np.array_equal(back.probabilities, marks.probabilities)


def test_further_columns_keep_their_types(tmp_path):
    columns = {"flagged": [True, False], "class": [1, 0], "hu": [-1.5, np.nan], "code": ["07", "1"]}
    marks = Marks.of("a", np.ones((2, 3)), diameters_mm=[4, np.nan], columns=columns)
    write_marks(marks, tmp_path / "m.csv.gz")
    back = read_marks(tmp_path / "m.csv.gz")
    np.testing.assert_equal({name: v.tolist() for name, v in back.columns.items()}, columns)
    np.testing.assert_equal(back.diameters_mm, [4, np.nan])
    assert [back.columns[name].dtype.kind for name in columns] == list("bifO")


def test_formulas_become_text_and_negative_numbers_stay(tmp_path):
    notes = ["=1+1", "@SUM(A1)", "-2+3", "+cmd", "-1e-05"]
    write_marks(Marks.of("=a", -np.ones((5, 3)), columns={"=note": notes}), tmp_path / "m.csv")
    header, *rows = csv.reader((tmp_path / "m.csv").read_text().splitlines())
    assert header[-1] == "'=note"
    assert rows[0][:2] == ["'=a", "-1.0"]
    assert [row[-1] for row in rows] == ["'=1+1", "'@SUM(A1)", "'-2+3", "'+cmd", "-1e-05"]


def test_positions_get_decimal_points_and_other_cells_stay(tmp_path):
    table = read_table(save_text(tmp_path / "in.csv", "id;x;y;z;readers", "007;-1,5;2;3,25;1,2"))
    write_table(table.with_columns({"probability": [0.5]}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines()[1] == '007,-1.5,2,3.25,"1,2",0.5'


def test_a_name_of_another_format_is_refused(tmp_path):
    with pytest.raises(InputError, match="written as CSV"):
        write_marks(Marks.empty(), tmp_path / "m.json")
