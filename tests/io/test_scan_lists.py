import pytest

from ctsieve import InputError
from ctsieve.io.scan_lists import read_scan_list
from tests.small_datasets import save_text


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["007", "", " 1.2.3 ", "007"], {"007": "007", "1.2.3": "1.2.3"}),
        (["sep=;", "a", "image"], {"a": "a", "image": "image"}),
        (["Scans of 2024", "SeriesUID", "007"], {"007": "007"}),
        (["Patient ID;seriesuid", "P;a", "P;b", ";c"], {"a": "P", "b": "P", "c": "c"}),
    ],
)
def test_lists(tmp_path, lines, expected):
    assert read_scan_list(save_text(tmp_path / "ids.csv", *lines)) == expected


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["My scans", "a", "b"], "row 1.*remark"),
        (["name", "a1", "a2"], "row 1.*header"),
        (["0,a", "1,b"], "several columns"),
        (["seriesuid"], "lists no scans"),
        (["seriesuid", "1.23E+15"], "rounded"),
        (["seriesuid,patient_id", "a,P", "a,Q"], "row 3, column patient_id"),
    ],
)
def test_what_would_change_the_count_is_refused(tmp_path, lines, message):
    with pytest.raises(InputError, match=message):
        read_scan_list(save_text(tmp_path / "ids.csv", *lines))
