from functools import cache

import numpy as np
import pytest

import ctsieve
from ctsieve.core.scan import Scan, transform
from ctsieve.patients.chest import chest_of
from ctsieve.patients.registration import register, register_chests
from tests.patients.chests import Pose, above, chest, exam, sites

POSE = Pose((30, -120, 400), breath_mm=40, degrees=8)


@cache
def later():
    return exam("later", {}, POSE, slice_mm=3.0)


def test_points_are_mapped_both_ways_across_breath_place_and_thickness():
    found, truth = register(chest(), later()), transform(POSE.matrix(), sites())
    assert found.refusal == ""
    assert np.abs(found.to_later(sites()) - truth).max() < 2.5
    assert np.abs(found.to_earlier(truth) - sites()).max() < 2.5
    assert found.trusted(truth).all()
    assert not found.trusted(truth + np.array([300, 0, 0])).any()
    assert found.to_later(np.zeros((2, 5, 3))).shape == (2, 5, 3)
    assert found.to_later(np.zeros((0, 3))).shape == (0, 3)


def test_half_a_chest_is_found_in_a_whole_one():
    found = register(above(chest(), sites()[3, 2] - 25), later())
    assert np.abs(found.to_later(sites()[:3]) - transform(POSE.matrix(), sites()[:3])).max() < 2.5


def test_another_person_and_a_scan_without_lung_are_refused():
    other = register(chest(0), chest(1))
    assert "different people" in other.refusal
    assert not other.trusted(sites(1)).any()
    water = Scan.from_array(np.zeros((50, 50, 50)), np.diag([3, 3, 3, 1]))
    assert "no lung" in register(chest(), water).refusal


@pytest.mark.parametrize("names", [("LIDC-IDRI-0013", "QIN-LSC-0014")])
def test_two_real_people_are_refused_both_ways(shared, names):
    a, b = (chest_of(ctsieve.read_scan(shared / f"data/scans/{name}.zip")) for name in names)
    assert "different people" in register_chests(a, b).refusal
    assert "different people" in register_chests(b, a).refusal
