"""A point's image number is the one that a viewer shows for its slice."""

import numpy as np
import pytest

from ctsieve import read_scan
from ctsieve.geometry.resampling import resampled
from tests.dicom_files import enhanced, save, slices, write_series
from tests.small_scans import reoriented, small_scan, tilted, write_volume

SCAN = small_scan()
FORMS = {
    "axial": SCAN,
    "from the head": reoriented(SCAN, (0, 1, 2), (0,)),
    "prone": reoriented(SCAN, (0, 1, 2), (1, 2)),
    "coronal": reoriented(SCAN, (1, 0, 2), (1,)),
    "tilted": tilted(SCAN, 25),
}


def in_each_slice(stored, off=0.0):
    """A point near a far corner of each stored slice, where a tilt tells most."""
    count, rows, columns = stored.hu.shape
    return stored.to_mm([(k + off, rows - 2, columns - 2) for k in range(count)])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("off", [-0.45, 0.45])
def test_dicom_gives_its_instance_numbers(form, off, tmp_path):
    images = list(slices(FORMS[form]))
    numbers = np.random.default_rng(0).permutation(len(images)) + 100
    for image, number in zip(images, numbers.tolist(), strict=True):
        image.InstanceNumber = number
    scan = read_scan(save(images, tmp_path))
    np.testing.assert_array_equal(scan.image_number_at(in_each_slice(FORMS[form], off)), numbers)


@pytest.mark.parametrize("form", ["axial", "from the head", "coronal"])
@pytest.mark.parametrize("name", ["a.nii", "a.mha"])
def test_a_volume_file_counts_its_own_slices_from_one(form, name, tmp_path):
    stored = FORMS[form]
    scan = read_scan(write_volume(stored, tmp_path / name))
    assert scan.image_number_at(in_each_slice(stored)).tolist() == [*range(1, len(stored.hu) + 1)]


def test_a_file_of_many_frames_gives_the_frame(tmp_path):
    order = np.random.default_rng(1).permutation(16)
    scan = read_scan(save([enhanced(SCAN, order.tolist())], tmp_path))
    np.testing.assert_array_equal(scan.image_number_at(in_each_slice(SCAN)), order.argsort() + 1)


def test_a_filled_gap_gives_the_nearest_real_slice_also_after_resampling(tmp_path):
    images = list(slices(SCAN))
    scan = read_scan(save(images[:6] + images[8:], tmp_path), allow_gaps=True)
    expected = [1, 2, 3, 4, 5, 6, 6, 9, 9, 10, 11, 12, 13, 14, 15, 16]
    assert scan.image_number_at(in_each_slice(SCAN)).tolist() == expected
    assert resampled(scan, 1.0).image_number_at(in_each_slice(SCAN)).tolist() == expected


def test_what_is_not_known_is_nan(tmp_path):
    unnumbered = read_scan(write_series(SCAN, tmp_path / "a", InstanceNumber=None))
    numbered = read_scan(write_series(SCAN, tmp_path / "b"))
    assert np.isnan(unnumbered.image_number_at(in_each_slice(SCAN))).all()
    assert np.isnan(SCAN.image_number_at(in_each_slice(SCAN))).all()
    assert np.isnan(numbered.image_number_at(SCAN.to_mm((16, 1, 1))))
    assert numbered.image_number_at(np.empty((0, 3))).shape == (0,)
