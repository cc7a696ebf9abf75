import json

import numpy as np
import pytest

from ctsieve import InputError, read_dataset
from ctsieve.datasets.layouts import dataset_sources
from tests.small_datasets import NODULE, ball, lung, save_text, save_volume

OTHER = (-15.0, -12.0, 110.0)
MASK = np.where(ball(NODULE, 12) | ball(OTHER, 8), 2, ball((0, 0, 116), 44)).astype(np.uint8)
LIVER = {"labels": {"0": "background", "1": "liver", "2": "cancer"}}


def task(folder, description, image="c_001", mask=MASK, **mask_place):
    save_text(folder / "dataset.json", json.dumps(description))
    save_volume(lung(), folder / "imagesTr" / f"{image}.nii.gz")
    save_text(folder / "imagesTr" / f"._{image}.nii.gz", "a resource fork")
    save_volume(mask, folder / "labelsTr/c_001.nii.gz", **mask_place)
    return folder


@pytest.mark.parametrize(
    ("description", "image"),
    [
        (LIVER, "c_001"),
        ({"labels": {"background": 0, "liver": 1, "Tumor": 2}}, "c_001_0000"),
        ({"labels": {"background": 0, "kidney and masses": [1, 2], "masses": [2]}}, "c_001_0000"),
        ({"labels": {"background": 0, "a": 1, "b": 2}, "lesion_labels": [2]}, "c_001_0000"),
        (LIVER | {"channel_names": {"0": "PET", "1": "CT"}}, "c_001_0001"),
    ],
)
def test_components_of_the_lesion_label_become_lesions(tmp_path, description, image):
    (case,) = read_dataset(task(tmp_path, description, image)).cases
    assert (case.id, case.source.path.name) == ("c_001", f"{image}.nii.gz")
    np.testing.assert_allclose(case.lesions.centres_mm, [OTHER, NODULE], atol=1e-6)
    np.testing.assert_allclose(case.lesions.diameters_mm, [8, 12], atol=0.6)


def test_nndetection_instances_stay_apart_where_they_touch(tmp_path):
    mask = np.zeros_like(MASK)
    mask[4:6, 4:6, 4:6], mask[4:6, 4:6, 6:8] = 1, 2
    root = task(tmp_path / "raw_splitted", {"labels": {"0": "lesion"}}, "c_001_0000", mask)
    (root / "dataset.json").rename(tmp_path / "dataset.json")
    save_text(root / "labelsTr/c_001.json", '{"instances": {"1": 0, "2": 0}}')
    (case,) = read_dataset(tmp_path).cases
    assert case.lesions.centres_mm.tolist() == [[-23.25, -23.25, 109], [-20.25, -23.25, 109]]


def test_folds_ignored_regions_and_test_images(tmp_path):
    task(tmp_path, {"labels": {"background": 0, "ignore": 1, "x": 2}})
    save_text(tmp_path / "splits_final.json", '[{"val": []}, {"val": ["c_001"]}]')
    save_volume(lung(), tmp_path / "imagesTs/c_002.nii.gz")
    (case,) = read_dataset(tmp_path).cases
    assert (case.fold, case.fully_annotated, len(case.lesions)) == ("1", False, 2)
    assert [source.id for source in dataset_sources(tmp_path)] == ["c_001", "c_002"]


@pytest.mark.parametrize(
    ("description", "change", "message"),
    [
        ({"labels": {"background": 0, "a": 1, "b": 2}}, {}, "lesion_labels"),
        ({"labels": {"background": 0, "tumour": 1}}, {}, "holds the value 2"),
        (LIVER, {"origin": (0, 0, 0)}, "does not lie where"),
        (LIVER, {"image": "c_002"}, "has no mask"),
    ],
)
def test_doubtful_tasks_are_refused(tmp_path, description, change, message):
    with pytest.raises(InputError, match=message):
        read_dataset(task(tmp_path, description, **change))
