"""DICOM series in awkward forms read as the scan that was written, or are refused by cause."""

import pickle
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from pydicom import dcmread, uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels import apply_rescale

from ctsieve import InputError, Scan, read_scan
from ctsieve.io.sources import limits
from tests.damage import read_despite_damage
from tests.dicom_files import (
    ENCODERS,
    compress,
    decimals,
    enhanced,
    item,
    save,
    slices,
    tagged,
    write_series,
    zipped,
)
from tests.small_scans import assert_same, small_scan

SCAN = small_scan()


def with_pixels(stored, **tags):
    images = list(slices(SCAN, **tags))
    for image, plane in zip(images, stored, strict=True):
        image.PixelData = plane.astype("<u2").tobytes()
    return images


def at_heights(heights_mm, **tags):
    """Slices whose tissue rises by 4 HU per millimetre, so that interpolation is exact."""
    hu = np.full((len(heights_mm), 8, 8), -1000)
    hu[:, 4:] = np.rint(4 * np.array(heights_mm))[:, None, None]
    images = list(slices(Scan.from_array(hu, SCAN.affine), **tags))
    for image, height in zip(images, heights_mm, strict=True):
        image.ImagePositionPatient = decimals([0, 0, height])
    return images


@pytest.mark.parametrize("syntax", ENCODERS, ids=lambda syntax: syntax.keyword)
def test_compressed_slices_and_frames(syntax, tmp_path):
    assert_same(read_scan(save([compress(s, syntax) for s in slices(SCAN)], tmp_path / "a")), SCAN)
    assert_same(read_scan(save([compress(enhanced(SCAN), syntax)], tmp_path / "b")), SCAN)


