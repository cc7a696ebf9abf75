import numpy as np
import pytest

from ctsieve.exports.drawing import (
    OUTLINE_COLOUR,
    RING_COLOUR,
    Plane,
    Window,
    cut_section,
    draw_lesion,
)
from ctsieve.measure import measure
from ctsieve.recipe import load_recipe
from tests.measure.shapes import LUNG, ball, scanned

ORIGIN = (0, 0, 0)


@pytest.mark.parametrize("shear", [0, 0.4])
@pytest.mark.parametrize(
    ("plane", "bead_mm", "right", "down"),
    [
        (Plane.AXIAL, (12, -8, 0), 12, -8),  # the patient's left is on the right, the front is up
        (Plane.CORONAL, (12, 0, 8), 12, -8),
        (Plane.SAGITTAL, (0, 12, 8), 12, -8),
    ],
)
def test_planes_are_shown_as_radiologists_see_them(plane, bead_mm, right, down, shear):
    scan = scanned(LUNG, [(ball(2.5, bead_mm), 500)], shear=shear)
    section = cut_section(scan, ORIGIN, None, plane, field_mm=40, pixels=80)
    place_mm = (np.argwhere(section.hu > 0).mean(axis=0) - 39.5) / 2
    assert place_mm == pytest.approx((down, right), abs=0.5)


def test_the_outline_and_the_scale_bar_are_to_one_scale():
    scan = scanned(LUNG, [(ball(5), 30)])
    outline = measure(scan, ORIGIN, 10, None, load_recipe()).outline
    picture = np.array(draw_lesion(scan, ORIGIN, outline, field_mm=40, planes=[Plane.AXIAL]))
    line = np.flatnonzero((picture == OUTLINE_COLOUR).all(axis=-1).any(axis=0))
    bar = (picture[-10] == 255).all(axis=-1).sum()
    assert bar == 176 / 4
    assert np.ptp(line) == pytest.approx(bar, abs=5)


def test_each_window_has_a_row_and_a_ring_stands_for_a_missing_outline():
    scan = scanned(LUNG, [(ball(5), 40)], noise=0)
    picture = np.array(draw_lesion(scan, ORIGIN, None, field_mm=44, windows=list(Window)))
    assert picture.shape == (2 * 176 + 3, 3 * 176 + 6, 3)
    assert (picture[88, 88, 0], picture[179 + 88, 88, 0]) == pytest.approx((236, 128), abs=1)
    assert (picture == RING_COLOUR).all(axis=-1).any()
