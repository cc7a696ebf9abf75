"""What the SR, the SEG and the captures take from their source, and their UIDs."""

import io
from dataclasses import replace

import pytest
from pydicom import dcmread

from ctsieve import InputError, __version__, find_scans
from ctsieve.core.model_id import ModelId
from ctsieve.exports.dicom.formats import DicomFormat
from ctsieve.exports.dicom.results import dicom_objects
from ctsieve.exports.dicom.series import read_source_series
from tests import dicom_files
from tests.exports.dicom.readers import exam_of, exported, segments_by_dcmqi, written
from tests.exports.exports import ORIGIN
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
    exam = exam_of(source)
    (points,) = segments_by_dcmqi(*written(exam, "seg", tmp_path))[:1]
    assert len(points) == exam.scan.findings.outlines[0].mask.sum()


def read_back(exam):
    return [dcmread(io.BytesIO(each.data)) for each in dicom_objects(exam, DicomFormat)]


def test_the_same_results_give_the_same_bytes_whatever_is_built_with_them(tmp_path):
    source = dicom_files.write_series(small_scan(), tmp_path / "ct")
    together = [each.data for each in dicom_objects(exam_of(source), DicomFormat)]
    alone = [each.data for kind in DicomFormat for each in dicom_objects(exam_of(source), [kind])]
    assert sorted(together) == sorted(alone)
    for result in read_back(exam_of(source)):
        assert (result.ContentDate, result.ContentTime) == ("20000101", "120000")
        (algorithm,) = result.ContributingEquipmentSequence
        assert (algorithm.Manufacturer, algorithm.SoftwareVersions[0]) == ("ctsieve", __version__)
        assert algorithm.DeviceUID


JAPANESE = b"Yamada^Tarou=\x1b$B;3ED\x1b(B^\x1b$BB@O:\x1b(B"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("implicit", [False, True])
@pytest.mark.parametrize(
    ("declared", "name"),
    [
        (None, "Müller^Zoë".encode()),
        (None, "Müller^Zoë".encode("latin-1")),
        ("ISO_IR 192", "Müller^Zoë".encode("latin-1")),
        ("ISO_IR 100", "Иванов^Ян ".encode()),
        ("no such set", "Müller^Zoë".encode()),
        (["", "ISO 2022 IR 87"], JAPANESE + b" "),
    ],
)
def test_the_identity_is_copied_byte_for_byte(declared, name, implicit, tmp_path):
    stand_in = "N" * len(name)
    tags = dict.fromkeys(("PatientName", "IssuerOfPatientID", "ClinicalTrialSponsorName"), stand_in)
    tags |= {"PatientID": "12\\34 ", "ClinicalTrialSubjectID": "S7"}
    qualifier = dicom_files.item(IdentifierTypeCode="MR", UniversalEntityID=stand_in)
    images = list(dicom_files.slices(small_scan(), SpecificCharacterSet=declared, **tags))
    for image in dicom_files.tagged(images, IssuerOfPatientIDQualifiersSequence=[qualifier]):
        image.file_meta.TransferSyntaxUID = "1.2.840.10008.1.2" + ".1" * (not implicit)
    for path in dicom_files.save(images, tmp_path).iterdir():
        path.write_bytes(path.read_bytes().replace(stand_in.encode(), name))
    exam, source = replace(exam_of(tmp_path), remarks=("6 mm³ ≥ 5 mm³",)), dcmread(path)
    assert exam.header.words("PatientID") == "12\\34"
    for result in read_back(exam):
        assert result.get("SpecificCharacterSet") == source.get("SpecificCharacterSet")
        for keyword in tags:
            assert result.get_item(keyword).value == source.get_item(keyword).value, keyword
        assert result.get_item("PatientName").value.rstrip() == name.rstrip()
        kept = result.IssuerOfPatientIDQualifiersSequence[0].get_item("UniversalEntityID").value
        assert kept.rstrip() == name.rstrip()
    remark = result.ContentSequence[-1].ContentSequence[0].TextValue
    assert remark in ("6 mm³ ≥ 5 mm³", "6 mm³ >= 5 mm³", "6 mm3 >= 5 mm3")


def test_without_names_only_the_id_is_left(tmp_path):
    source = dicom_files.write_series(small_scan(), tmp_path, StudyDescription="Phantom's chest")
    for each in dicom_objects(replace(exam_of(source), names=False), DicomFormat):
        assert b"PHANTOM" in each.data
        assert b"Phantom" not in each.data and b"19500102" not in each.data


def test_later_results_name_their_predecessors(tmp_path):
    exam = exam_of(dicom_files.write_series(small_scan(), tmp_path))
    names = tuple(each.name for each in dicom_objects(exam, DicomFormat))
    capture, *_, outlines, report = read_back(replace(exam, version=2, predecessors=names))
    replaced = report.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0]
    assert replaced.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == names[-1].sop_uid
    assert outlines.RelatedSeriesSequence[0].SeriesInstanceUID == names[-2].series_uid
    assert capture.RelatedSeriesSequence[0].SeriesInstanceUID == names[0].series_uid
    assert all(" v2 " in each.SeriesDescription for each in (capture, outlines, report))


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
