"""What the SR and the SEG take from their source, and their UIDs."""

from dataclasses import replace

import pytest
from pydicom import dcmread

from ctsieve import InputError, __version__, find_scans
from ctsieve.core.model_id import ModelId
from ctsieve.exports.dicom.segmentation import write_segmentation
from ctsieve.exports.dicom.series import read_source_series
from tests import dicom_files
from tests.exports.dicom.readers import exported, segments_by_dcmqi
from tests.exports.exports import ORIGIN, findings_in
from tests.small_scans import small_scan


def test_uids_repeat_unless_what_is_said_changes(tmp_path):
    source = dicom_files.write_series(small_scan(), tmp_path / "ct")

    def uids(**changes):
        objects = map(dcmread, exported(source, tmp_path, **changes)[1:])
        return {name for each in objects for name in (each.SOPInstanceUID, each.SeriesInstanceUID)}

    first = uids()
    assert len(first) == 4 and uids() == first
    assert not first & uids(shares=[(0.3, 0.3, 0.27)])
    assert not first & uids(limits=("Little lung.",))
    assert not first & uids(origin=replace(ORIGIN, model=ModelId("4567")))


def test_each_object_names_the_release_and_the_model(tmp_path):
    source = dicom_files.write_series(small_scan(), tmp_path / "ct")
    for path in exported(source, tmp_path)[1:]:
        assert dcmread(path).SoftwareVersions == [__version__, "model lung-nodule 2 (0123abcd)"]


def test_a_private_sop_class_gets_a_segmentation_and_a_reason_for_no_report(tmp_path):
    source = dicom_files.write_series(small_scan(), tmp_path / "ct", SOPClassUID="2.25.99")
    with pytest.raises(InputError, match=r"SOP class \(2.25.99\).*--to dicom-seg"):
        exported(source, tmp_path)
    findings, series = findings_in(small_scan()), read_source_series(find_scans(source).sources[0])
    write_segmentation(tmp_path / "seg.dcm", findings, series, ORIGIN)
    assert len(segments_by_dcmqi(tmp_path / "seg.dcm")[0]) == findings.outlines[0].mask.sum()


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_the_patient_is_inherited_but_impossible_values_are_not(tmp_path):
    tags = {"PatientName": "Müller^Zoë", "PatientBirthDate": "ANON", "PatientSex": "U"}
    source = dicom_files.write_series(
        small_scan(), tmp_path / "ct", SpecificCharacterSet="ISO_IR 100", **tags
    )
    for result in map(dcmread, exported(source, tmp_path)[1:]):
        assert (result.PatientName, result.PatientID) == ("Müller^Zoë", "PHANTOM")
        assert not result.PatientBirthDate
        assert not result.PatientSex


@pytest.mark.parametrize(
    ("tags", "cause"),
    [({"StudyInstanceUID": None}, "no StudyInstanceUID"), ({"SOPInstanceUID": "2.25.1"}, "share")],
)
def test_images_that_cannot_be_referred_to_are_refused(tags, cause, tmp_path):
    source = dicom_files.write_series(small_scan(), tmp_path, **tags)
    with pytest.raises(InputError, match=cause):
        read_source_series(find_scans(source).sources[0])
