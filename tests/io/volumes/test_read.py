"""NIfTI, MetaImage and NRRD files, as SimpleITK and nibabel write them and as people edit them."""

import bz2
import gzip
import os
import sys
import tracemalloc

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from ctsieve import InputError, Scan, read_scan
from tests.damage import read_despite_damage
from tests.dicom_files import zipped
from tests.small_scans import assert_same, reoriented, small_scan, write_volume

SCAN = small_scan()
RAW = SCAN.hu.astype("<i2").tobytes()
TO_RAS = np.diag([-1, -1, 1, 1]) @ SCAN.affine[:, [2, 1, 0, 3]]
SUFFIXES = [".nii", ".nii.gz", ".hdr", ".mha", ".mhd", ".nrrd", ".nhdr"]


def edited(path, old, new):
    content = path.read_bytes()
    assert old.encode() in content
    path.write_bytes(content.replace(old.encode(), new.encode()))
    return path


def nrrd(folder, data=RAW, **fields):
    header = {
        "type": "int16",
        "dimension": 3,
        "space": "LPS",
        "sizes": "36 32 16",
        "space_directions": "(0.7,0,0) (0, 0.9, 0) (0,0,2)",
        "space_origin": "(-31.5,12.25,-140)",
        "endian": "little",
        "encoding": "raw",
    } | fields
    lines = [f"{key.replace('_', ' ')}: {value}" for key, value in header.items()]
    text = "\r\n".join(["NRRD0005", "# sizes: 1 1 1", "note:=space: RAS", *lines, "", ""])
    (folder / "a.nrrd").write_bytes(text.encode() + data)
    return folder / "a.nrrd"


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_format_loose_zipped_and_cut(suffix, compress, tmp_path):
    path = write_volume(SCAN, tmp_path / "in" / f"1.2.3{suffix}", compress=compress)
    for scan in read_scan(path), read_scan(zipped(path.parent, tmp_path / "a.zip")):
        assert_same(scan, SCAN)
        assert scan.id == "1.2.3"
    largest = max(path.parent.iterdir(), key=lambda file: file.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:-3])
    with pytest.raises(InputError, match="truncated or damaged file"):
        read_scan(path)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>\n", bytes(range(256)) * 9])
def test_other_content_under_a_volume_name(suffix, content, tmp_path):
    (tmp_path / f"a{suffix}").write_bytes(content)
    with pytest.raises(InputError, match="truncated or damaged file"):
        read_scan(tmp_path / f"a{suffix}")


def as_others_read(path):
    """The scan according to nibabel or ITK, or None if they refuse the file."""
    try:
        if path.suffix != ".nii":
            return Scan.from_simpleitk(sitk.ReadImage(path))
        image = nib.load(path, mmap=False)
        return Scan.from_array(image.get_fdata(), np.diag([-1, -1, 1, 1]) @ image.affine)
    except (RuntimeError, ImageFileError, HeaderDataError):
        return None


@pytest.mark.parametrize("suffix", [".nii", ".mha", ".nrrd"])
def test_a_damaged_header_is_refused_or_read_as_others_read_it(suffix, tmp_path):
    small = small_scan(shape=(4, 8, 9))
    path = write_volume(small, tmp_path / f"a{suffix}")
    header = path.read_bytes()[: -small.hu.nbytes]
    places, letters = range(len(header)), range(256)
    if suffix != ".nii":  # any other damage to text is plain to see
        places, letters = [n for n in places if chr(header[n]).isdigit()], list(b"0123456789")
    compared = 0
    for scan in read_despite_damage(path, path, places, count=150, letters=letters):
        if expected := as_others_read(path):
            assert_same(scan, expected)
            compared += 1
    assert compared > 50


@pytest.mark.parametrize("suffix", [".nii.gz", ".mha", ".nrrd"])
def test_damaged_compressed_voxels_are_never_taken(suffix, tmp_path):
    small = small_scan(shape=(4, 8, 9))
    path = write_volume(small, tmp_path / f"a{suffix}", compress=True)
    assert_same(read_scan(path), small)
    for scan in read_despite_damage(path, path, range(-300, 0), count=60):
        assert_same(scan, small)


