import numpy as np
import pytest

from ctsieve.geometry.organ import Region
from ctsieve.measure.side import midline_mm, side_of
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


def test_a_crop_has_no_side():
    assert side_of(scanned(LUNG, [(ball(5), 30)]), np.array([3.0, 0, 0])) == ""
