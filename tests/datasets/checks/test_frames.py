"""Lesions that land in tissue under a wrong frame, where only the whole data set tells."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from ctsieve import Case, Dataset, InputError, Marks, Scan, load_recipe, read_dataset, read_scan
from ctsieve.datasets.checks import check_case, check_dataset, frames
from ctsieve.datasets.checks.inspection import CheckOptions, inspect
from tests.dicom_files import save, slices
from tests.small_datasets import HEADER, save_text

SHAPE, STEP = (40, 64, 64), np.array([1.0, 1.0, 2.0])
CORNER = np.array([-31.5, -31.5, -39.0])  # so every mirrored point stays inside
PLACES = np.array([(12, 22, 9), (45, 14, 27), (24, 49, 31)])  # column, row, slice


def body(seed, lesion_hu=150):
    """Uneven tissue with three lesions, and air along one edge."""
    rng = np.random.default_rng(seed)
    places = PLACES + rng.integers(-2, 3, (3, 3))
    hu = gaussian_filter(rng.normal(0, 150, SHAPE), 1.5)
    index = np.moveaxis(np.indices(SHAPE)[::-1], 0, -1)
    for place in places:
        hu[np.linalg.norm((index - place) * STEP, axis=-1) < 4.1] += lesion_hu
    hu[:, :2] = -1000
    affine = np.eye(4)
    affine[:3] = np.column_stack([np.diag(STEP)[:, ::-1], CORNER])
    return Scan.from_array(hu, affine), places


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two DICOM series whose images are numbered from the head."""
    folder = tmp_path_factory.mktemp("frames")
    for seed in (0, 1):
        images = list(slices(body(seed)[0]))
        for k, image in enumerate(images):
            image.InstanceNumber = SHAPE[0] - k
        save(images, folder / f"s{seed}")
    save_text(folder / "scans.csv", "seriesuid,patient_id,path", "s0,a,s0", "s1,b,s1")
    return folder


def annotate(folder, written):
    rows = [
        "s{},{},{},{},8".format(seed, *written(*place, *(CORNER + place * STEP)))
        for seed in (0, 1)
        for place in body(seed)[1]
    ]
    save_text(folder / "annotations.csv", HEADER, *rows)


WRITTEN = {
    "ras": lambda i, j, k, x, y, z: (-x, -y, z),
    "rps": lambda i, j, k, x, y, z: (-x, y, z),
    "las": lambda i, j, k, x, y, z: (x, -y, z),
    "lpi": lambda i, j, k, x, y, z: (x, y, -z),
    "pls": lambda i, j, k, x, y, z: (y, x, z),
    "voxel": lambda i, j, k, x, y, z: (i, j, k),
    "voxel+in-mm": lambda i, j, k, x, y, z: (i, j, 2 * k),
    "voxel+row-first": lambda i, j, k, x, y, z: (j, i, k),
    "voxel+slice-first": lambda i, j, k, x, y, z: (k, j, i),
    "voxel+from-1": lambda i, j, k, x, y, z: (i + 1, j + 1, k + 1),
    "voxel+y-flipped": lambda i, j, k, x, y, z: (i, 63 - j, k),
    "voxel+z-flipped": lambda i, j, k, x, y, z: (i, j, 39 - k),
    "voxel+image-number": lambda i, j, k, x, y, z: (i, j, 40 - k),
    "voxel+row-first+from-1": lambda i, j, k, x, y, z: (j + 1, i + 1, k + 1),
}


@pytest.mark.parametrize("name", WRITTEN)
def test_each_confusion_is_named_and_can_be_read(folder, name, caplog):
    annotate(folder, WRITTEN[name])
    declared = "voxel" if name.startswith("voxel+") else "lps"
    with pytest.raises(InputError, match=rf"pass --coordinates {re.escape(name)}\.$"):
        check_dataset(read_dataset(folder, coordinates=declared), load_recipe())
    dataset = read_dataset(folder, coordinates=name)
    check_dataset(dataset, load_recipe())
    assert dataset.cases[1].lesions.centres_mm == pytest.approx(CORNER + body(1)[1] * STEP)
    assert not caplog.text


def test_check_gives_one_verdict_for_all_scans(folder, tmp_path):
    annotate(folder, WRITTEN["voxel+image-number"])
    result = inspect(folder, CheckOptions(tmp_path, coordinates="voxel"))
    (error,) = [problem.text for problem in result.problems if problem.is_error]
    assert "z is the image number, counted from the head" in error


def test_a_sound_data_set_is_settled_by_its_first_scans(folder, monkeypatch):
    annotate(folder, lambda i, j, k, x, y, z: (x, y, z))
    read = []
    monkeypatch.setattr(frames, "as_scan", lambda source: read.append(source) or read_scan(source))
    assert frames.dataset_verdict(read_dataset(folder).cases * 10) is None
    assert len(read) == 1


def cases(lesion_hu, moved=lambda points: points):
    for seed in range(4):
        scan, places = body(seed, lesion_hu)
        lesions = Marks.of(f"s{seed}", moved(CORNER + places * STEP), diameters_mm=8)
        yield Case(f"s{seed}", f"p{seed}", scan, lesions)


@pytest.mark.parametrize("lesion_hu", [0, -80, 80])
def test_sound_marks_pass_on_faint_dark_and_unseen_lesions(lesion_hu, caplog):
    check_dataset(Dataset(tuple(cases(lesion_hu))), load_recipe())
    for case in cases(lesion_hu):
        check_case(case, case.source)
    assert not caplog.text


def test_mirrored_dark_lesions_are_caught_too():
    verdict = frames.dataset_verdict(list(cases(-80, lambda points: points * (-1, 1, 1))))
    assert (verdict.frame.name, verdict.problem.is_error) == ("rps", True)


def test_a_layout_with_a_fixed_frame_is_not_told_to_pass_another():
    mirrored = [replace(case, frame="") for case in cases(150, lambda p: p * (-1, 1, 1))]
    assert "fixes its frame" in frames.dataset_verdict(mirrored).problem.text


def test_one_scan_in_another_frame_is_caught_as_it_is_read():
    case = next(cases(150, lambda points: points * (-1, -1, 1)))
    with pytest.raises(InputError, match=r"s0: .*--coordinates ras"):
        check_case(case, case.source)
