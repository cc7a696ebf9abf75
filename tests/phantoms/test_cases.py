import csv

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from typer.testing import CliRunner

from ctsieve import InputError
from ctsieve.cli.main import app
from ctsieve.phantoms import make_phantom, write_phantoms
from tests.phantom_cases import TASKS, phantom

LESION_HU = dict(zip(TASKS, [(-60, 130), (0, 140), (300, 900), (-30, 120)], strict=True))


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("task", TASKS)
def test_each_annotation_lies_on_a_lesion(task):
    case = phantom(task)
    low, high = LESION_HU[task]
    values = case.source.sample(case.lesions.centres_mm)
    assert 3 <= len(values) <= 6
    assert ((values > low) & (values < high)).all()


@pytest.mark.parametrize("task", TASKS)
def test_most_voxels_as_dense_as_the_lesions_are_something_else(task):
    case = phantom(task)
    values = case.source.sample(case.lesions.centres_mm)
    alike = (case.source.hu >= values.min() - 20) & (case.source.hu <= values.max() + 20)
    lesions_mm3 = (np.pi / 6 * case.lesions.diameters_mm**3).sum()
    assert alike.sum() * np.prod(case.source.spacing_mm) > 5 * lesions_mm3


def test_the_chest_has_two_whole_lungs_of_a_usual_size_and_density():
    scan = phantom("lung-nodule").source
    labels, _ = ndimage.label(ndimage.minimum_filter((scan.hu < -600) & (scan.hu > -960), 3))
    sizes_l = np.bincount(labels.ravel()) * np.prod(scan.spacing_mm) / 1e6
    first, second = np.argsort(sizes_l[1:])[-2:] + 1
    lungs = (labels == first) | (labels == second)
    assert sizes_l[first] > 1.2
    assert 3 < sizes_l[first] + sizes_l[second] < 6
    assert -890 < np.median(scan.hu[lungs]) < -820
    assert not lungs[:2].any() and not lungs[-2:].any()


def test_a_seed_gives_the_same_phantom_again():
    one, other = phantom("lymph-node"), make_phantom("lymph-node")
    assert np.array_equal(one.source.hu, other.source.hu)
    assert np.array_equal(one.lesions.centres_mm, other.lesions.centres_mm)


def test_neighbouring_seeds_share_nothing():
    cases = [make_phantom("bone-lesion", seed, number) for seed in (0, 1) for number in (0, 1)]
    assert len({case.id for case in cases}) == len({case.patient_id for case in cases}) == 4
    assert len({case.lesions.diameters_mm.tobytes() for case in cases}) == 4


def test_another_reader_finds_the_lesions_where_the_written_table_says(tmp_path):
    arguments = ["phantoms", "--task", "bone-lesion", "-n", "5", "--seed", "3", "-o", str(tmp_path)]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    paths = {row["seriesuid"]: tmp_path / row["path"] for row in rows(tmp_path / "scans.csv")}
    lesions = rows(tmp_path / "annotations.csv")
    assert len(paths) == 5
    assert len({row["seriesuid"] for row in lesions}) == 4  # one is healthy
    for row in lesions:
        image = sitk.ReadImage(paths[row["seriesuid"]])
        point = [float(row[f"coord{axis}"]) for axis in "XYZ"]
        assert image[image.TransformPhysicalPointToIndex(point)] > 300


def test_a_users_task_gets_the_phantom_of_its_region(tmp_path):
    (tmp_path / "mine.toml").write_text('region = "spine"\nhit_radius_mm = 8\n')
    assert make_phantom(tmp_path / "mine.toml").id == phantom("bone-lesion").id


@pytest.mark.parametrize(
    ("task", "n", "seed", "message"),
    [
        ("liver", 1, 0, "no such task"),
        ("lymph-node", 0, 0, "Ask for"),
        ("lymph-node", 1, -1, "seed"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_written(tmp_path, task, n, seed, message):
    with pytest.raises(InputError, match=message):
        write_phantoms(task, n, seed, tmp_path / "out")
    assert not (tmp_path / "out").exists()
