from dataclasses import replace

import numpy as np
import pytest

from ctsieve import InputError, Scan, load_recipe
from ctsieve.candidates.regions import REGIONS, is_sub_volume, search_region
from ctsieve.phantoms.anatomy import draw_column, draw_trunk
from ctsieve.phantoms.canvas import Canvas, path
from tests.phantom_cases import TASKS, phantom


def trunk():
    canvas = Canvas.of_air((280, 240, 150), (2, 2, 2))
    draw_trunk(canvas, 120, 90, 10, 10)
    return canvas


def scanned(canvas):
    return canvas.scanned(np.random.default_rng(0), "scan", np.zeros(3))


@pytest.mark.parametrize("task", TASKS)
def test_a_tasks_region_holds_its_lesions(task):
    case = phantom(task)
    region = search_region(case.source, load_recipe(task).region)
    assert region.contains(case.lesions.centres_mm).all()
    assert region.limits == ()


def test_the_body_holds_gas_and_leaves_out_the_table():
    canvas = trunk()
    canvas.ellipsoid((40, 0, 0), 30, -1000)
    canvas.hu[canvas.box((-130, 91, -80), (130, 93, 80))] = 300  # it touches the back
    region = search_region(scanned(canvas), "body")
    assert region.contains(np.array([(40, 0, 0), (0, -85, 0)])).all()
    assert not region.contains(np.array([(110, 92, 0), (0, -110, 0)])).any()


def test_the_spine_is_told_from_an_aorta_that_is_denser_than_marrow():
    canvas = trunk()
    canvas.tubes(path([(8, -6, -90), (8, -6, 90)], 11), 320)
    column = draw_column(canvas, np.random.default_rng(0), 25, 18)
    region = search_region(scanned(canvas), "spine")
    centres = np.array([one.centre_mm for one in column if abs(one.centre_mm[2]) < 70])
    assert (region.distance_mm(centres) == 0).all()
    assert not region.contains(centres * (0, 0, 1) + (8, -12, 0)).any()


def long_trunk():
    canvas = Canvas.of_air((280, 400, 300), (2.5, 2.5, 2.5))
    draw_trunk(canvas, 120, 90, 10, 10)
    column = draw_column(canvas, np.random.default_rng(0), 25, 18)
    return canvas, np.array([one.centre_mm for one in column if abs(one.centre_mm[2]) < 140])


def test_the_spine_of_a_stooped_back_is_followed_to_the_top():
    canvas, centres = long_trunk()
    for plane, z in zip(canvas.hu, canvas.axes()[2].ravel(), strict=True):
        plane[:] = np.roll(plane, -round(1.1 * max(0, z - 60) / 2.5), axis=0)
    centres[:, 1] -= 1.1 * (centres[:, 2] - 60).clip(0)
    region = search_region(scanned(canvas), "spine")
    assert region.contains(centres).all()
    assert region.limits == ()


@pytest.mark.parametrize(
    ("end", "bone_beyond", "lost"),
    [(1, "", "upper"), (-1, "", "lower"), (1, "skull", ""), (-1, "hips", "")],
)
def test_a_spine_may_end_only_at_the_skull_or_the_pelvis(end, bone_beyond, lost):
    canvas, _ = long_trunk()
    beyond = end * canvas.axes()[2].ravel() > 70
    canvas.hu[beyond] = canvas.hu[beyond].clip(max=50)
    if bone_beyond == "skull":
        canvas.ellipsoid((0, 0, 140), 70, 900)
        canvas.ellipsoid((0, 0, 140), 63, 30)
    elif bone_beyond == "hips":
        for x in (-80, 80):
            canvas.ellipsoid((x, 20, -90), (10, 35, 40), 500)
    limits = search_region(scanned(canvas), "spine").limits
    assert [f"lost at its {lost} end" in limit for limit in limits] == [True] * bool(lost)


def test_soft_tissue_leaves_out_gas_and_vertebrae():
    canvas = trunk()
    canvas.ellipsoid((60, -20, 0), 25, -1000)
    column = draw_column(canvas, np.random.default_rng(0), 25, 18)
    region = search_region(scanned(canvas), "soft-tissue")
    assert region.contains(np.array([(-40, -20, 0)])).all()
    assert not region.contains(np.array([(60, -20, 0), column[3].centre_mm])).any()


@pytest.mark.parametrize("down", [1, -1])
def test_the_colon_holds_its_tagged_pool_supine_and_prone(down):
    canvas = trunk()
    canvas.tubes(path([(-60, 0, 0), (60, 0, 0)], 32), -1000)
    canvas.hu[(canvas.hu < -500) & (abs(down * canvas.axes()[1] - 20) < 16)] = 600
    region = search_region(scanned(canvas), "colon")
    assert (region.distance_mm(np.array([(0, down * 24, 0), (0, -down * 20, 0)])) == 0).all()
    assert region.volume_ml == pytest.approx(np.pi * 3.2**2 * (12 + 4 / 3 * 3.2), rel=0.1)


def test_a_colon_that_the_scan_cuts_off_is_reported():
    canvas = trunk()
    canvas.tubes(path([(0, 0, -20), (0, 0, 90)], 35), -1000)
    (limit,) = search_region(scanned(canvas), "colon").limits
    assert "cuts off the upper part" in limit


def test_lungs_are_no_colon():
    region = search_region(phantom("lung-nodule").source, "colon")
    assert region.volume_ml < 50
    assert "No inflated colon" in region.limits[0]


def test_a_scan_that_ends_before_the_spine_is_reported():
    scan = phantom("lung-nodule").source
    front = replace(scan, hu=scan.hu[:, : scan.hu.shape[1] // 2])
    assert "No spine" in search_region(front, "spine").limits[0]


@pytest.mark.parametrize("name", REGIONS)
@pytest.mark.parametrize("shape", [(1, 1, 1), (30, 40, 40), (1, 1, 140), (30, 140, 140)])
def test_a_scan_of_air_has_an_empty_region_that_says_so(name, shape):
    region = search_region(Scan.from_array(np.full(shape, -1000), np.eye(4)), name)
    assert region.volume_ml == 0
    assert region.limits


@pytest.mark.parametrize("name", REGIONS)
def test_a_sub_volume_is_searched_as_a_whole_and_says_so(name):
    cube = Scan.from_array(np.full((50, 40, 30), 20), np.eye(4))
    region = search_region(cube, name)
    assert region.contains(np.array(cube.bounds_mm)).all()
    (limit,) = region.limits
    assert "sub-volume of 50 x 40 x 30 mm" in limit


@pytest.mark.parametrize(
    ("shape", "expected"), [((48, 48, 48), True), ((160, 160, 5), False), ((25, 25, 150), False)]
)
def test_a_sub_volume_is_small_along_all_three_axes(shape, expected):
    assert is_sub_volume(Scan.from_array(np.zeros(shape), np.diag([2, 2, 2, 1]))) is expected


def test_an_unknown_region_names_the_choices():
    with pytest.raises(InputError, match="soft-tissue"):
        search_region(phantom("lymph-node").source, "liver")