@pytest.mark.parametrize("end", [b"", b"\xff\xd9"], ids=["cut", "cut and closed"])
@pytest.mark.parametrize("syntax", ENCODERS, ids=lambda syntax: syntax.keyword)
def test_a_cut_stream_is_refused(syntax, end, tmp_path):
    images = list(slices(SCAN))
    compress(images[-1], syntax, lambda data: data[: len(data) // 2] + end)
    with pytest.raises(InputError, match=r"0015\.dcm: truncated or damaged file"):
        read_scan(save(images, tmp_path))


@pytest.mark.parametrize("offset", [0, 65, 1 << 31])
def test_wrong_offsets_in_a_run_length_stream_are_refused(offset, tmp_path):
    images = list(slices(SCAN))
    images[3].compress(uid.RLELossless, encoding_plugin="pydicom", generate_instance_uid=False)
    assert_same(read_scan(save(images, tmp_path)), SCAN)
    frame = next(generate_frames(images[3].PixelData))
    images[3].PixelData = encapsulate([frame[:8] + offset.to_bytes(4, "little") + frame[12:]])
    with pytest.raises(InputError, match="truncated or damaged file"):
        read_scan(save(images, tmp_path))


@pytest.mark.parametrize("name", ["{:04d}.dcm", "IM{}", "1.2.840.{}"])
@pytest.mark.parametrize("kept", [0, 100, 140, 300, 420, 700, -1])
def test_a_cut_end_slice_is_never_skipped(kept, name, tmp_path):
    last = save(slices(SCAN), tmp_path, name) / name.format(15)
    last.write_bytes(last.read_bytes()[:kept])
    with pytest.raises(InputError, match=f"{last.name}: truncated or damaged file"):
        read_scan(tmp_path)


def as_pydicom_reads(path):
    """A slice's HU, or None if pydicom fails, which it does with errors of many types."""
    with suppress(Exception):
        image = dcmread(path)
        return np.rint(apply_rescale(image.pixel_array, image)).clip(-1024, 32767)


@pytest.mark.parametrize("damage", ["anywhere", "numbers"])
@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_damaged_slice_is_refused_or_read_as_pydicom_reads_it(syntax, damage, tmp_path):
    small = small_scan(shape=(4, 8, 9))
    images = list(slices(small))
    for image in images if syntax.is_compressed else ():
        image.compress(syntax, generate_instance_uid=False)
    last = save(images, tmp_path) / "0003.dcm"
    whole, compared = last.read_bytes(), 0
    places, letters = range(128, len(whole)), range(256)
    if damage == "numbers":  # of the image's own attributes, where any digit is plausible
        places = [
            n for n in range(whole.index(b"MONOCHROME"), len(whole)) if chr(whole[n]).isdigit()
        ]
        letters = list(b"0123456789")
    for scan in read_despite_damage(last, tmp_path, places, count=100, letters=letters):
        np.testing.assert_array_equal(scan.hu[:3], small.hu[:3])
        np.testing.assert_allclose(scan.affine, small.affine, atol=0.02)
        if len(scan.hu) < len(small.hu):  # only a file that says so is no slice of this series
            image = dcmread(last)
            kind = image.get("SeriesInstanceUID"), image.SamplesPerPixel
            assert kind != (images[0].SeriesInstanceUID, 1)
        elif (expected := as_pydicom_reads(last)) is not None:
            np.testing.assert_array_equal(scan.hu[3], expected)
            compared += 1
    assert compared > 20


@pytest.mark.parametrize(
    ("fill", "tags"),
    [
        (65535, {"PixelPaddingValue": 65535}),
        (63536, {"PixelPaddingValue": 63536, "PixelRepresentation": 1}),
        (0x7FFF, {"PixelPaddingValue": 0x7FFF, "BitsStored": 12}),
        (4090, {"PixelPaddingValue": 4095, "PixelPaddingRangeLimit": 4080}),
        (1024, {"PixelPaddingValue": 1024}),
    ],
    ids=["high", "wrong VR", "past the stored bits", "range", "same as water"],
)
def test_padding_becomes_air_and_anatomy_does_not(fill, tags, tmp_path):
    hu = SCAN.hu.copy()
    hu[:, [2, -1]], hu[:, 10, 20], hu[:, 12, 20] = 500, 0, 3066
    stored = hu.astype(int) + 1024
    stored[:, :2], hu[:, :2] = fill, -1024
    images = with_pixels(stored)
    for image in images:
        for keyword, value in tags.items():
            image.add_new(keyword, "US", value)
    np.testing.assert_array_equal(read_scan(save(images, tmp_path)).hu, hu)


def test_a_high_bit_above_the_stored_bits_is_refused_only_where_it_matters(tmp_path):
    assert_same(read_scan(write_series(SCAN, tmp_path, BitsStored=12, HighBit=15)), SCAN)
    save(with_pixels((SCAN.hu + 1024) << 4, BitsStored=12, HighBit=15), tmp_path)
    with pytest.raises(InputError, match="HighBit and BitsStored disagree"):
        read_scan(tmp_path)


def test_a_modality_lut_is_applied(tmp_path):
    table = item()
    table.add_new("LUTDescriptor", "US", [2000, 5, 16])
    table.add_new("LUTData", "OW", np.arange(975, -1025, -1).astype("<i2").tobytes())
    images = with_pixels(980 - SCAN.hu, RescaleSlope=None, RescaleIntercept=None)
    assert_same(read_scan(save(tagged(images, ModalityLUTSequence=[table]), tmp_path)), SCAN)


def test_each_frame_has_its_own_rescale(tmp_path):
    image = enhanced(SCAN, PixelRepresentation=1)
    slopes = 0.5 ** (np.arange(16) % 3)
    image.PixelData = ((SCAN.hu + 100) / slopes[:, None, None]).astype("<i2").tobytes()
    for group, slope in zip(image.PerFrameFunctionalGroupsSequence, slopes, strict=True):
        group.PixelValueTransformationSequence = [item(RescaleSlope=slope, RescaleIntercept=-100)]
    assert_same(read_scan(save([image], tmp_path) / "0000.dcm"), SCAN)


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian])
def test_long_headers(syntax, tmp_path):
    images = list(slices(SCAN))
    for n, image in enumerate(images):
        image.file_meta.TransferSyntaxUID = syntax
        image.add_new(0x00191010, "OB", bytes(15_500 + 100 * n if n % 4 else 300_000))
    assert_same(read_scan(save(images, tmp_path)), SCAN)


@pytest.mark.parametrize("numbered", [True, False])
@pytest.mark.parametrize("absent", [[1], [14], [1, 3], [2, 13], [7, 8, 9], [6, 8], [13, 14]])
def test_missing_slices_are_refused_unless_allowed(absent, numbered, tmp_path):
    images = at_heights(2.0 * np.arange(16), **({} if numbered else {"InstanceNumber": None}))
    save([image for k, image in enumerate(images) if k not in absent], tmp_path)
    with pytest.raises(InputError, match=r"missing slice: none between z = .*--allow-gaps"):
        read_scan(tmp_path, allow_gaps=False)
    scan = read_scan(tmp_path, allow_gaps=True)
    assert scan.hu[:, 7, 0].tolist() == list(range(0, 128, 8))
    assert scan.to_mm((15, 0, 0)) == pytest.approx((0, 0, 30))


def test_instance_numbers_reveal_a_stretch_with_every_other_slice_missing(tmp_path):
    save([image for k, image in enumerate(slices(SCAN)) if k < 7 or k % 2], tmp_path)
    with pytest.raises(InputError, match="missing slice"):
        read_scan(tmp_path)


@pytest.mark.parametrize(
    "steps_mm",
    [[1] * 5 + [2] * 5, [5] * 3 + [3.75] + [2.5] * 4 + [5] * 3, [1, 1.25, 1, 1.25, 1, 1]],
)
def test_a_change_of_spacing_is_resampled(steps_mm, tmp_path):
    heights = np.cumsum([0, *steps_mm])
    scan = read_scan(save(at_heights(heights), tmp_path))
    inner = scan.to_mm([(k, 7, 0) for k in range(1, len(scan.hu) - 1)])
    assert scan.sample(inner) == pytest.approx(4 * inner[:, 2], abs=0.51)
    assert scan.contains([(1, 1, heights[0] + 0.01), (1, 1, heights[-1] - 0.01)]).all()
    assert scan.file_affine is None


