import imagecodecs
import numpy as np
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from ctsieve import Scan, read_scan
from tests.dicom_files import save, slices
from tests.small_scans import small_scan


@pytest.mark.parametrize(
    ("stream", "stream_bits", "is_signed", "intercept", "metal_hu"),
    [
        ("u2", 16, 0, -1024, 3500),
        ("u2", 13, 0, -1024, 3500),
        ("i2", 13, 1, 0, 3500),
        ("i2", 16, 1, 0, 3500),
        ("u2", 16, 1, 0, 3500),  # negatives in two's complement, with all 16 bits
        ("u2", 16, 1, 0, 2000),
    ],
)
def test_a_jpeg_2000_stream_with_more_bits_than_its_header_keeps_its_values(
    tmp_path, stream, stream_bits, is_signed, intercept, metal_hu
):
    stored = saved(tmp_path, metal_hu, stream, stream_bits, is_signed, intercept)
    np.testing.assert_array_equal(read_scan(tmp_path).hu, stored)


@pytest.mark.parametrize("stream_bits", [12, 16])
def test_negatives_without_their_sign_in_an_unsigned_stream_get_it_back(tmp_path, stream_bits):
    stored = saved(tmp_path, 2000, "u2", stream_bits, 1, 0, mask=0xFFF)
    np.testing.assert_array_equal(read_scan(tmp_path).hu, stored)


def saved(folder, metal_hu, stream, stream_bits, is_signed, intercept, mask=-1):
    scan = small_scan(1)
    hu = scan.hu.clip(-1024, 2000)
    hu[2, 3, 4] = metal_hu
    tags = {"BitsStored": 12, "HighBit": 11, "PixelRepresentation": is_signed}
    images = list(slices(Scan(hu, scan.affine), RescaleIntercept=intercept, **tags))
    for image, plane in zip(images, hu, strict=True):
        values = ((plane - intercept) & mask).astype(stream)
        data = imagecodecs.jpeg2k_encode(values, codecformat="j2k", bitspersample=stream_bits)
        image.PixelData = encapsulate([bytes(data)])
        image.file_meta.TransferSyntaxUID = uid.JPEG2000Lossless
    save(images, folder)
    return hu
