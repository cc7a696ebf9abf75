import numpy as np
import pytest

from ctsieve import Scan
from ctsieve.anatomy.region import Region
from ctsieve.anatomy.sides import midline_mm
from ctsieve.candidates.regions import search_region
from ctsieve.measure.side import side_of
from tests.measure.chest import LEFT_LUNG, RIGHT_LUNG, chest
from tests.measure.shapes import LUNG, ball, scanned


@pytest.mark.parametrize("x", [-200, 0, 300])
def test_the_side_does_not_depend_on_the_origin(x):
    scan = chest((x, 0, 0))
    sides = [side_of(scan, np.array([x + dx, 0.0, 0.0])) for dx in (-60, 0, 60)]
    assert sides == ["right", "midline", "left"]


@pytest.mark.parametrize(
    "changes", [{"lungs": [LEFT_LUNG]}, {"bone_hu": 30}], ids=["one lung", "no spine"]
)
def test_the_midline_survives_missing_anatomy(changes):
    scan = chest((40, 0, 0), **changes)
    scan.hu[scan.hu > 1000] = LUNG
    assert midline_mm(scan, np.array([100.0, 0, 0])) == pytest.approx(40, abs=3)


@pytest.mark.parametrize("contrast_hu", [260, 600])
def test_a_stomach_full_of_contrast_does_not_draw_the_midline_to_it(contrast_hu):
    scan = chest((0, 0, 0), lungs=[], bone_hu=700)
    points = scan.to_mm(np.moveaxis(np.indices(scan.hu.shape), 0, -1))
    scan.hu[ball((11, 11, 1e6), (0, 55, 0))(points)] = 150  # marrow
    scan.hu[ball(40, (60, -20, 0))(points)] = contrast_hu
    assert side_of(scan, np.array([30.0, 0, 0])) == "left"


def test_a_field_of_view_around_one_lung_still_shows_the_spine():
    scan = chest((0, 0, 0))
    affine = scan.affine.copy()
    affine[:3, 3] = scan.to_mm((0, 0, 50))
    half = type(scan).from_array(scan.hu[:, :, 50:], affine)
    assert side_of(half, np.array([30.0, 0, 0])) == "left"


def test_a_lung_that_crosses_the_midline_keeps_its_side():
    scan = chest((0, 0, 0), lungs=[RIGHT_LUNG, ball((50, 20, 90), (-30, -50, 0)), LEFT_LUNG])
    lungs = Region(scan.hu == LUNG, scan.affine, 0)
    assert side_of(scan, np.array([12.0, -50, 0]), lungs) == "right"


@pytest.mark.parametrize(("sign", "side"), [(1, "left"), (-1, "right")])
def test_one_lung_without_the_spine_shows_its_side_by_its_shape(sign, side):
    z, y, x = np.ogrid[-120:120:3, -90:90:3, -55:55:3]
    lung = (x / 52) ** 2 + (y / 85) ** 2 + (z / 115) ** 2 < 1
    lung &= np.hypot(sign * x + 55, y) > 45  # the heart
    scan = Scan.from_array(np.where(lung, LUNG, 30), np.diag([3, 3, 3, 1])[:, [2, 1, 0, 3]])
    lungs = Region(lung, scan.affine, 0)
    assert {side_of(scan, point, lungs) for point in lungs.points_mm()[::2000]} == {side}


def test_a_sub_volume_has_no_side():
    scan = scanned(LUNG, [(ball(5), 30)])
    assert side_of(scan, np.zeros(3), search_region(scan, "lung")) == ""


def test_a_crop_has_no_side():
    assert side_of(scanned(LUNG, [(ball(5), 30)]), np.array([3.0, 0, 0])) == ""