def test_a_gap_is_found_among_two_spacings(tmp_path):
    with pytest.raises(InputError, match="between z = 4 and 6 mm"):
        read_scan(save(at_heights(np.cumsum([0, 1, 1, 1, 1, 2, 1, 5, 5, 5])), tmp_path))


def test_a_stretch_of_very_sparse_slices_is_a_gap(tmp_path):
    with pytest.raises(InputError, match="between z = 4 and 24 mm"):
        read_scan(save(at_heights(np.cumsum([0, 1, 1, 1, 1, 20, 20, 20, 1, 1, 1])), tmp_path))


def test_positions_rounded_to_one_decimal_are_regular(tmp_path):
    scan = read_scan(save(at_heights(np.round(0.625 * np.arange(40), 1)), tmp_path))
    assert scan.spacing_mm[0] == pytest.approx(0.625, abs=1e-3)
    assert len(scan.hu) == 40


def test_interleaved_phases_are_refused(tmp_path):
    images = list(slices(SCAN))
    tagged(images[1::2], AcquisitionNumber=2)
    with pytest.raises(InputError, match="several acquisitions"):
        read_scan(save(images, tmp_path))


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"ImagePositionPatient": [-30, 12.25, -130]}, "out of line"),
        ({"ImageOrientationPatient": [1, 0, 0, 0, 0.98, 0.199]}, "orientation differs"),
        ({"ImageOrientationPatient": None}, "no orientation"),
        ({"Rows": 36, "Columns": 32}, "rows and columns differ"),
        ({"Rows": 16}, "more pixels than"),
        ({"RescaleSlope": 0}, "RescaleSlope"),
        ({"RescaleSlope": None, "RescaleIntercept": None}, "no rescale"),
        ({"PatientID": "OTHER"}, "several patients"),
        ({"RescaleType": "MGML"}, "not Hounsfield units"),
    ],
)
def test_one_slice_that_does_not_fit_is_refused(tags, cause, tmp_path):
    images = list(slices(SCAN))
    tagged(images[5:6], **tags)
    with pytest.raises(InputError, match=cause):
        read_scan(save(images, tmp_path))


def test_an_unlabelled_reference_picture_is_left_out(tmp_path):
    stray = next(slices(SCAN, ImageOrientationPatient=[1, 0, 0, 0, 0, -1]))
    assert_same(read_scan(save([stray, *slices(SCAN)], tmp_path)), SCAN)


def test_undeclared_padding_does_not_pass_for_air(tmp_path):
    stored = SCAN.hu + 1024
    stored[:, :5] = -1024
    save(with_pixels(stored, RescaleIntercept=0, PixelRepresentation=1), tmp_path)
    with pytest.raises(InputError, match=r"not Hounsfield units.*--assume-hu"):
        read_scan(tmp_path, assume_hu=False)
    np.testing.assert_array_equal(read_scan(tmp_path, assume_hu=True).hu, stored)


def test_an_intercept_applied_twice_is_refused(tmp_path):
    with pytest.raises(InputError, match="applied twice"):
        read_scan(write_series(SCAN, tmp_path, RescaleIntercept=-2048))


def test_a_flipped_bit_in_a_zip_is_refused_without_naming_the_path(tmp_path):
    with zipfile.ZipFile(tmp_path / "Doe.zip", "w") as archive:
        for path in write_series(small_scan(shape=(3, 128, 128)), tmp_path / "ct").iterdir():
            archive.write(path, f"Doe/{path.name}")
    content = bytearray((tmp_path / "Doe.zip").read_bytes())
    content[30_000] ^= 1
    (tmp_path / "Doe.zip").write_bytes(content)
    with pytest.raises(InputError, match=r"Doe.*truncated or damaged") as caught:
        read_scan(tmp_path / "Doe.zip")
    error = pickle.loads(pickle.dumps(caught.value))
    assert "Doe" not in error.problem
    assert str(error) == str(caught.value)


def test_a_zip_that_expands_too_far_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ZIP_EXPANSION_FROM_BYTES", 100_000)
    path = zipped(write_series(SCAN, tmp_path / "ct"), tmp_path / "ct.zip")
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("large", bytes(1_000_000))
    with pytest.raises(InputError, match="past the limit of 200 times"):
        read_scan(path)


def test_a_description_is_decoded_by_the_character_set_of_its_file(tmp_path):
    scan = Scan.from_array(np.full((3, 8, 8), -1000), np.eye(4))
    folder = write_series(scan, tmp_path / "ct", SeriesDescription="Thorax für 李")
    assert read_scan(folder, assume_hu=True).description == "Thorax für 李"
