"""Which scans a folder or zip holds, and what is said of the rest."""

import shutil
import zipfile
from dataclasses import replace

import pytest

from ctsieve import InputError, Scan, find_scans, read_scan
from ctsieve.core.dataset import ScanSource
from ctsieve.io.scans import as_scan, identity_of, source_files
from tests.dicom_files import make_uid, save, slices, write_series, zipped
from tests.small_scans import assert_same, small_scan, write_volume

FIRST, SECOND = small_scan(1, id="first"), small_scan(2, id="second")
FIRST_UID, SECOND_UID = make_uid("first", "series"), make_uid("second", "series")


@pytest.fixture
def study(tmp_path):
    folder = tmp_path / "Doe"
    write_series(FIRST, folder / "a/b", SeriesDescription="Lung 1mm")
    write_series(SECOND, folder / "a/c", SeriesNumber=3)
    write_series(small_scan(id="mr"), folder / "mr", Modality="MR", SOPClassUID="1.2.3")
    write_series(small_scan(id="bolus"), folder / "bolus", ImagePositionPatient=[0, 0, 0])
    (folder / "a/b/notes.txt").write_text("notes")
    return folder


@pytest.mark.parametrize("as_zip", [False, True])
def test_each_ct_series_is_a_scan_and_the_rest_is_explained(study, as_zip, tmp_path):
    path = zipped(study, tmp_path / "Doe.zip") if as_zip else study
    found = find_scans([path])
    assert [source.id for source in found.sources] == [FIRST_UID, SECOND_UID]
    assert_same(read_scan(found.sources[1]), SECOND)
    assert sorted(skipped.reason for skipped in found.skipped) == [
        "a single slice is not a volume (16 files)",
        "not CT but MR (16 files)",
        "not DICOM, NIfTI, MetaImage or NRRD",
    ]
    assert found.failed == ()


def test_read_scan_lists_the_series_and_takes_the_chosen_one(study):
    with pytest.raises(
        InputError, match=f"(?s)several series.*{FIRST_UID}.*Lung 1mm.*{SECOND_UID}"
    ):
        read_scan(study)
    assert_same(read_scan(study, series="lung 1MM"), FIRST)
    assert_same(read_scan(study, series="3"), SECOND)
    assert_same(read_scan(ScanSource(SECOND_UID, study)), SECOND)
    assert [source.id for source in find_scans(study, series=FIRST_UID).sources] == [FIRST_UID]
    with pytest.raises(InputError, match="no series '9'"):
        find_scans(study, series="9")


def test_slices_given_one_by_one_are_one_scan(study):
    (source,) = find_scans([*(study / "a/b").glob("*.dcm"), study / "a/b"]).sources
    assert_same(read_scan(source), FIRST)
    assert identity_of(source).patient_id == "PHANTOM"


def test_a_series_split_over_folders_or_copied_is_one_scan(tmp_path):
    images = list(slices(FIRST))
    save(images[:9], tmp_path / "disc 1")
    shutil.copytree(save(images[9:], tmp_path / "disc 2"), tmp_path / "disc 2 copy")
    assert_same(read_scan(tmp_path), FIRST)


@pytest.mark.parametrize("kind", ["dicom", "no uid", "nifti"])
def test_namesakes_get_ids_of_their_own_without_their_paths(kind, tmp_path):
    for scan, folder in ((FIRST, tmp_path / "in/Doe"), (SECOND, tmp_path / "in/Roe")):
        if kind == "nifti":
            write_volume(scan, folder / "ct.nii.gz")
        else:
            tags = {"SeriesInstanceUID": None} if kind == "no uid" else {}
            write_series(replace(scan, id="same"), folder, **tags)
    sources = find_scans(tmp_path / "in").sources
    for source, scan in zip(sources, (FIRST, SECOND), strict=True):
        assert_same(read_scan(source), scan)
        assert "oe" not in source.id
    ids = [source.id for source in sources]
    assert len(set(ids)) == 2
    if kind != "no uid":
        moved = (tmp_path / "in").rename(tmp_path / "moved")
        assert [s.id for s in find_scans([moved / "Roe", moved / "Doe"]).sources] == ids[::-1]


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_a_zip_with_repeated_names_loses_nothing(study, tmp_path):
    with zipfile.ZipFile(tmp_path / "flat.zip", "w") as archive:
        for path in sorted(study.glob("a/*/*.dcm")):
            archive.write(path, path.name)
    assert_same(read_scan(tmp_path / "flat.zip", series="2"), FIRST)
    assert_same(read_scan(tmp_path / "flat.zip", series="3"), SECOND)


def test_a_zip_cannot_point_outside_itself(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a/../../b.dcm", b"")
    with pytest.raises(InputError, match="outside its folder"):
        read_scan(tmp_path / "a.zip")


def test_masks_beside_images_are_skipped(tmp_path):
    write_volume(FIRST, tmp_path / "images/a.mhd")
    write_volume(Scan.from_array(3 * (FIRST.hu > 0), FIRST.affine), tmp_path / "masks/a.mhd")
    found = find_scans(tmp_path)
    assert [source.id for source in found.sources] == ["a"]
    assert ["label mask" in skipped.reason for skipped in found.skipped] == [True]
    assert [path.name for path in source_files(found.sources[0])] == ["a.mhd", "a.raw"]


def test_links_are_followed_but_loops_are_not(tmp_path):
    write_series(FIRST, tmp_path / "elsewhere")
    write_series(SECOND, tmp_path / "unrelated")
    (tmp_path / "in").mkdir()
    for name, target in {"a": "../elsewhere", "b": "../elsewhere", "up": "..", "me": "me"}.items():
        (tmp_path / "in" / name).symlink_to(target)
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "in")
    assert_same(read_scan(tmp_path / "in"), FIRST)


def test_bad_paths_fail_alone(study, tmp_path):
    (tmp_path / "Doe empty").mkdir()
    (study / "Doe.zip").write_bytes(b"PK")
    found = find_scans([tmp_path / "Doe missing", tmp_path / "Doe empty", study])
    assert len(found.sources) == 2
    causes = ["no such file", "it is empty", "truncated or damaged"]
    for failed, cause in zip(found.failed, causes, strict=True):
        assert cause in failed.reason
        assert "Doe" not in failed.id + failed.reason


def test_as_scan_takes_an_array_and_refuses_other_things():
    assert_same(as_scan((FIRST.hu.T, FIRST.affine[:, [2, 1, 0, 3]])), FIRST)
    with pytest.raises(InputError, match="got ndarray"):
        as_scan(FIRST.hu)
