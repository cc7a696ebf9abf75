"""What is measured of a nodule besides its size, against analytic phantoms."""

import numpy as np
import pytest

import ctsieve
from ctsieve.anatomy.region import Region
from ctsieve.geometry.resampling import resampled
from ctsieve.measure import measure
from ctsieve.measure.pleura import pleura_distance_mm
from ctsieve.measure.surface import sphere
from ctsieve.recipe import load_recipe
from tests.measure.shapes import LUNG, ball, scanned, tube, wall

RECIPE = load_recipe()


@pytest.fixture(scope="module", params=["learned", "classical"])
def measured(request):
    outliner = ctsieve.load_model().tier_two.outliner if request.param == "learned" else None

    def at_origin(scan, hint_mm):
        return measure(scan, (0.3, 0, 0), hint_mm, None, RECIPE, outliner=outliner)

    return at_origin


def with_marker(scan):
    return ctsieve.Scan(scan.hu.clip(max=3071), scan.affine)


@pytest.mark.parametrize("shear", [0, 0.4])
def test_a_tall_nodule_is_longest_along_the_body(measured, shear):
    found = measured(scanned(LUNG, [(ball((3.5, 3.5, 7)), 30)], shear=shear), 9)
    assert found.max_axis_mm == pytest.approx(14, abs=1.6)
    assert found.long_axis_mm == pytest.approx(7, abs=1)


@pytest.mark.parametrize(("diameter", "slice_mm"), [(5, 1), (6, 2.5), (12, 2.5), (20, 1.25)])
def test_a_ball_is_no_longer_in_any_plane(measured, diameter, slice_mm):
    found = measured(scanned(LUNG, [(ball(diameter / 2), 30)], slice_mm=slice_mm), diameter)
    assert found.long_axis_mm <= found.max_axis_mm == pytest.approx(diameter, abs=1.6)
    assert found.cavity_mm == 0


@pytest.mark.parametrize("hu", [-550, -90, 40])
def test_core_and_mass_are_those_of_the_tissue(measured, hu):
    found = measured(scanned(LUNG, [(ball(8), hu)]), 16)
    assert found.core_hu == pytest.approx(hu, abs=10)
    assert found.mass_mg == pytest.approx(4 / 3 * np.pi * 8**3 * (1 + hu / 1000), rel=0.15)


@pytest.mark.parametrize(("outer", "inner"), [(9, 6), (9, 4), (16, 6), (24, 16)])
def test_a_cavity_has_the_width_of_its_air(measured, outer, inner):
    scan = scanned(LUNG, [(ball(outer / 2), 30), (ball(inner / 2), -950)])
    assert measured(scan, outer).cavity_mm == pytest.approx(inner, abs=1.2)


def test_spicules_are_told_from_a_smooth_margin_and_from_vessels(measured):
    rays = [each for each in sphere(60) if abs(each[2]) < 0.8]
    spicules = [(lambda p, r=r: tube(0.7, r)(p) & ball(12.5)(p) & (p @ r > 0), 0) for r in rays]
    vessels = [(tube(1.2, axis), 30) for axis in ((1, 0.3, 0), (0.2, 1, 0.5))]
    smooth, attached, spiculated = (
        measured(scanned(LUNG, [*more, (ball(7), 30)], pixel_mm=1), 14).spiculation
        for more in ([], vessels, spicules)
    )
    assert 0 < smooth < 0.01 and spiculated > 5 * max(smooth, attached)


def test_the_learned_long_axis_of_a_large_nodule_reaches_into_its_lobes(monkeypatch):
    lobes = [(ball((4, 2.5, 2.5), (x, 0, 0)), 30) for x in (-9, 9)]
    scan = scanned(LUNG, [(ball(9), 30), *lobes], width=56)
    (found,) = ctsieve.load_model().measure(scan, [(0, 0, 0)], 19)
    assert found.long_axis_mm == pytest.approx(26, abs=2)
    monkeypatch.setattr("ctsieve.measure.learned.TIPS_MM", (100, 200))
    (rounded,) = ctsieve.load_model().measure(scan, [(0, 0, 0)], 19)
    assert rounded.long_axis_mm < found.long_axis_mm - 1


def test_noisy_ground_glass_has_no_cavity(measured):
    assert measured(scanned(LUNG, [(ball(8), -620)], noise=70), 16).cavity_mm == 0


