import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ctsieve import Scan
from ctsieve.geometry.resampling import regridded, resampled, rescaled

SLOPE = np.array([3.0, -2.0, 5.0])


def ramp(axes):
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = axes, (-20, 11, -30)
    points = np.moveaxis(np.indices((50, 56, 60)), 0, -1) @ axes.T + affine[:3, 3]
    return Scan.from_array(points @ SLOPE, affine)


@pytest.mark.parametrize(
    "axes",
    [
        np.diag([0.7, 0.7, 2.5]),
        np.diag([-0.9, 0.8, -0.6]),
        Rotation.from_euler("xz", (12, 20), degrees=True).as_matrix() * (0.8, 0.8, 1.5),
        np.array([[0.7, 0, 0], [0, 0.68, 0], [0, 0.18, 2.0]]),
    ],
)
def test_resampling_moves_nothing(axes):
    scan = ramp(axes)
    level = resampled(scan, 1.25)
    assert np.allclose(level.affine[:3, :3], 1.25 * np.eye(3)[::-1])
    points = scan.to_mm(
        np.array(scan.hu.shape) * np.random.default_rng(0).uniform(0.2, 0.8, (99, 3))
    )
    assert np.abs(level.sample(points) - points @ SLOPE).max() < 1.5


def test_a_coarser_voxel_is_the_mean_of_those_that_it_covers():
    hu = np.random.default_rng(0).integers(-1000, 1000, (8, 6, 6))
    thick = rescaled(Scan.from_array(hu, np.eye(4)[:, [2, 1, 0, 3]]), (4, 1, 1))
    assert np.abs(thick.hu - hu.reshape(2, 4, 6, 6).mean(axis=1)).max() <= 0.5


def test_a_thick_slice_is_the_mean_of_thin_ones_and_outside_is_the_fill():
    voxels = np.random.default_rng(0).integers(-999, 999, (120, 4, 5)).astype(np.int16)
    thick = np.diag([3.0, 1, 1, 1])
    thick[0, 3] = 1
    result = regridded(voxels, np.eye(4), thick, (40, 4, 6), fill=7, samples_per_slice=3)
    assert np.allclose(result[..., :5], voxels.reshape(40, 3, 4, 5).mean(axis=1), atol=0.01)
    assert (result[..., 5] == 7).all()
