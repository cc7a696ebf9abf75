import numpy as np
import pytest

import ctsieve
from ctsieve.core.scan import Scan, transform
from ctsieve.measure import measure
from ctsieve.measure.columns import SizeNote
from tests.measure.shapes import LUNG, ball, dice, scanned, tube, wall


@pytest.fixture(scope="module")
def model():
    return ctsieve.load_model()


@pytest.fixture(scope="module")
def roughly(model):
    """Measurements from centres and hints as wrong as a detector's, and from no hint."""

    def measured(scan, diameter_mm, centre=(0, 0, 0)):
        starts = [(0.75, (1, -1, 1)), (1.25, (-1.2, 0.5, -1)), (np.nan, (0, 1, -1))]
        recipe, outliner = model.card.recipe, model.tier_two.outliner
        assert outliner is not None
        return [
            measure(scan, np.add(centre, off), k * diameter_mm, None, recipe, outliner=outliner)
            for k, off in starts
        ]

    return measured


@pytest.mark.parametrize(
    ("diameter", "slice_mm", "tolerance"), [(4, 0.6, 0.6), (7.4, 3, 0.7), (6, 5, 1), (20, 5, 1)]
)
def test_a_ball_has_its_own_size_wherever_the_search_begins(roughly, diameter, slice_mm, tolerance):
    found = roughly(scanned(LUNG, [(ball(diameter / 2), 30)], slice_mm=slice_mm), diameter)
    for each in found:
        sizes = (each.diameter_mm, each.long_axis_mm, each.short_axis_mm, each.solid_mm)
        assert sizes == pytest.approx([diameter] * 4, abs=tolerance)
        assert (each.type, each.size_note) == (
            "solid",
            SizeNote.THICK_SLICES if slice_mm > 2 else "",
        )
        assert each.volume_mm3 == pytest.approx(found[0].volume_mm3, rel=0.04)
        assert np.linalg.norm(each.centre_mm) < 0.3 + slice_mm / 8


def test_the_outline_lies_on_a_sheared_scans_voxels_and_holds_the_volume(roughly):
    shape = ball((8, 5, 11))
    scan = scanned(LUNG, [(shape, 30)], shear=0.5)
    found = roughly(scan, 15)[0]
    points = transform(found.outline.affine, np.argwhere(found.outline.mask))
    np.testing.assert_allclose(scan.to_index(points), np.rint(scan.to_index(points)), atol=1e-6)
    assert len(points) * abs(np.linalg.det(scan.affine)) == pytest.approx(
        found.volume_mm3, rel=0.01
    )
    assert found.mean_hu == pytest.approx(scan.sample(points).mean())
    assert (found.long_axis_mm, found.short_axis_mm) == pytest.approx((16, 10), abs=1.2)
    assert dice(scan, found.outline, shape) > 0.9


@pytest.mark.parametrize(
    "beside",
    [tube(2, (1, 1, 1)), ball(4, (11, 0, 0)), wall((1, 0.5, 0.2), 5)],
    ids=["vessel", "twin", "wall"],
)
def test_a_nodule_does_not_take_in_its_neighbour(roughly, beside):
    scan = scanned(LUNG, [(beside, 40), (ball(5), 30)])
    for found in roughly(scan, 10):
        assert dice(scan, found.outline, ball(5)) > 0.85


@pytest.mark.parametrize("cavity", [[], [(ball(20), -950)]], ids=["solid", "cavitary"])
def test_a_mass_on_the_chest_wall_is_whole(roughly, cavity):
    chest = wall((1, 0, 0), 30)
    scan = scanned(
        LUNG, [(chest, 50), (ball(45), 30), *cavity], width=170, pixel_mm=2.5, slice_mm=2.5
    )
    for found in roughly(scan, 88)[:2]:
        assert dice(scan, found.outline, lambda p: ball(45)(p) & ~chest(p)) > 0.9
        assert found.type == "solid"


@pytest.mark.parametrize(
    ("kind", "solid_mm", "layers"),
    [
        ("ground-glass", 0, [(ball(8), -650)]),
        ("ground-glass", 0, [(ball(8), -600), (tube(0.7, (0, 0, 1)), 40)]),
        ("part-solid", 5, [(ball(8), -550), (ball(2.5), 20)]),
        ("part-solid", 8, [(ball(8), -550), (ball(4), 20)]),
        ("calcified", 16, [(ball(8), 30), (ball(6), 900)]),
        ("solid", 16, [(ball(8), 30), (ball(5.5), -950)]),
    ],
    ids=["glass", "crossed by a vessel", "small core", "large core", "calcium", "cavity"],
)
def test_types_and_solid_parts(roughly, kind, solid_mm, layers):
    for found in roughly(scanned(LUNG, layers), 16):
        assert found.type == kind
        assert (found.diameter_mm, found.solid_mm) == pytest.approx((16, solid_mm), abs=1.2)


def test_a_nodule_at_the_end_of_the_scan_says_so(roughly):
    scan = scanned(LUNG, [(ball(6, (0, 0, 20)), 30)])
    assert [found.size_note for found in roughly(scan, 10, (0, 0, 18))] == [SizeNote.CUT_OFF] * 3


@pytest.mark.parametrize("hu", [-1024, LUNG, 40, 3000])
def test_nothing_is_made_up_where_nothing_stands_out(roughly, hu):
    assert [found.outline for found in roughly(scanned(hu, [], slice_mm=2), 10)] == [None] * 3


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 30, 30), (30, 2, 30), (12, 12, 12)])
@pytest.mark.filterwarnings("error")
def test_odd_places_give_an_outline_with_numbers_or_neither(model, shape):
    rng = np.random.default_rng(1)
    scan = Scan.from_array(rng.choice([-1000, 50], shape), np.eye(4))
    for hint in (np.nan, np.inf, -1, 0, 0.01, 6, 1e6):
        point = rng.uniform(-0.6, np.array(shape) - 0.4)
        found = measure(
            scan, point, hint, None, model.card.recipe, outliner=model.tier_two.outliner
        )
        assert (found.outline is not None) == (found.volume_mm3 > 0) == (found.long_axis_mm > 0)