@pytest.mark.parametrize("slice_mm", [1, 2.5])
@pytest.mark.parametrize("marker", [ball(1.5), ball((0.8, 3, 0.8))], ids=["bead", "clip"])
def test_a_marker_alone_is_metal(measured, marker, slice_mm):
    found = measured(with_marker(scanned(LUNG, [(marker, 20000)], slice_mm=slice_mm)), 5)
    assert (found.type, found.solid_mm) == ("metal", 0)
    assert found.outline.contains((0, 0, 0))


@pytest.mark.parametrize(("diameter", "hint"), [(9, 9), (14, 4), (26, 4)])
def test_tissue_around_a_marker_is_measured_as_if_it_were_not_there(measured, diameter, hint):
    tumour = (ball(diameter / 2), 30)
    plain = measured(scanned(LUNG, [tumour]), diameter)
    marked = measured(with_marker(scanned(LUNG, [tumour, (ball(1.5), 20000)])), hint)
    assert marked.type == "solid"
    assert marked.diameter_mm == pytest.approx(plain.diameter_mm, abs=0.6)
    assert marked.mean_hu == pytest.approx(plain.mean_hu, abs=60)


def test_a_marker_takes_on_neither_a_vessel_nor_a_mass_nearby(measured):
    near = [(tube(1, (0, 0, 1), (3.5, 0, 0)), 30), (ball(12, (-18, 0, 0)), 30)]
    scan = with_marker(scanned(LUNG, [*near, (ball(1.5), 20000)], width=70, pixel_mm=1))
    assert measured(scan, 4).type == "metal"


def test_a_nodule_that_a_marker_only_touches_counts(measured):
    scan = with_marker(scanned(LUNG, [(ball(4), 30), (ball(1.5, (4, 0, 0)), 20000)]))
    found = measured(scan, 9)
    assert (found.type, found.diameter_mm) == ("solid", pytest.approx(8, abs=1))


@pytest.mark.parametrize("share", [0.25, 0.5])
def test_a_saturated_marker_that_was_resampled_between_slices_is_metal(measured, share):
    scan = with_marker(scanned(LUNG, [(ball(1.5), 20000)], slice_mm=2.5))
    mixed = ctsieve.Scan.from_array((1 - share) * scan.hu[:-1] + share * scan.hu[1:], scan.affine)
    assert measured(mixed, 4).type == "metal"


@pytest.mark.parametrize(("diameter", "slice_mm"), [(6, 1.25), (4, 2.5), (5, 5)])
def test_dense_calcium_is_no_metal(measured, diameter, slice_mm):
    scan = scanned(LUNG, [(ball(diameter / 2), 1500)], slice_mm=slice_mm)
    assert measured(scan, diameter).type == "calcified"


def test_calcium_that_passes_for_metal_keeps_its_size(measured, monkeypatch):
    scan = scanned(LUNG, [(ball(2.8), 1500)], slice_mm=1.25)
    calcium = measured(scan, 6)
    monkeypatch.setattr("ctsieve.measure.metal.DILUTED_SLICES", (8, 9))
    monkeypatch.setattr("ctsieve.measure.metal.DILUTED_HU", 500)
    metal = measured(scan, 6)
    assert (calcium.type, metal.type) == ("calcified", "metal")
    assert metal.volume_mm3 == calcium.volume_mm3


@pytest.mark.parametrize("gap_mm", [-2, 0, 2, 5, 12])
def test_the_distance_to_the_pleura_is_taken_from_the_surface(measured, gap_mm):
    vessel = tube(1.2, (0, 0, 1), (-8, 0, 0))
    layers = [(wall((1, 0.5, 0.3), 5 + gap_mm), 30), (vessel, 30), (ball(5), 30)]
    scan = scanned(LUNG, layers, width=64)
    coarse = resampled(scan, 2.5)
    lungs = Region(~wall((1, 0.5, 0.3), 5 + gap_mm)(_points(coarse)), coarse.affine, 7.5)
    found = pleura_distance_mm(scan, measured(scan, 10).outline, lungs, side="")
    assert found == pytest.approx(max(gap_mm, 0), abs=1)


def _points(scan):
    return scan.to_mm(np.moveaxis(np.indices(scan.hu.shape), 0, -1))