@pytest.mark.parametrize("name", ["A.NII.GZ", "unpacked.nii", os.fsdecode(b"caf\xe9.nii.gz")])
def test_odd_names(name, tmp_path):
    if not name.isascii() and sys.platform != "linux":
        pytest.skip("the file system takes only Unicode names")
    scan = read_scan(write_volume(SCAN, tmp_path / "a.nii.gz").rename(tmp_path / name))
    assert_same(scan, SCAN)
    assert scan.id.encode() in (b"A", b"unpacked", rb"caf\xe9")


def test_nifti_in_microns(tmp_path):
    image = nib.Nifti1Image(SCAN.hu.T, np.diag([1e3, 1e3, 1e3, 1]) @ TO_RAS)
    image.header.set_xyzt_units("micron", "sec")
    nib.save(image, tmp_path / "a.nii")
    assert_same(read_scan(tmp_path / "a.nii"), SCAN)


def test_nifti_forms_that_differ_by_a_shift_are_refused(tmp_path):
    image = nib.Nifti1Image(SCAN.hu.T, TO_RAS)
    image.set_qform(TO_RAS + np.eye(4, k=3), code=1, update_affine=False)
    nib.save(image, tmp_path / "a.nii")
    with pytest.raises(InputError, match="qform and sform disagree"):
        read_scan(tmp_path / "a.nii")


def test_analyze_has_no_orientation(tmp_path):
    nib.save(nib.AnalyzeImage(SCAN.hu.T, TO_RAS), tmp_path / "a.hdr")
    with pytest.raises(InputError, match="no orientation"):
        read_scan(tmp_path / "a.hdr")


def test_a_wrong_gzip_checksum_is_refused(tmp_path):
    path = write_volume(SCAN, tmp_path / "a.nii.gz")
    path.write_bytes(path.read_bytes()[:-8] + bytes(8))
    with pytest.raises(InputError, match="truncated or damaged file"):
        read_scan(path)


