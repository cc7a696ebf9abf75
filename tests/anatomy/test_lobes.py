from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from nibabel.affines import from_matvec
from scipy import ndimage

from ctsieve import Scan, read_scan
from ctsieve.anatomy.lobes import fissure_distance_mm, lobes_at
from ctsieve.candidates.regions import search_region
from ctsieve.core.limits import Limit
from ctsieve.core.scan import transform
from ctsieve.measure.side import side_of
from ctsieve.measure.surface import sphere

AFFINE = np.array([[0, 0, 2.0, -150], [0, 2.0, 0, -110], [2.0, 0, 0, -130], [0, 0, 0, 1]])
Z, Y, X = np.ogrid[-130:130:2, -110:110:2, -150:150:2]
LUNGS = ((abs(X) - 70) / 55) ** 2 + (Y / 85) ** 2 + (Z / 120) ** 2 < 1
POINTS = {
    "RUL": (-70, -10, 80),
    "RML": (-70, -60, -20),
    "RLL": (-70, 45, -45),
    "LUL": (70, -40, 40),
    "LLL": (70, 45, -45),
}


@cache
def chest(lift_mm=0.0, fissures=True):
    """Vessels all over the lungs but near the fissures, the oblique of which lie `lift_mm` high."""
    rng = np.random.default_rng(0)
    off_mm = np.broadcast_to((Z - Y) / np.sqrt(2) - lift_mm, LUNGS.shape)
    off_mm = np.where((X < 0) & (off_mm > 0), np.minimum(off_mm, abs(Z - 25)), abs(off_mm))
    if not fissures:
        off_mm = off_mm + 100
    vessels = ndimage.binary_dilation(rng.random(LUNGS.shape) < 0.01) & (off_mm > 6)
    lung = -860 + 400 * vessels + 80 * (off_mm < 1.2)
    hu = np.where(LUNGS, lung, np.where((X / 145) ** 2 + (Y / 105) ** 2 < 1, 30, -1000))
    scan = Scan.from_array(hu + rng.normal(0, 10, hu.shape), AFFINE)
    return scan, search_region(scan, "lung")


def test_each_lobe_is_named_and_agrees_with_the_side():
    scan, region = chest()
    points = np.array(list(POINTS.values()), float)
    assert lobes_at(scan, region, points) == list(POINTS)
    assert [side_of(scan, p, region)[0].upper() for p in points] == [name[0] for name in POINTS]


@pytest.mark.parametrize(("lift_mm", "lobe"), [(-18, "LUL"), (0, ""), (18, "LLL")])
def test_the_fissure_decides_and_a_point_on_it_has_no_lobe(lift_mm, lobe):
    assert lobes_at(*chest(lift_mm), np.array([(70, 0, 0)])) == [lobe]


@pytest.mark.parametrize(("lift_mm", "lobe"), [(-3, "LUL"), (3, "LLL")])
def test_a_nodule_that_sits_on_a_clear_fissure_has_the_lobe_of_its_centre(lift_mm, lobe):
    assert lobes_at(*chest(lift_mm), np.array([(70, 0, 0)])) == [lobe]


@pytest.mark.parametrize(
    ("side", "centre_mm", "distance_mm"),
    [
        ("left", (70, 0, 0), 0),
        ("left", (70, -10, 10), 10.1),
        ("left", (70, 10, -10), 10.1),
        ("right", (-70, -40, 35), 6),
    ],
)
def test_the_distance_to_a_fissure_is_taken_from_the_surface(side, centre_mm, distance_mm):
    surface_mm = centre_mm + 4 * sphere(100)
    assert fissure_distance_mm(*chest(), side, surface_mm) == pytest.approx(distance_mm, abs=2)


def test_without_a_fissure_only_points_far_from_its_usual_place_have_a_lobe():
    points = np.array([(70, -8, 8), (70, 8, -8), (70, -45, 65), (70, 45, -65)])
    assert lobes_at(*chest(fissures=False), points) == ["", "", "LUL", "LLL"]


def test_the_order_of_the_axes_and_the_origin_change_nothing():
    change = np.array([[0, 0, -1, len(LUNGS) - 1], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
    moved = np.eye(4)
    moved[:3, 3] = 300, -200, 900
    scan = Scan.from_array(chest()[0].hu[::-1].transpose(1, 2, 0), moved @ AFFINE @ change)
    points = transform(moved, list(POINTS.values()))
    assert lobes_at(scan, search_region(scan, "lung"), points) == list(POINTS)


def test_a_limited_scan_and_a_point_off_the_lung_have_no_lobe():
    scan, region = chest()
    assert lobes_at(scan, replace(region, limits=(Limit("Odd."),)), np.array([POINTS["LLL"]])) == [
        ""
    ]
    assert lobes_at(scan, region, np.array([(140, 100, -120), (70, 45, -900)])) == ["", ""]
    assert lobes_at(scan, region, np.empty((0, 3))) == []


@pytest.mark.parametrize(
    ("first_slice", "lobes"), [(20, ["RUL", "", "RLL", "LUL", "LLL"]), (42, [""] * 5)]
)
def test_lungs_without_their_bases_have_no_middle_lobe_and_short_ones_none(first_slice, lobes):
    whole = chest()[0]
    scan = Scan(whole.hu[first_slice:], whole.affine @ from_matvec(np.eye(3), (first_slice, 0, 0)))
    assert lobes_at(scan, search_region(scan, "lung"), list(POINTS.values())) == lobes


def test_the_lobes_of_two_real_nodules(shared):
    scan = read_scan(shared / "data" / "scans" / "LIDC-IDRI-0003.zip")
    points = np.array([(23.5, -47.6, -172.3), (72.3, 76.9, -190.5)])
    assert lobes_at(scan, search_region(scan, "lung"), points) == ["LUL", "LLL"]
