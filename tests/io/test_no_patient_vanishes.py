"""What may be a patient's scan is examined or fails. Only the rest is skipped."""

import gzip

import pytest

from ctsieve import find_scans, read_scan
from ctsieve.datasets.files import files_below
from ctsieve.datasets.layouts import is_dataset
from tests.dicom_files import make_uid, save, slices, write_series
from tests.small_scans import assert_same, small_scan, write_volume

SOUND, OTHER = small_scan(1, id="sound"), small_scan(2, id="other")
MIP = ["DERIVED", "SECONDARY", "AXIAL", "MIP"]


@pytest.fixture
def export(tmp_path):
    """A folder with one sound series, so that the whole does not fail for being empty."""
    return write_series(SOUND, tmp_path / "export/sound").parent


def failure(export):
    found = find_scans(export)
    (failed,) = found.failed
    assert len(found.sources) == 1 and "Doe" not in failed.id + failed.reason
    assert "Doe" in str(failed.path)
    return failed.reason


@pytest.mark.parametrize("patient", ["PHANTOM", "B", None])
@pytest.mark.parametrize("folder", ["Doe", "Doe/{}"])
def test_a_series_uid_for_each_slice(export, patient, folder):
    for k, image in enumerate(slices(OTHER, PatientID=patient)):
        image.SeriesInstanceUID = image.StudyInstanceUID = make_uid("anonymised", k)
        save([image], export / folder.format(k), f"{k}.dcm")
    assert "each of its 16 slices has its own series UID" in failure(export)


@pytest.mark.parametrize(
    ("count", "tags"),
    [
        (1, {}),
        (2, {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}),
        (16, {"SOPClassUID": "1.2.840.10008.5.1.4.1.1.7", "ImagePositionPatient": None}),
    ],
)
def test_a_patient_with_ct_images_and_no_series(export, count, tags):
    save(list(slices(OTHER, PatientID="B", **tags))[:count], export / "Doe")
    assert "has CT images but no series" in failure(export)
    write_series(small_scan(id="found"), export / "more", PatientID="B")
    assert find_scans(export).failed == ()


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("Doe.7z", b"", "cannot open"),
        ("Doe.part1.RAR", b"", "cannot open"),
        ("Doe.iso", b"", "cannot open"),
        ("Doe.tar.zst", b"", "cannot open"),
        ("Doe 1.2.840", b"Rar!\x1a\x07\x00", "cannot open"),
        ("Doe.nii.bz2", b"", "Decompress"),
        ("Doe.mgz", b"", "Convert it"),
        ("Doe.raw", b"", "need their header"),
    ],
)
def test_what_cannot_be_opened(export, name, content, words):
    (export / name).write_bytes(content)
    assert words in failure(export)


def test_gzipped_slices_fail_once(export):
    for path in list(write_series(OTHER, export / "Doe").iterdir()):
        path.with_suffix(".dcm.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    assert "15 more beside it" in failure(export)


def test_a_link_to_a_disk_that_is_not_there(export):
    (export / "Doe").symlink_to(export / "absent")
    assert "not there" in failure(export)


def test_what_is_no_scan_does_not_fail(export):
    (export / "list.csv.gz").write_bytes(gzip.compress(b"a,b"))
    (export / "list.xlsx").write_bytes(b"PK\x03\x04")
    header = write_volume(OTHER, export / "a.mhd")
    header.write_text(header.read_text().replace("a.raw", "voxels.raw"))
    (export / "a.raw").rename(export / "voxels.raw")
    found = find_scans(export)
    assert (len(found.sources), found.failed) == (2, ())


def test_a_projection_is_skipped_only_beside_its_slices(export):
    study = {"StudyInstanceUID": make_uid("sound", "study"), "ImageType": MIP}
    write_series(OTHER, export / "mip", SeriesNumber=9, **study)
    assert ["projection" in each.reason for each in find_scans(export).skipped] == [True]
    assert_same(read_scan(export), SOUND)
    assert_same(read_scan(export, series="9"), OTHER)
    higher = small_scan(id="higher")
    higher.affine[2, 3] += 300
    write_series(higher, export / "of another part", **study)
    write_series(small_scan(id="later"), export / "of another study", ImageType=MIP)
    assert len(find_scans(export).sources) == 3


def test_a_folder_deeper_than_pythons_stack(tmp_path):
    folders = [tmp_path / "a"]
    for _ in range(1200):
        folders[-1].mkdir()
        folders.append(folders[-1] / "a")
    bottom = write_volume(SOUND, tmp_path / "a.nii").rename(folders.pop())
    bottom = bottom.rename(bottom.with_suffix(".nii"))
    try:
        assert_same(read_scan(tmp_path), SOUND)
        assert not is_dataset(tmp_path) and [*files_below(tmp_path)] == [bottom]
    finally:  # pytest's own tidying recurses
        bottom.unlink()
        for folder in reversed(folders):
            folder.rmdir()
