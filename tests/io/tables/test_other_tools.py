import json

import numpy as np
import pytest

from ctsieve import InputError, read_marks
from ctsieve.geometry.coordinates import converted_to_lps
from ctsieve.io.scan_lists import read_scan_list
from tests.small_datasets import save_text

ITEMS = [
    {"image": "x\\1.2.3.nii.gz", "box": [[1, 2, 3, 4, 5, 6]], "label": [0], "label_scores": [0.9]},
    {"image": "healthy/007.mhd", "box": [], "label": [], "label_scores": []},
]


def save_json(path, document):
    return save_text(path, json.dumps(document))


def markups(path, *parts, frame="LPS"):
    return save_json(path, {"markups": [{"coordinateSystem": frame, **part} for part in parts]})


def points(*positions):
    return [{"position": position} for position in positions]


@pytest.mark.parametrize("document", [ITEMS, {"training": ITEMS[:1], "validation": ITEMS[1:]}])
def test_monai(tmp_path, document):
    path = save_json(tmp_path / "result.json", document)
    marks = read_marks(path, need=["probability"])
    assert (marks.scan_ids.tolist(), marks.centres_mm.tolist()) == (["1.2.3"], [[1, 2, 3]])
    assert (marks.diameters_mm[0], marks.probabilities[0]) == (5, 0.9)
    assert list(read_scan_list(path)) == ["1.2.3", "007"]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([ITEMS[0] | {"box": [[1, 2, 3, -4, 5, 6]]}], "not corners"),
        ([ITEMS[0] | {"label_scores": []}], "1 boxes but 0 scores"),
        ([ITEMS[0] | {"box": [[1, 2, 3]]}], r"at 0\.box\.0"),
        ({"name": "other"}, "no `training`"),
    ],
)
def test_wrong_monai(tmp_path, document, message):
    with pytest.raises(InputError, match=message):
        read_marks(save_json(tmp_path / "result.json", document))


@pytest.mark.parametrize(("frame", "sign"), [("LPS", 1), ("RAS", -1)])
def test_slicer_points_lines_and_boxes(tmp_path, frame, sign):
    unplaced = {"position": "", "positionStatus": "undefined"}
    path = markups(
        tmp_path / "1.2.3.mrk.json",
        {"type": "Fiducial", "controlPoints": [*points([1, 2, 3]), unplaced]},
        {"type": "Line", "controlPoints": points([0, 0, 5], [6, 8, 5])},
        {"type": "ROI", "center": [7000, 8000, 9000], "size": [3e3] * 3, "coordinateUnits": "um"},
        frame=frame,
    )
    marks = read_marks(path)
    assert set(marks.scan_ids) == {"1.2.3"}
    assert (marks.centres_mm * (sign, sign, 1)).tolist() == [[1, 2, 3], [3, 4, 5], [7, 8, 9]]
    np.testing.assert_equal(marks.diameters_mm, [np.nan, 10, 3])
    with pytest.raises(InputError, match="in LPS already"):
        converted_to_lps(marks, "ras")


def test_a_curve_is_not_taken_for_points(tmp_path):
    with pytest.raises(InputError, match=r"markups\.0\.type"):
        read_marks(markups(tmp_path / "a.mrk.json", {"type": "Curve"}))


@pytest.mark.parametrize(("frame", "x"), [("0", -1), ("RAS", -1), ("1", 1), ("LPS", 1)])
def test_fcsv(tmp_path, frame, x):
    rows = 'n0,1,2,3,0,0,0,1,1,1,0,"F,1",,,2,0', "n1,0,0,0,0,0,0,1,1,1,0,F-2,,,0,0"
    marks = read_marks(save_text(tmp_path / "a.fcsv", f"# CoordinateSystem = {frame}", *rows))
    assert marks.centres_mm.tolist() == [[x, 2 * x, 3]]
    assert marks.columns["label"].tolist() == ["F,1"]


@pytest.mark.parametrize("first", ["# version = 4", "# CoordinateSystem = 2"])
def test_fcsv_without_a_frame_is_refused(tmp_path, first):
    with pytest.raises(InputError, match="RAS or LPS"):
        read_marks(save_text(tmp_path / "a.fcsv", first, "n0,1,2,3"))


def test_a_folder_of_markups(tmp_path):
    for name in "ab":
        markups(
            tmp_path / f"{name}.mrk.json", {"type": "Fiducial", "controlPoints": points([1] * 3)}
        )
    assert read_marks(tmp_path).scan_ids.tolist() == ["a", "b"]
