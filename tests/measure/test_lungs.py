import numpy as np
import pytest

from ctsieve import Scan
from ctsieve.model.measuring import lung_measures
from tests.measure.shapes import LUNG, ball, scanned

Z, Y, X = np.ogrid[-130:130:2, -110:110:2, -150:150:2]
RIGHT = ((X + 70) / 55) ** 2 + (Y / 85) ** 2 + (Z / 120) ** 2 < 1
LEFT = ((X - 70) / 45) ** 2 + (Y / 75) ** 2 + (Z / 110) ** 2 < 1
BULLA = (X + 70) ** 2 + Y**2 + (Z - 40) ** 2 < 38**2
VOXEL_ML = 0.008


def chest(noise_hu=8, stride=1, right=RIGHT):
    hu = np.where(right | LEFT, -860, np.where((X / 145) ** 2 + (Y / 105) ** 2 < 1, 30, -1000))
    hu = np.where(BULLA, -1000, hu) + np.random.default_rng(0).normal(0, noise_hu, hu.shape)
    affine = [[0, 0, 2, -150], [0, 2, 0, -110], [2 * stride, 0, 0, -130], [0, 0, 0, 1]]
    return Scan.from_array(hu[::stride], affine)


def test_each_lung_has_its_volume_and_its_share_of_emphysema():
    found = lung_measures(chest(), is_limited=False)
    assert found.right_lung_ml == pytest.approx(RIGHT.sum() * VOXEL_ML, rel=0.02)
    assert found.left_lung_ml == pytest.approx(LEFT.sum() * VOXEL_ML, rel=0.02)
    assert found.right_laa950_percent == pytest.approx(100 * BULLA.sum() / RIGHT.sum(), abs=0.5)
    assert (found.left_laa950_percent, found.lung_note) == (0, "")


def test_a_lung_that_reaches_across_the_midline_keeps_its_side():
    right = RIGHT | (((X + 20) / 45) ** 2 + ((Y + 55) / 22) ** 2 + (Z / 60) ** 2 < 1)
    found = lung_measures(chest(right=right), is_limited=False)
    assert found.left_lung_ml == pytest.approx(LEFT.sum() * VOXEL_ML, rel=0.02)


def test_noise_thick_slices_and_limits_are_noted():
    found = lung_measures(chest(noise_hu=45, stride=2), is_limited=True)
    assert found.lung_note == "limited scan; thick slices; noise or a sharp kernel"


def test_a_sub_volume_has_no_lungs_to_measure():
    assert lung_measures(scanned(LUNG, [(ball(5), 30)]), is_limited=True) is None
