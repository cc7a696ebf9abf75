import json

import numpy as np
import pytest

from ctsieve import Marks, evaluate, find_scans, read_dataset, read_scan
from tests.small_datasets import NODULE, ball, lung, save_text, save_volume

KITS = {"background": 0, "kidney": [1, 2, 3], "masses": [2, 3], "tumor": 2}
BRATS = {"background": 0, "whole_tumor": [1, 2, 3], "tumor_core": [2, 3], "enhancing_tumor": 3}


def task(tmp_path, labels=KITS):
    folder = tmp_path / "nnUNet_raw/Dataset220_KiTS2023"
    mask = ball(NODULE, 10) * 2 + ball((-15, -9, 120), 10) * 3 + ball((-15, 15, 120), 10)
    for case in ("case_00000", "case_00001"):
        save_volume(lung(NODULE), folder / f"imagesTr/{case}_0000.nii")
        save_volume(mask.astype(np.uint8), folder / f"labelsTr/{case}.nii")
    save_text(folder / "dataset.json", json.dumps({"channel_names": {0: "CT"}, "labels": labels}))
    return folder


@pytest.mark.parametrize(("labels", "count"), [(KITS, 1), (BRATS, 3)])
def test_a_region_counts_only_if_all_of_it_is_tumour(tmp_path, labels, count):
    lesions = read_dataset(task(tmp_path, labels)).cases[0].lesions
    assert len(lesions) == count
    assert np.linalg.norm(lesions.centres_mm - NODULE, axis=1).min() < 0.01


@pytest.mark.parametrize("place", ["nnUNet_preprocessed", "elsewhere/kept"])
def test_the_folds_lie_in_the_preprocessed_folder(tmp_path, monkeypatch, place):
    folder = task(tmp_path)
    monkeypatch.setenv("nnUNet_preprocessed", str(tmp_path / "elsewhere/kept"))
    folds = [{"val": ["case_00001"]}, {"val": ["case_00000"]}]
    save_text(tmp_path / place / folder.name / "splits_final.json", json.dumps(folds))
    assert [case.fold for case in read_dataset(folder).cases] == ["1", "0"]


def test_a_scan_has_one_id_with_or_without_its_channel(tmp_path):
    folder = task(tmp_path)
    found = find_scans(folder / "imagesTr").sources
    assert read_scan(folder / "imagesTr/case_00001_0000.nii").id == "case_00001"
    assert [source.id for source in found] == ["case_00000", "case_00001"]
    marks = Marks.of(["case_00000_0000", "case_00001"], [NODULE] * 2, probabilities=1)
    assert evaluate(marks, folder, resamples=0).cpm == 1
