"""The detectors' parts, on shapes whose answers are known."""

import numpy as np
import pytest

from ctsieve import Scan
from ctsieve.anatomy.region import Region
from ctsieve.candidates.classical.blobs import blobs
from ctsieve.candidates.classical.caps import CapRule, caps, curvatures
from ctsieve.candidates.classical.grid import gradients, hessians
from ctsieve.candidates.classical.lung import balls

AFFINE = np.array([[0, 0, 1, -50], [0, 1, 0, 7], [1, 0, 0, 100], [0, 0, 0, 1.0]])
CENTRE_MM = np.array([-27.3, 31.6, 125.2])
POINTS_MM = np.moveaxis(np.indices((48, 48, 48))[::-1], 0, -1) + AFFINE[:3, 3]
OFFSETS_MM = POINTS_MM - CENTRE_MM
FROM_CENTRE_MM = np.linalg.norm(OFFSETS_MM, axis=-1)
FROM_AXIS_MM = np.linalg.norm(np.cross(OFFSETS_MM, np.array([1, 2, 2]) / 3), axis=-1)
EVERYWHERE = np.ones((48, 48, 48), bool)
RULE = CapRule((-820, -100), 0.9, 0.78)


def solid(distances_mm, radius_mm, outside_hu=-900, inside_hu=0):
    share = np.clip(radius_mm + 0.5 - distances_mm, 0, 1)
    return Scan.from_array(outside_hu + (inside_hu - outside_hu) * share, AFFINE)


@pytest.mark.parametrize(("distances_mm", "flatter"), [(FROM_CENTRE_MM, 1), (FROM_AXIS_MM, 0)])
def test_curvatures_of_spheres_and_of_slanted_cylinders(distances_mm, flatter):
    field = -(distances_mm**2).astype(np.float32)
    at = np.flatnonzero((FROM_CENTRE_MM < 15) & (distances_mm > 4))
    found = np.array(curvatures(gradients(field, at), hessians(field, at)))
    assert abs(found * distances_mm.flat[at] - [[flatter], [1]]).max() < 0.01


@pytest.mark.parametrize("radius_mm", [2.5, 5])
def test_a_ball_is_one_cap_with_its_centre_and_size(radius_mm):
    found = caps(solid(FROM_CENTRE_MM, radius_mm), EVERYWHERE, RULE)
    assert found.centres_mm == pytest.approx(CENTRE_MM[None], abs=0.2)
    assert found.diameters_mm == pytest.approx([2 * radius_mm], rel=0.15)


def test_a_tube_has_no_cap():
    assert not len(caps(solid(FROM_AXIS_MM, 3), FROM_CENTRE_MM < 18, RULE))


def test_blobness_gives_a_balls_scale_and_contrast_and_ignores_a_tube():
    region = Region(FROM_CENTRE_MM < 8, AFFINE, 1.0)
    ball, tube = (
        blobs(solid(distances_mm, 6, -100, 0), region, (-100, 100), (6, 12, 24), 10).ranked()
        for distances_mm in (FROM_CENTRE_MM, FROM_AXIS_MM)
    )
    assert ball.centres_mm[0] == pytest.approx(CENTRE_MM, abs=0.6)
    assert ball.diameters_mm[0] == 12
    assert 200 * ball.probabilities[0] == pytest.approx(100, rel=0.25)
    assert not len(tube)


def test_the_largest_ball_in_a_mask_is_not_led_off_by_a_thin_tube():
    found = balls(solid(FROM_CENTRE_MM, 8), (FROM_CENTRE_MM < 8) | (FROM_AXIS_MM < 2), 8)
    assert found.centres_mm == pytest.approx(CENTRE_MM[None], abs=1)
    assert found.diameters_mm == pytest.approx([16], abs=1.5)
