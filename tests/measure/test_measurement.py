import numpy as np
import pytest

from ctsieve.anatomy.region import Region
from ctsieve.core.findings import Outline
from ctsieve.core.scan import Scan, transform
from ctsieve.measure import measure
from ctsieve.measure.axes import axial_axes_mm
from ctsieve.measure.density import core_mean_hu
from ctsieve.recipe import load_recipe
from tests.measure.shapes import LUNG, ball, dice, scanned, tube, wall

RECIPE = load_recipe()


def roughly(scan, diameter_mm, centre=(0, 0, 0), region="lung"):
    """Measurements from centres and hints as wrong as a detector's."""
    starts = [(0.75, (1, -1, 1)), (1.25, (-1.2, 0.5, -1)), (np.nan, (0, 1, -1))]
    recipe = RECIPE.changed(region=region)
    return [measure(scan, np.add(centre, off), k * diameter_mm, None, recipe) for k, off in starts]


def test_sclerosis_at_the_cortex_is_measured_against_marrow_and_not_against_fat():
    vertebra = ball((14, 14, 11), (7, 0, 0))
    scan = scanned(-80, [(vertebra, 230), (ball(7), 400)], width=60)
    for found in roughly(scan, 14, region="spine")[:2]:
        assert found.diameter_mm == pytest.approx(14, abs=1)


@pytest.mark.parametrize(("muscle_mm", "noted"), [(12, False), (3, True)])
def test_a_node_that_is_sunk_into_muscle_may_have_leaked(muscle_mm, noted):
    scan = scanned(-100, [(wall((1, 0, 0), muscle_mm), 50), (ball(7), 50)])
    found = measure(scan, (0, 0, 0), 14, None, load_recipe("lymph-node"))
    assert ("may have leaked" in found.size_note) == noted


@pytest.mark.parametrize(
    ("diameter", "slice_mm", "tolerance"), [(4, 0.6, 0.4), (10, 2.5, 0.6), (6, 5, 1), (20, 5, 1)]
)
def test_a_ball_has_its_own_size_at_any_slice_thickness(diameter, slice_mm, tolerance):
    scan = scanned(LUNG, [(ball(diameter / 2), 30)], slice_mm=slice_mm)
    for found in roughly(scan, diameter):
        sizes = (found.diameter_mm, found.long_axis_mm, found.short_axis_mm)
        assert sizes == pytest.approx([diameter] * 3, abs=tolerance)
        assert found.type == "solid"


@pytest.mark.parametrize("shear", [0, 0.5])
def test_axes_are_axial_and_volume_is_true_on_a_sheared_grid(shear):
    shape = ball((8, 5, 11))
    scan = scanned(LUNG, [(shape, 30)], shear=shear)
    for found in roughly(scan, 15.2):
        assert (found.long_axis_mm, found.short_axis_mm) == pytest.approx((16, 10), abs=1)
        assert found.volume_mm3 == pytest.approx(4 / 3 * np.pi * 8 * 5 * 11, rel=0.12)
        assert dice(scan, found.outline, shape) > 0.9


def test_the_outline_lies_on_the_scans_voxels_and_gives_the_mean():
    scan = scanned(LUNG, [(ball(7), 30)], shear=0.3)
    found = roughly(scan, 14)[0]
    points = transform(found.outline.affine, np.argwhere(found.outline.mask))
    np.testing.assert_allclose(scan.to_index(points), np.rint(scan.to_index(points)), atol=1e-6)
    assert found.mean_hu == pytest.approx(scan.sample(points).mean())
    assert core_mean_hu(scan, found.outline) == pytest.approx(30, abs=5)


@pytest.mark.parametrize(
    ("attached", "centre", "diameter"),
    [
        (wall((1, 0.5, 0.2), 4), (0, 0, 0), 11.7),
        (wall((1, 0.5, 0.2), 0), (-2, -1, -0.4), 9.5),
        (ball(60, (63, 0, 0)), (-0.7, 0, 0), 11.4),
    ],
    ids=["pleura", "half in the pleura", "diaphragm"],
)
def test_a_nodule_does_not_leak_into_a_wall(attached, centre, diameter):
    scan = scanned(LUNG, [(attached, 50), (ball(6), 30)])
    for found in roughly(scan, diameter, centre):
        assert dice(scan, found.outline, lambda p: ball(6)(p) & ~attached(p)) > 0.85


@pytest.mark.parametrize(
    "beside", [tube(2, (1, 1, 1)), ball(4, (11, 0, 0))], ids=["vessel", "twin"]
)
def test_a_nodule_does_not_take_in_its_neighbour(beside):
    scan = scanned(LUNG, [(beside, 40), (ball(5), 30)])
    for found in roughly(scan, 10):
        assert dice(scan, found.outline, ball(5)) > 0.88


def test_a_mass_on_the_chest_wall_is_whole_even_from_a_far_too_small_hint():
    chest = wall((1, 0, 0), 30)
    scan = scanned(LUNG, [(chest, 50), (ball(45), 30)], width=170, pixel_mm=2.5, slice_mm=2.5)
    for found in [*roughly(scan, 88), measure(scan, (0, 0, 0), 30, None, RECIPE)]:
        assert dice(scan, found.outline, lambda p: ball(45)(p) & ~chest(p)) > 0.95


