import json
import pickle

import numpy as np
import pytest
import SimpleITK as sitk

from ctsieve import InputError, read_marks
from ctsieve.geometry.coordinates import converted_to_lps

# An object in slices 2 to 3, rows 10 to 14 and columns 20 to 28, with a voxel to spare all round.
BOX = [1, 9, 4, 15, 19, 29]
TURN = np.array([[0.8, -0.6, 0], [0.6, 0.8, 0], [0, 0, -1]])


@pytest.fixture
def image():
    array = np.zeros((6, 20, 40), np.uint8)
    array[2:4, 10:15, 20:29] = 1
    image = sitk.GetImageFromArray(array)
    image.SetOrigin((-100, 50, 7))
    image.SetSpacing((0.5, 0.8, 2.5))
    image.SetDirection(TURN.ravel().tolist())
    return image


def prediction(image, **changes):
    geometry = {
        f"itk_{n.lower()}": getattr(image, f"Get{n}")() for n in ("Origin", "Spacing", "Direction")
    }
    boxes = {"pred_boxes": [BOX], "pred_scores": [0.75], "pred_labels": [0], "restore": True}
    return boxes | geometry | changes


def save(path, document):
    path.write_text(json.dumps(document))
    return path


@pytest.mark.parametrize("form", ["one case", "many cases", "folder", "boxes2nii"])
def test_a_box_lies_on_its_object(tmp_path, image, form):
    path = save(tmp_path / "case_7_boxes.json", prediction(image))
    empty = prediction(image, pred_boxes=[], pred_scores=[], pred_labels=[])
    if form == "many cases":
        path = save(tmp_path / "all.json", {"clear": empty, "case_7": prediction(image)})
    elif form == "folder":
        path = save(tmp_path / "clear_boxes.json", empty).parent
    elif form == "boxes2nii":
        save(path, {"1": {"score": 0.75, "label": 0, "box": BOX}})
        with pytest.raises(InputError, match=r"case_7_boxes\.nii\.gz: is missing"):
            read_marks(path)
        sitk.WriteImage(image, tmp_path / "case_7_boxes.nii.gz")
    marks, shapes = read_marks(path), sitk.LabelShapeStatisticsImageFilter()
    shapes.Execute(image)
    assert (marks.scan_ids.tolist(), marks.probabilities.tolist()) == (["case_7"], [0.75])
    np.testing.assert_allclose(marks.centres_mm[0], shapes.GetCentroid(1), atol=1e-3)
    assert marks.diameters_mm[0] == pytest.approx((9 * 0.5 + 5 * 0.8 + 2 * 2.5) / 3)
    with pytest.raises(InputError, match="in LPS already"):
        converted_to_lps(marks, "ras")


def test_the_dots_of_a_uid_come_back(tmp_path, image):
    path = save(tmp_path / "1_3_6_1_4_1_14519_boxes.json", prediction(image))
    assert read_marks(path).scan_ids[0] == "1.3.6.1.4.1.14519"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"restore": False}, "resampled grid"),
        ({"pred_scores": []}, "1 boxes, 0 scores"),
        ({"pred_boxes": [[1, 9, 19, 4, 15, 29]]}, "ends before it begins"),
        ({"itk_origin": None}, "itk_origin"),
    ],
)
def test_boxes_that_cannot_be_placed_are_refused(tmp_path, image, changes, message):
    with pytest.raises(InputError, match=message):
        read_marks(save(tmp_path / "a_boxes.json", prediction(image, **changes)))


def test_a_pickle_is_refused_with_the_way_out(tmp_path, image):
    (tmp_path / "a_boxes.pkl").write_bytes(pickle.dumps(prediction(image)))
    for path in (tmp_path, tmp_path / "a_boxes.pkl"):
        with pytest.raises(InputError, match="into JSON"):
            read_marks(path)


def test_corners_in_voxels_do_not_pass_for_monais_centre_and_size(tmp_path):
    item = {"image": "a.nii.gz", "box": [[250, 300, 80, 262, 311, 86]], "score": [0.9]}
    with pytest.raises(InputError, match="not corners"):
        read_marks(save(tmp_path / "result.json", [item]))
