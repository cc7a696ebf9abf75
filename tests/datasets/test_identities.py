import datetime

from ctsieve import Case, find_scans, read_scan
from ctsieve.datasets.identities import identities
from tests.dicom_files import write_series
from tests.small_datasets import lung, save_volume


def test_a_listed_patient_wins_over_the_header_and_the_date_stays(tmp_path):
    scan = read_scan(save_volume(lung(), tmp_path / "volume.nii"))
    series = write_series(scan, tmp_path / "dicom", PatientID="P-7", StudyDate="20240229")
    sources = [find_scans([path]).sources[0] for path in (series, tmp_path / "volume.nii")]
    assert [who.patient for who in identities(sources, [])] == ["P-7", "volume"]
    listed, plain = identities(sources, [Case("another id", "listed", sources[0])])
    assert (listed.patient, listed.date) == ("listed", datetime.date(2024, 2, 29))
    assert (plain.patient_id, plain.date) == ("", None)