def test_the_air_around_the_body_is_no_edge_of_a_mass():
    chest = wall((1, 0, 0), 25)
    layers = [(chest, 50), (wall((1, 0, 0), 48), -1000), (ball(40), 30)]
    scan = scanned(LUNG, layers, width=160, pixel_mm=2.5, slice_mm=2.5)
    within = ~chest(scan.to_mm(np.moveaxis(np.indices(scan.hu.shape), 0, -1)))
    lungs = Region(within & (scan.hu < -500), scan.affine, 0)
    found = measure(scan, (0, 0, 0), 95, lungs, RECIPE)
    assert dice(scan, found.outline, lambda p: ball(40)(p) & ~chest(p)) > 0.95


def test_a_small_mark_inside_the_heart_does_not_outline_the_heart():
    scan = scanned(LUNG, [(ball(45), 40)], width=140, pixel_mm=2.5, slice_mm=2.5)
    assert measure(scan, (5, 0, 0), 6, None, RECIPE).outline is None


@pytest.mark.parametrize(
    ("kind", "layers", "noise"),
    [
        ("ground-glass", [(ball(8), -650)], 50),
        ("ground-glass", [(ball(8), -600), (tube(0.7, (0, 0, 1)), 40)], 15),
        ("part-solid", [(ball(8), -550), (ball(2.5), 20)], 15),
        ("part-solid", [(ball(8), -550), (ball(4), 20)], 15),
        ("calcified", [(ball(8), 30), (ball(6), 900)], 15),
        ("solid", [(ball(8), 30), (ball(5.5), -950)], 15),
    ],
    ids=["noisy", "crossed by a vessel", "small core", "large core", "calcium", "cavity"],
)
def test_types_are_told_apart_and_outlined_whole(kind, layers, noise):
    for found in roughly(scanned(LUNG, layers, noise=noise), 16):
        assert (found.type, found.diameter_mm) == (kind, pytest.approx(16, abs=1))


BOWEL = tube(14, (0, 0, 1), (-12, 0, 0))
BOWEL_WALL = (tube(16, (0, 0, 1), (-12, 0, 0)), 30)
AORTA = (tube(10, (0, 0, 1), (14, 0, 0)), 200)


@pytest.mark.parametrize(
    ("region", "background", "layers", "hu"),
    [
        ("soft-tissue", -90, [AORTA, (wall((0, 1, 0), 4.5), 55)], 45),
        ("spine", 150, [(wall((1, 0, 0), 9), 800), (wall((1, 0, 0), 11), 30)], 600),
        ("spine", 200, [], 30),
        ("body", 110, [], 60),
        ("colon", -80, [BOWEL_WALL, (BOWEL, -1000)], 40),
        ("colon", -80, [BOWEL_WALL, (BOWEL, 500)], 40),
    ],
    ids=["node", "sclerotic", "lytic", "liver", "polyp", "polyp under tagged fluid"],
)
def test_other_lesions_are_outlined_and_have_no_type(region, background, layers, hu):
    scan = scanned(background, [*layers, (ball(5), hu)])
    in_colon = region == "colon"
    for found in roughly(scan, 9 if in_colon else 10, (-in_colon, 0, 0), region):
        assert dice(scan, found.outline, lambda p: ball(5)(p) & (BOWEL(p) | (not in_colon))) > 0.8
        assert found.type == ""


@pytest.mark.parametrize("hu", [-1024, LUNG, 40, 3000])
def test_nothing_is_made_up_where_nothing_stands_out(hu):
    for found in roughly(scanned(hu, [], slice_mm=2), 10):
        assert found.outline is None
        assert np.isnan([found.diameter_mm, found.volume_mm3, found.mean_hu]).all()


@pytest.mark.parametrize("region", ["lung", "colon", "body"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 30, 30), (30, 2, 30), (12, 12, 12)])
@pytest.mark.filterwarnings("error")
def test_odd_places_give_an_outline_with_numbers_or_neither(region, shape):
    rng = np.random.default_rng(1)
    scan = Scan.from_array(rng.choice([-1000, 50], shape), np.eye(4))
    recipe = RECIPE.changed(region=region)
    for hint in (np.nan, np.inf, -1, 0, 0.01, 6, 1e6):
        found = measure(scan, rng.uniform(-0.6, np.array(shape) - 0.4), hint, None, recipe)
        assert (found.outline is not None) == (found.volume_mm3 > 0)


def test_the_axes_come_from_the_largest_slice_and_not_from_a_longer_sliver():
    rows, columns = np.indices((21, 21)) - 10
    disc, sliver = np.hypot(rows, columns) <= 7, np.hypot(rows / 4, columns / 8) <= 1
    outline = Outline(np.stack([sliver, disc]), np.diag([2.5, 0.5, 0.5, 1]))
    assert axial_axes_mm(outline) == pytest.approx((7.3, 7.3), abs=0.3)


def test_a_faint_nodule_on_thick_slices_is_never_solid():
    for found in roughly(scanned(LUNG, [(ball(2.5), -330)], slice_mm=3), 5):
        assert found.mean_hu < -500
        assert (found.type, found.solid_mm) == ("ground-glass", 0)


def test_the_solid_part_and_the_notes():
    found = roughly(scanned(LUNG, [(ball(8), -550), (ball(4), 20)]), 16)[0]
    assert (found.mean_axis_mm, found.solid_mm) == pytest.approx((16, 8), abs=1)
    assert found.size_note == ""
    at_end = scanned(LUNG, [(ball(7, (0, 0, 17)), 30)], slice_mm=5)
    assert roughly(at_end, 13, (0, 0, 16))[0].size_note == "cut by the scan's edge; thick slices"
