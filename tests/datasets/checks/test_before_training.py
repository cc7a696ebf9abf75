from dataclasses import replace

import numpy as np
import pytest

from ctsieve import Dataset, InputError, Marks, load_recipe, read_dataset, read_scan
from ctsieve.datasets.checks import check_case, check_dataset
from tests.small_datasets import NODULE, two_scans

MIRRORED = (-12.0, -9.0, 120.0)


@pytest.fixture
def cases(tmp_path):
    return read_dataset(two_scans(tmp_path)).cases


def check(*cases):
    check_dataset(Dataset(cases), load_recipe())


def test_a_sound_data_set_passes_in_silence(cases, caplog):
    check(*cases)
    for case in cases:
        check_case(case, read_scan(case.source))
    assert not caplog.text


@pytest.mark.parametrize(
    ("first", "second", "warning"),
    [
        ({"fold": "2"}, {"fold": "6", "patient_id": "P1"}, "P1 is in two folds (2 and 6)"),
        ({"split": "test"}, {"patient_id": "P1"}, "both in the test split and outside"),
        ({"lesions": Marks.of("a", [NODULE], diameters_mm=1.0)}, {}, "in millimetres?"),
        ({"lesions": Marks.of("a", [NODULE, NODULE])}, {}, "listed twice in a"),
        ({"candidates": Marks.of("a", [(0, 0, 100)])}, {}, "reach 0 of 1 lesions"),
        ({"fully_annotated": False}, {"fully_annotated": False}, "none gives negatives"),
    ],
)
def test_warnings(cases, caplog, first, second, warning):
    check(replace(cases[0], **first), replace(cases[1], **second))
    assert warning in caplog.text


@pytest.mark.parametrize("label", [0, 1])
def test_true_candidates_count_as_lesions(cases, caplog, label):
    listed = Marks.of("a", [NODULE], columns={"class": [label]})
    check(replace(cases[0], lesions=Marks.empty(), candidates=listed))
    assert ("counts as healthy" in caplog.text) == (label == 0)


def test_leaks_into_the_test_split_are_errors(cases):
    a, b = replace(cases[0], split="test"), cases[1]
    with pytest.raises(InputError, match="P1 and p1 look like one"):
        check(a, replace(b, patient_id="p1"))
    with pytest.raises(InputError, match="List it once"):
        check(a, replace(b, source=a.source))


def test_a_missing_image_is_an_error(cases):
    cases[1].source.path.unlink()
    with pytest.raises(InputError, match=r"no such file or folder: .*b\.nii"):
        check(*cases)


def test_candidates_in_another_frame_are_an_error(cases):
    with pytest.raises(InputError, match="one table is in RAS"):
        check(replace(cases[0], candidates=Marks.of("a", [MIRRORED])))


@pytest.mark.parametrize(
    ("point", "message"),
    [(MIRRORED, "--coordinates ras"), ((28, 26, 10), "a: .*--coordinates voxel")],
)
def test_lesions_in_another_frame_are_an_error(cases, point, message):
    with pytest.raises(InputError, match=message):
        check_case(replace(cases[0], lesions=Marks.of("a", [point])), read_scan(cases[0].source))


def test_a_lesion_in_air_is_a_warning(cases, caplog):
    check_case(replace(cases[1], lesions=cases[0].lesions), read_scan(cases[1].source))
    assert "lies in air" in caplog.text


def test_only_a_few_candidates_may_lie_outside(cases, caplog):
    scan, points = read_scan(cases[0].source), np.array([(0, 0, 90)] + [NODULE] * 39)
    check_case(replace(cases[0], candidates=Marks.of("a", points)), scan)
    assert "1 of 40 candidates lie outside" in caplog.text
    check_case(replace(cases[0], candidates=Marks.of("a", points[:4])), scan)  # as if it were cut
    assert "1 of 4 candidates lie outside" in caplog.text
    with pytest.raises(InputError, match="the candidates of a: 1 of 2 points"):
        check_case(replace(cases[0], candidates=Marks.of("a", points[:2])), scan)
