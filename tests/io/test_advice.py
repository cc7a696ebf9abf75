"""A refusal names an option only where that option exists and would lift it."""

import pytest

from ctsieve import InputError, Scan, read_scan
from ctsieve.io.scans import as_scan
from tests.dicom_files import save, slices, tagged
from tests.small_scans import small_scan, write_volume

SCAN = small_scan(shape=(40, 32, 36))
OFFERED = {"allow_gaps": False, "assume_hu": False}


def refusal(read, path, **options):
    with pytest.raises(InputError) as raised:
        read(path, **options)
    return raised.value


def with_gap(absent=1, **tags):
    images = list(slices(SCAN, **tags))
    return images[:9] + images[9 + absent :]


def test_a_command_without_the_option_does_not_name_it(tmp_path):
    gap = save(with_gap(), tmp_path / "gap")
    tissue = write_volume(Scan(SCAN.hu.clip(0), SCAN.affine), tmp_path / "a.nii")
    for path, option, keyword in (
        (gap, "--allow-gaps", "allow_gaps"),
        (tissue, "--assume-hu", "assume_hu"),
    ):
        assert option in str(refusal(read_scan, path, **OFFERED))
        error = refusal(as_scan, path)
        assert "--" not in error.problem and f"{keyword}=True" in error.__notes__[0]
        assert read_scan(path, **{keyword: True}).hu.shape == SCAN.hu.shape


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (lambda: with_gap(RescaleIntercept=0), "not Hounsfield"),
        (lambda: with_gap()[:-1] + tagged(with_gap()[-1:], PatientID="B"), "several patients"),
        (lambda: with_gap(20), "too wide to interpolate"),
        (lambda: [image for k, image in enumerate(slices(SCAN)) if k % 3], "many gaps"),
    ],
)
def test_gaps_are_not_advised_where_they_cannot_help(images, cause, tmp_path):
    message = refusal(read_scan, save(images(), tmp_path), **OFFERED).problem
    assert cause in message and "--allow-gaps" not in message