@pytest.mark.parametrize(
    "fields",
    [
        {
            "space": "right-anterior-superior",
            "space_directions": "(-0.7,0,0) (0,-0.9,0) (0,0,2)",
            "space_origin": "(31.5,-12.25,-140)",
        },
        {
            "space": "LAS",
            "space_directions": "(0.7,0,0) (0,-0.9,0) (0,0,2)",
            "space_origin": "(-31.5,-12.25,-140)",
        },
        {
            "space_units": '"cm" "cm" "cm"',
            "space_directions": "(0.07,0,0) (0,0.09,0) (0,0,0.2)",
            "space_origin": "(-3.15,1.225,-14)",
        },
        {"sizes": "1 36 32 16", "space_directions": "none (0.7,0,0) (0,0.9,0) (0,0,2)"},
        {"SpaceOrigin": "( -31.5 ,12.25,-140 )", "type": "Short"},
        {"measurement_frame": "(1, 0, 0) (0, 1, 0) (0, 0, 1)", "labels": '"left'},
        {"encoding": "bz2", "data": bz2.compress(RAW)},
        {"encoding": "txt", "data": " ".join(map(str, SCAN.hu.ravel())).encode()},
        {"endian": "big", "type": "double", "data": SCAN.hu.astype(">f8").tobytes()},
        {"byte_skip": -1, "data": b"extra" + RAW},
        {
            "line_skip": 1,
            "byte_skip": 2,
            "encoding": "gz",
            "data": b"a\n" + gzip.compress(b"ab" + RAW),
        },
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_nrrd_fields(fields, tmp_path):
    assert_same(read_scan(nrrd(tmp_path, **fields)), SCAN)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"space": "scanner-xyz"}, "no orientation"),
        ({"sizes": "2 36 32 8", "space_directions": "none (1,0,0) (0,1,0) (0,0,2)"}, "several vol"),
        ({"sizes": "35 30 16"}, "more data than"),
        ({"sizes": "36 512 1"}, "single slice"),
        ({"space_directions": "(1,0,0) (1,0,0) (0,0,2)"}, "nearly parallel"),
        ({"space_directions": "(0.0007,0,0) (0,0.0009,0) (0,0,0.002)"}, "in millimetres"),
        ({"type": "quad"}, "not supported"),
        ({"type": "block"}, "not supported"),
        ({"endian": "middle"}, "missing or malformed"),
        ({"space_origin": "(1,2)"}, "missing or malformed"),
        ({"data_file": "../a.raw"}, "outside the folder"),
    ],
)
def test_nrrd_refusals(fields, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read_scan(nrrd(tmp_path, **fields))


@pytest.mark.parametrize("listing", ["LIST\n{}", "s%02d.raw 0 15 1"])
def test_metaimage_with_a_file_for_each_slice(listing, tmp_path):
    names = [f"s{k:02d}.raw" for k in range(16)]
    for name, plane in zip(names, SCAN.hu, strict=True):
        plane.astype("<i2").tofile(tmp_path / name)
    path = write_volume(SCAN, tmp_path / "a.mhd")
    assert_same(read_scan(edited(path, "a.raw", listing.format("\n".join(names)))), SCAN)


def test_nrrd_with_a_list_of_data_files(tmp_path):
    for name, half in zip(("Größe 1.raw", "B.raw"), np.split(SCAN.hu, 2), strict=True):
        half.astype("<i2").tofile(tmp_path / name)
    assert_same(read_scan(nrrd(tmp_path, b"", data_file="LIST 3\nGröße 1.raw\nB.raw")), SCAN)


def test_metaimage_synonyms_and_header_size(tmp_path):
    path = write_volume(reoriented(SCAN, (1, 2, 0), (2,)), tmp_path / "a.mhd")
    edited(path, "TransformMatrix", "Rotation")
    edited(path, "Offset", "HeaderSize = 5\nPosition")
    (tmp_path / "a.raw").write_bytes(b"extra" + (tmp_path / "a.raw").read_bytes())
    assert_same(read_scan(path), SCAN)


def test_a_header_cannot_lead_outside_its_folder(tmp_path):
    outer = write_volume(SCAN, tmp_path / "a.mhd")
    inner = write_volume(SCAN, tmp_path / "inner/a.mhd")
    inner.with_suffix(".raw").unlink()
    inner.with_suffix(".raw").symlink_to(tmp_path / "a.raw")
    for path in inner, edited(write_volume(SCAN, tmp_path / "inner/b.mhd"), "b.raw", str(outer)):
        with pytest.raises(InputError, match="data file is outside the folder"):
            read_scan(path)
    inner.unlink()
    inner.symlink_to(outer)  # but a farm of links to whole scans is ordinary
    assert_same(read_scan(inner), SCAN)


def test_a_crop_without_air_needs_assume_hu(tmp_path):
    crop = Scan.from_array(SCAN.hu[:, :, 20:], SCAN.affine)
    with pytest.raises(InputError, match="--assume-hu"):
        read_scan(write_volume(crop, tmp_path / "a.mha"), assume_hu=False)
    assert_same(read_scan(tmp_path / "a.mha", assume_hu=True), crop)


def test_reading_holds_one_copy_of_the_voxels_and_none_past_the_limit(tmp_path):
    large = small_scan(shape=(200, 128, 128))
    path = write_volume(reoriented(large, (0, 2, 1), (0, 2)), tmp_path / "a.mha")
    huge = nrrd(tmp_path, gzip.compress(RAW), encoding="gzip", sizes="2000 2000 1000")
    tracemalloc.start()
    with pytest.raises(InputError, match="past the limit"):
        read_scan(huge)
    read_scan(path, assume_hu=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * large.hu.nbytes


@pytest.mark.parametrize("name", ["a.mhd", "a.mha", "a.nrrd"])
@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("sizes", [b"35 32 16", b"36 31 16", b"36 32 15", b"37 32 16"])
def test_a_header_that_is_one_off_is_refused(name, compress, sizes, tmp_path):
    path = write_volume(small_scan(), tmp_path / name, compress=compress)
    path.write_bytes(path.read_bytes().replace(b"36 32 16", sizes, 1))
    with pytest.raises(InputError, match="truncated or damaged"):
        read_scan(path)


def test_a_metaimage_may_be_followed_by_a_line_end_and_no_more(tmp_path):
    path = write_volume(small_scan(), tmp_path / "a.mha")
    whole = path.read_bytes()
    path.write_bytes(whole + b"\n")
    assert_same(read_scan(path), small_scan())
    path.write_bytes(whole + bytes(2))
    with pytest.raises(InputError, match="more data"):
        read_scan(path)


def test_voxels_at_the_end_of_their_file_do_not_hide_a_wrong_size(tmp_path):
    path = write_volume(small_scan(), tmp_path / "a.mhd")
    path.write_text(path.read_text().replace("36 32 16", "35 32 16\nHeaderSize = -1"))
    with pytest.raises(InputError, match="more data"):
        read_scan(path)
