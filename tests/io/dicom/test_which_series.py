"""Contrast phases are split, maps of spectral CT are skipped, and headers say who and when."""

from datetime import date

import pytest

from ctsieve import Scan, read_scan
from ctsieve.io.scans import find_scans, identity_of
from tests.dicom_files import enhanced, item, make_uid, save, slices, tagged
from tests.small_scans import assert_same, small_scan

SCAN = small_scan()
ENHANCED_SCAN = Scan(SCAN.hu + 30 * (SCAN.hu > -500).astype("int16"), SCAN.affine, "venous")
SERIES = make_uid(SCAN.id, "series")


def two_phases(first, second):
    return [*slices(SCAN, **first), *slices(ENHANCED_SCAN, SeriesInstanceUID=SERIES, **second)]


def in_steps():
    images = two_phases({}, {})
    for number, image in enumerate(images):
        image.AcquisitionNumber = 10 * (number // len(SCAN.hu)) + number % len(SCAN.hu) // 4
    return images


@pytest.mark.parametrize(
    "images",
    [
        lambda: two_phases({"AcquisitionNumber": 2}, {"AcquisitionNumber": 10}),
        lambda: two_phases({"TemporalPositionIdentifier": 1}, {"TemporalPositionIdentifier": 2}),
        lambda: two_phases({"AcquisitionTime": "101500"}, {"AcquisitionTime": "101540"}),
        lambda: [
            enhanced(SCAN, AcquisitionNumber=1),
            enhanced(ENHANCED_SCAN, SeriesInstanceUID=SERIES, AcquisitionNumber=2),
        ],
        in_steps,
    ],
)
def test_each_phase_of_a_series_is_a_scan(images, tmp_path):
    found = find_scans(save(images()[::-1], tmp_path))
    assert [source.id for source in found.sources] == [f"{SERIES}-phase-{n}" for n in (1, 2)]
    assert found.failed == ()
    for source, expected in zip(found.sources, (SCAN, ENHANCED_SCAN), strict=True):
        assert_same(read_scan(source), expected)
    assert_same(read_scan(tmp_path, series=f"{SERIES}-phase-2"), ENHANCED_SCAN)


@pytest.mark.parametrize(
    ("tags", "is_map"),
    [
        ({"ImageType": ["DERIVED", "PRIMARY", "AXIAL", "MAT_SPECIFIC"]}, True),
        ({"RescaleType": "MGML"}, True),
        ({"SeriesDescription": "DE Chest Iodine map 1.0"}, True),
        ({"SeriesDescription": "Iodine(Water)"}, True),
        ({"SeriesDescription": "Chest with iodine contrast"}, False),
        ({"SeriesDescription": "VNC 1.0"}, False),
    ],
)
def test_an_iodine_map_is_skipped(tags, is_map, tmp_path):
    found = find_scans(save([*slices(SCAN), *slices(ENHANCED_SCAN, **tags)], tmp_path))
    assert (len(found.sources), found.failed) == (2 - is_map, ())
    assert ["iodine map" in each.reason for each in found.skipped] == [True] * is_map


def test_an_exam_of_nothing_but_a_map_does_not_vanish(tmp_path):
    later = slices(ENHANCED_SCAN, RescaleType="MGML", StudyDate="20010101")
    (failure,) = find_scans(save([*slices(SCAN), *later], tmp_path)).failed
    assert "iodine map" in failure.reason


def at_energy(kev):
    energy = [item(MonoenergeticEnergyEquivalent=kev)]
    kind = ["ORIGINAL", "PRIMARY", "AXIAL", "VMI"]
    return {"ImageType": kind, "MultienergyCTCharacteristicsSequence": energy}


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"PatientAge": "025Y"}, {"age": 25}),
        ({"PatientAge": "018M"}, {"age": 1.5}),
        ({"PatientAge": "000Y"}, {"age": pytest.approx(50, abs=0.01)}),
        ({"PatientBirthDate": "19000101"}, {"age": None, "birth_date": None}),
        ({"PatientBirthDate": "20000101"}, {"age": None, "birth_date": None}),
        ({"PatientSex": "F", "IssuerOfPatientID": "N"}, {"female": True, "issuer": "N"}),
        ({"StudyDate": "00010101"}, {"date": None, "placeholder_date": date.min}),
        ({"StudyDate": "19700101"}, {"date": None}),
        ({"StudyDate": "99991231"}, {"date": None}),
        ({"StudyDate": "19000101", "SeriesDate": "20200304"}, {"date": date(2020, 3, 4)}),
        ({"StudyDate": "19600507"}, {"date": date(1960, 5, 7)}),
        ({"ImageOrientationPatient": [1, 0, 0, 0, 0, -1]}, {"is_axial": False}),
        ({"SeriesDescription": "Mono 40 keV"}, {"is_conventional": False}),
        ({"SeriesDescription": "Chest VNC"}, {"is_conventional": False}),
        (at_energy(40.0), {"is_conventional": False}),
        (at_energy(70.0), {"is_conventional": True}),
    ],
)
def test_what_the_header_says(tags, expected, tmp_path):
    (source,) = find_scans(save(tagged(list(slices(SCAN)), **tags), tmp_path)).sources
    identity = identity_of(source)
    assert {name: getattr(identity, name) for name in expected} == expected
