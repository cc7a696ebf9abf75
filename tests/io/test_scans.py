from datetime import date, time

import pytest

from ctsieve import find_scans
from ctsieve.core.identity import Identity
from ctsieve.io.scans import identity_of
from tests.dicom_files import enhanced, item, save, slices, write_series, zipped
from tests.small_scans import small_scan, write_volume

SCAN = small_scan(shape=(3, 8, 9))


def test_a_series_says_whose_it_is(tmp_path):
    tags = {"PatientID": "José", "StudyInstanceUID": "1.2.3", "SeriesDescription": "Thorax"}
    folder = write_series(SCAN, tmp_path / "a", StudyDate="20210304", **tags)
    (source,) = find_scans(zipped(folder, tmp_path / "a.zip")).sources
    who = identity_of(source)
    assert (who.patient_id, who.study_uid, who.description) == ("José", "1.2.3", "Thorax")
    assert who.date == date(2021, 3, 4)


@pytest.mark.parametrize("is_enhanced", [False, True])
def test_a_series_says_how_it_was_acquired(is_enhanced, tmp_path):
    tags = {"FrameOfReferenceUID": "1.2.4", "AcquisitionNumber": 7}
    if is_enhanced:
        image = enhanced(SCAN, AcquisitionDateTime="20210304101502.5+0100", **tags)
        image.SharedFunctionalGroupsSequence[0].CTReconstructionSequence = [
            item(ConvolutionKernel=["Br59d", "3"])
        ]
        save([image], tmp_path)
    else:
        images = list(slices(SCAN, ConvolutionKernel=["Br59d", "3"], **tags))
        for image, second in zip(images, ("04", "03", "02.5"), strict=True):
            image.AcquisitionTime = f"1015{second}"
        save(images, tmp_path)
    who = identity_of(find_scans(tmp_path).sources[0])
    assert (who.time, who.acquisition_number) == (time(10, 15, 2, 500_000), 7)
    assert (who.frame_of_reference_uid, who.kernel) == ("1.2.4", "Br59d 3")
    assert (who.slice_thickness_mm, who.is_derived) == (2, False)


@pytest.mark.filterwarnings("ignore:Invalid value")
@pytest.mark.parametrize(
    ("tags", "day"),
    [
        ({"StudyDate": "1993.08.22", "SeriesDate": "20210304"}, date(1993, 8, 22)),
        ({"StudyDate": "", "SeriesDate": "20210304"}, date(2021, 3, 4)),
        ({"StudyDate": "00000000"}, None),
    ],
)
def test_old_blank_and_impossible_dates(tags, day, tmp_path):
    (source,) = find_scans(write_series(SCAN, tmp_path, **tags)).sources
    assert identity_of(source).date == day


def test_a_scan_in_words():
    assert repr(SCAN) == "<Scan small: 9 x 8 x 3 voxels of 0.7 x 0.9 x 2 mm>"


def test_a_volume_file_names_nobody(tmp_path):
    (source,) = find_scans(write_volume(SCAN, tmp_path / "a.mha")).sources
    assert identity_of(source) == Identity(source)
