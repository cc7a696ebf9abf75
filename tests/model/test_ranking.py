from dataclasses import replace

import numpy as np
import pytest

import ctsieve
from ctsieve.candidates.regions import search_region
from ctsieve.core.errors import InputError
from ctsieve.core.findings import Findings
from tests.measure.shapes import LUNG, ball, scanned


@pytest.fixture(scope="module")
def model():
    return ctsieve.load_model()


@pytest.fixture(params=["learned", "classical"])
def ranked(request, model):
    tier_two = (
        model.tier_two if request.param == "learned" else replace(model.tier_two, outliner=None)
    )

    def rank(scan, *rows):
        centres, diameters, probabilities = zip(*rows, strict=True)
        marks = ctsieve.Marks.of("a", centres, diameters_mm=diameters, probabilities=probabilities)
        return tier_two.rank(scan, Findings(**vars(marks)), search_region(scan, "lung"))

    return rank


def test_an_enclosing_candidate_does_not_change_a_nodule(ranked):
    scan = scanned(LUNG, [(ball(7), -550)], width=60)
    nodule = ((1, 0, 0), 13, 0.99)
    alone, enclosed = ranked(scan, nodule), ranked(scan, nodule, ((4, 4, 3), 30, 0.9))
    assert len(enclosed) == 1
    assert enclosed.centres_mm.tolist() == alone.centres_mm.tolist()
    assert enclosed.columns["volume_mm3"] == alone.columns["volume_mm3"]


def test_a_mass_with_two_lobes_is_one_finding(ranked):
    lobes = [(ball(14, (-11, 0, 0)), 30), (ball(12, (11, 0, 0)), 30)]
    scan = scanned(LUNG, lobes, width=76, pixel_mm=1.25)
    found = ranked(scan, ((-12, 0, 0), 26, 0.99), ((13, 0, 0), 22, 0.9))
    assert found.probabilities.tolist() == [0.99]
    assert found.columns["long_axis_mm"][0] == pytest.approx(48, abs=4)


def test_a_mass_is_whole_even_if_a_corner_of_it_scores_best(ranked):
    scan = scanned(LUNG, [(ball(22), 30)], width=76, pixel_mm=1.25)
    found = ranked(scan, ((16, 0, 0), 9, 0.9), ((0, 1, 0), 42, 0.8), ((-16, 0, 0), 9, 0.7))
    assert found.probabilities.tolist() == [0.9]
    assert found.diameters_mm[0] == pytest.approx(44, abs=2)


def test_neighbours_stay_two_findings(ranked):
    scan = scanned(LUNG, [(ball(5, (-6, 0, 0)), 30), (ball(4, (6, 0, 0)), 30)])
    found = ranked(scan, ((-6, 0, 0), 10, 0.99), ((6, 0, 0), 8, 0.9))
    assert found.diameters_mm == pytest.approx([10, 8], abs=1)


def test_a_wide_mark_on_one_nodule_does_not_hide_its_neighbour(ranked):
    scan = scanned(LUNG, [(ball(5, (-6, 0, 0)), 30), (ball(4, (8, 0, 0)), 30)])
    found = ranked(scan, ((-8, 0, 0), 8, 0.99), ((-3, 0, 0), 26, 0.9), ((8, 0, 0), 8, 0.8))
    assert found.probabilities.tolist() == [0.99, 0.8]
    assert found.diameters_mm == pytest.approx([10, 8], abs=1)


def test_a_wide_mark_points_at_the_nodule_that_it_measured_and_spares_another(model):
    scan = scanned(LUNG, [(ball(3), 30), (ball(3, (15, 0, 0)), 30)], width=60)
    centres = [(0, 2.5, 0), (15, 0, 0)]
    marks = ctsieve.Marks.of("a", centres, diameters_mm=[36, 6], probabilities=[0.9, 0.8])
    found = model.tier_two.rank(scan, Findings(**vars(marks)), search_region(scan, "lung"))
    assert found.centres_mm == pytest.approx(np.array([(0, 0, 0), (15, 0, 0)]), abs=0.5)
    assert found.diameters_mm == pytest.approx([6, 6], abs=1)


def test_a_model_measures_any_points_as_it_measures_its_findings(model):
    scan = scanned(LUNG, [(ball(5), 30)])
    found = model.detect(scan)
    nodule, nothing = model.measure(scan, [(1, 1, 0), (14, 14, 14)], [9, np.nan])
    assert nodule.volume_mm3 == pytest.approx(found.columns["volume_mm3"][0], rel=0.02)
    assert nodule.centre_mm == pytest.approx(found.centres_mm[0], abs=0.1)
    assert nothing.outline is None
    with pytest.raises(InputError, match="one for each of the 2 points"):
        model.measure(scan, np.zeros((2, 3)), [5, 5, 5])
