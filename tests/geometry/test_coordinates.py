from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from ctsieve import InputError, Marks, read_scan
from ctsieve.geometry.coordinates import to_lps
from ctsieve.geometry.frames import frame_named, usual_frames
from tests.small_datasets import lung


@pytest.fixture
def image():
    image = sitk.GetImageFromArray(lung())
    image.SetSpacing((0.7, 0.9, 2.5))
    image.SetOrigin((200, 150, -300))
    image.SetDirection((0, -1, 0, -1, 0, 0, 0, 0, -1))
    return image


@pytest.fixture
def scan(image, tmp_path):
    sitk.WriteImage(image, str(tmp_path / "a.mha"))
    return read_scan(tmp_path / "a.mha")


def test_frames_agree_with_simpleitk(image, scan):
    index = (3.5, 30.0, 11.0)
    lps = np.array([image.TransformContinuousIndexToPhysicalPoint(index)])
    for frame, given in {"lps": lps, "ras": lps * (-1, -1, 1), "voxel": [index]}.items():
        np.testing.assert_allclose(to_lps(Marks.of("a", given), scan, frame).centres_mm, lps)


@pytest.mark.parametrize(
    ("point", "frame", "message"),
    [
        ((-190, -140, -310), "lps", "would fit as RAS millimetres"),
        ((190, 140, -310), "ras", "would fit as LPS millimetres"),
        ((3, 30, 11), "lps", r"would fit as voxel indices \(--coordinates voxel"),
        ((11, 30, 35), "voxel", r"order z, y, x \(--coordinates voxel\+slice-first"),
        ((900, 0, 0), "lps", "None of lps, ras and voxel.*x 164 to 200"),
    ],
)
def test_points_outside_name_the_frame_that_fits(scan, point, frame, message):
    with pytest.raises(InputError, match=f"a: 1 of 1 points lie outside.*{message}"):
        to_lps(Marks.of("a", [point]), scan, frame)


def test_a_resampled_scan_has_no_voxel_indices(scan):
    with pytest.raises(InputError, match="in millimetres"):
        to_lps(Marks.of("a", [(1, 1, 1)]), replace(scan, file_affine=None), "voxel")


def test_every_frame_reads_back_what_it_writes(scan):
    points_mm = scan.to_mm([(1, 2, 3), (17.5, 30, 8)])
    for frame in usual_frames():
        assert frame_named(frame.name) == frame
        np.testing.assert_allclose(frame.to_lps(frame.written(points_mm, scan), scan), points_mm)


def test_slices_can_be_counted_from_the_head(scan):
    (top,) = frame_named("Voxel, from-head").to_lps(np.array([(0.0, 0, 1)]), scan)
    assert top.tolist() == [200, 150, -300]


@pytest.mark.parametrize("name", ["", "lls", "lp", "lps+from-1", "voxel+z-flipped+image-number"])
def test_an_unknown_frame_lists_the_choices(name):
    with pytest.raises(InputError, match=r"unknown coordinates.*\+row-first"):
        frame_named(name)
