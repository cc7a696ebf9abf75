import numpy as np
import pytest

from ctsieve import InputError, load_recipe, read_dataset, read_scan
from ctsieve.datasets.checks import check_case, check_dataset
from ctsieve.datasets.crops import crops_of
from ctsieve.datasets.layouts import dataset_sources, write_dataset
from tests.small_datasets import HEADER, NODULE, ball, save_text, save_volume, two_cubes


@pytest.fixture
def folder(tmp_path):
    return two_cubes(tmp_path / "cubes")


@pytest.mark.parametrize("given", ["", "cubes.csv"])
def test_cubes_know_their_scan_and_their_own_lesion(folder, given):
    dataset = read_dataset(folder / given)
    a, b = dataset.cases
    assert (a.id, a.patient_id, a.cut_from, a.sub_volume) == ("a", "P1", "whole", True)
    assert [c.lesions.columns["central"].tolist() for c in (a, b)] == [[False, True], [True, False]]
    assert [(s.id, s.sub_volume) for s in dataset_sources(folder)] == [("a", True), ("b", True)]
    check_dataset(dataset, load_recipe())


def test_a_lesion_that_only_reaches_in_is_excluded_but_a_far_one_is_an_error(folder):
    assert read_dataset(folder).cases[0].excluded.centres_mm.tolist() == [[33, 0, 120]]
    save_text(folder / "annotations.csv", HEADER, "a,70,0,120,10")
    case = read_dataset(folder).cases[0]
    with pytest.raises(InputError, match="outside the scan"):
        check_case(case, read_scan(case.source))


def test_without_annotations_each_cube_has_its_rows_lesion(folder):
    (folder / "annotations.csv").unlink()
    centres = [case.lesions.centres_mm.tolist() for case in read_dataset(folder).cases]
    assert centres == [[[12, 9, 120]], [[-6, 9, 120]]]


def test_a_cube_needs_no_air_but_must_be_in_hu(folder):
    source = read_dataset(folder).cases[1].source
    assert read_scan(source).hu.min() == -90
    save_volume(ball(NODULE, 10) * 0.5, source.path)
    with pytest.raises(InputError, match="normalised"):
        read_scan(source)


def test_a_mask_gives_shares(folder):
    ((name, crop),) = crops_of(folder).items()
    assert (name, crop.scan_id) == ("a", "whole")
    np.testing.assert_allclose(
        crop.load_shares()[1], ball(NODULE, 10) * 0.6 + ball(NODULE, 7) * 0.4
    )
    assert (crop.load()[1] == ball(NODULE, 10)).all()


def test_written_cubes_stay_sub_volumes(folder, tmp_path):
    write_dataset(tmp_path / "copy", read_dataset(folder).cases)
    case = read_dataset(tmp_path / "copy").cases[1]
    assert (case.sub_volume, case.source.sub_volume, case.cut_from) == (True, True, "whole")


def test_the_real_cubes(shared):
    cases = read_dataset(shared / "data/cubes").cases
    assert (len(cases), sum(case.lesions.columns["central"].sum() for case in cases)) == (953, 953)
