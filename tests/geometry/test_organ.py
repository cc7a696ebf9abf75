import numpy as np
from scipy import ndimage

from ctsieve.core.scan import transform
from ctsieve.geometry.organ import Region


def test_distances_are_those_of_scipy_between_voxels_and_beyond_the_grid():
    rng = np.random.default_rng(0)
    region = Region(rng.random((12, 15, 9)) < 0.02, np.diag([1.0, 2, 3, 1]), 0)
    expected = ndimage.distance_transform_edt(~region.mask, (1, 2, 3))
    index = rng.uniform(-3, 17, (200, 3))
    between = ndimage.map_coordinates(expected, index.T, order=1, mode="nearest")
    assert np.allclose(region.distances_mm, expected)
    assert np.allclose(region.distance_mm(transform(region.affine, index)), between)
