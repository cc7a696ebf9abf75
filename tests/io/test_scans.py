from datetime import date

import pytest

from ctsieve import find_scans
from ctsieve.core.identity import Identity
from ctsieve.io.scans import identity_of
from tests.dicom_files import write_series, zipped
from tests.small_scans import small_scan, write_volume

SCAN = small_scan(shape=(3, 8, 9))


def test_a_series_says_whose_it_is(tmp_path):
    tags = {"PatientID": "José", "StudyInstanceUID": "1.2.3", "SeriesDescription": "Thorax"}
    folder = write_series(SCAN, tmp_path / "a", StudyDate="20210304", **tags)
    (source,) = find_scans(zipped(folder, tmp_path / "a.zip")).sources
    assert identity_of(source) == Identity(source, "José", "1.2.3", date(2021, 3, 4), "Thorax")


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


def test_a_volume_file_names_nobody(tmp_path):
    (source,) = find_scans(write_volume(SCAN, tmp_path / "a.mha")).sources
    assert identity_of(source) == Identity(source)
