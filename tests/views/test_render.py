import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from benchmarks.speed.views import simpleitk_views
from ctsieve import Scan, load_recipe
from ctsieve.views.poses import centre_pose, copy_poses, fixed_poses
from tests.rendering import render_views

RECIPE = load_recipe(window_hu=(-2000, 2000))
DIRECTIONS = {
    "plain": np.eye(3),
    "flipped": np.diag([-1.0, -1, 1]),
    "sagittal": np.array([[0, 0, -1.0], [1, 0, 0], [0, -1, 0]]),
    "oblique": Rotation.from_euler("xz", (20, 35), degrees=True).as_matrix(),
}


def noise_image(direction="plain", spacing_mm=(0.6, 0.8, 2.5)):
    hu = np.random.default_rng(0).integers(-1000, 1000, (30, 80, 90), np.int16)
    image = sitk.GetImageFromArray(hu)
    image.SetSpacing(spacing_mm)
    image.SetOrigin((-170.2, 33.1, -410.7))
    image.SetDirection(DIRECTIONS[direction].ravel().tolist())
    return image


def place(image, *index):
    return np.array([image.TransformContinuousIndexToPhysicalPoint(index)])


def in_hu(views):
    return views * 4000 - 2000


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize(
    ("interpolation", "theirs"), [("linear", sitk.sitkLinear), ("bspline", sitk.sitkBSpline)]
)
def test_views_are_within_one_hu_of_simpleitks(direction, interpolation, theirs):
    image, recipe = noise_image(direction), RECIPE.changed(interpolation=interpolation)
    centres = np.vstack([place(image, 44.3, 39.2, 14.6), place(image, 5.1, 70.7, 2.2)])
    poses = fixed_poses(recipe)[1 : 12 if interpolation == "linear" else 3]
    views = render_views(Scan.from_simpleitk(image), centres, poses, recipe)
    expected = simpleitk_views(image, centres, poses, recipe, theirs).clip(-2000, 2000)
    np.testing.assert_allclose(in_hu(views), expected, atol=1)


def test_native_pixels_are_the_scans_own_with_its_neighbouring_slices():
    image, recipe = noise_image(), load_recipe(method="eun-ae", window_hu=(-2000, 2000))
    views = render_views(
        Scan.from_simpleitk(image), place(image, 44.3, 39.8, 14.6), fixed_poses(recipe), recipe
    )
    expected = sitk.GetArrayFromImage(image)[14:17, 8:72, 12:76]
    np.testing.assert_allclose(in_hu(views[0, 0]), expected, atol=0.01)


def test_euns_copies_blend_no_pixels():
    image, recipe = noise_image(), load_recipe(method="eun-ae", window_hu=(-2000, 2000))
    scan = Scan.from_simpleitk(image)
    views = in_hu(render_views(scan, place(image, 44.3, 39.8, 14.6), copy_poses(recipe), recipe))
    np.testing.assert_allclose(views, views.round(), atol=0.01)
    assert len(np.unique(views.reshape(49, -1)[:, :20], axis=0)) == 49


def test_a_cube_runs_towards_the_head_the_back_and_the_left():
    image, recipe = (
        noise_image("oblique"),
        RECIPE.changed(
            **load_recipe(method="roth-3d").model_dump(
                include={"layout", "network", "widths", "kernels"}
            )
        ),
    )
    scan, centre = Scan.from_simpleitk(image), place(image, 44, 40, 15)
    cube = render_views(scan, centre, centre_pose(recipe), recipe)[0, 0, 0]
    offsets_mm = (
        (np.moveaxis(np.indices(cube.shape)[::-1], 0, -1) - 15.5) * recipe.scales_mm[0] / 32
    )
    np.testing.assert_allclose(in_hu(cube), scan.sample(centre + offsets_mm), atol=0.1)


def test_the_nine_planes_differ_and_begin_with_the_three():
    image = noise_image()
    scan, centre, pose = Scan.from_simpleitk(image), place(image, 44, 40, 15), centre_pose(RECIPE)
    nine = render_views(scan, centre, pose, RECIPE.changed(layout="nine-plane"))[0, 0]
    np.testing.assert_array_equal(nine[:3], render_views(scan, centre, pose, RECIPE)[0, 0])
    assert len(np.unique(nine.std(axis=(1, 2)))) == 9


@pytest.mark.parametrize(("slice_mm", "axial"), [(4.5, False), (4.9999, True), (7.0, True)])
def test_thick_slices_are_viewed_axially(slice_mm, axial):
    image = noise_image(spacing_mm=(0.7, 0.7, slice_mm))
    scan, recipe = Scan.from_simpleitk(image), RECIPE.changed(axial_from_mm=5)
    only_slice = np.zeros_like(scan.hu)
    only_slice[15] = scan.hu[15]
    views = [
        render_views(each, place(image, 44, 40, 15), fixed_poses(recipe)[:9], recipe)
        for each in (scan, Scan(only_slice, scan.affine))
    ]
    assert views[0].shape == (1, 9, 3, 32, 32)
    assert np.allclose(*views, atol=1e-4) == axial


def test_a_zoom_widens_only_its_own_candidate():
    image = noise_image()
    scan, centre = Scan.from_simpleitk(image), place(image, 44, 40, 15)
    wide = RECIPE.changed(
        scales_mm=[2 * scale for scale in RECIPE.scales_mm], max_shift_mm=2 * RECIPE.max_shift_mm
    )
    views = render_views(
        scan, np.vstack([centre] * 2), fixed_poses(RECIPE)[:6], RECIPE, zooms=[1, 2]
    )
    for view, recipe in zip(views, (RECIPE, wide), strict=True):
        expected = render_views(scan, centre, fixed_poses(recipe)[:6], recipe)[0]
        np.testing.assert_allclose(view, expected, atol=1e-4)


@pytest.mark.parametrize("method", ["default", "eun-ae", "roth-3d"])
def test_no_candidates_have_no_views(method):
    recipe, scan = load_recipe(method=method), Scan.from_simpleitk(noise_image())
    views = render_views(scan, np.empty((0, 3)), fixed_poses(recipe), recipe)
    assert views.shape[:2] == (0, recipe.view_count)
