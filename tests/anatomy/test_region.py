import numpy as np
from scipy import ndimage

from ctsieve.anatomy.region import Region
from ctsieve.core.scan import transform


def test_distances_are_those_of_scipy_between_voxels_and_beyond_the_grid():
    rng = np.random.default_rng(0)
    region = Region(rng.random((12, 15, 9)) < 0.02, np.diag([1.0, 2, 3, 1]), 0)
    expected = ndimage.distance_transform_edt(~region.mask, (1, 2, 3))
    index = rng.uniform(-3, 17, (200, 3))
    between = ndimage.map_coordinates(expected, index.T, order=1, mode="nearest")
    assert np.allclose(region.distances_mm, expected)
    assert np.allclose(region.distance_mm(transform(region.affine, index)), between)


def test_a_few_distances_are_the_same_without_the_whole_map():
    rng = np.random.default_rng(0)
    mask = rng.random((60, 50, 40)) < 0.0005
    expected = ndimage.distance_transform_edt(~mask, (1, 2, 3))
    region = Region(mask, np.diag([1.0, 2, 3, 1]), 0)
    for index in rng.uniform(-3, 50, (20, 5, 3)):
        between = ndimage.map_coordinates(expected, index.T, order=1, mode="nearest")
        assert np.allclose(region.distance_mm(transform(region.affine, index)), between)
    assert "distances_mm" not in vars(region)


def test_distances_are_exact_up_to_a_limit_and_never_too_small_beyond_it():
    rng = np.random.default_rng(0)
    mask = rng.random((90, 80, 70)) < 0.00005
    expected = ndimage.distance_transform_edt(~mask, (3, 1, 2))
    region = Region(mask, np.diag([3.0, 1, 2, 1]), 0)
    index = rng.choice(np.argwhere(mask), 30) + rng.normal(0, 2, (30, 3))
    index = np.concatenate([index, rng.integers(70, size=(20, 3))])
    limits_mm = rng.uniform(0, 12, len(index))
    between = ndimage.map_coordinates(expected, index.T, order=1, mode="nearest")
    found = region.distance_mm(transform(region.affine, index), limits_mm)
    near = between <= limits_mm
    assert near.sum() > 10
    assert np.allclose(found[near], between[near])
    assert (found[~near] > limits_mm[~near]).all()
    assert "distances_mm" not in vars(region)


def test_everything_is_far_from_an_empty_mask():
    region = Region(np.zeros((30, 30, 30), bool), np.eye(4), 5)
    assert region.distance_mm(np.ones((1, 3))) > 1e30
