"""The largest lesions and the most numerous come through `detect` whole."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from ctsieve.candidates.regions import search_region
from ctsieve.core.limits import LimitKind
from ctsieve.geometry.resampling import resampled
from ctsieve.model.card import Calibration
from ctsieve.model.masses import mass_evidence
from ctsieve.phantoms import make_phantom
from tests import lung_disease as disease


@pytest.fixture(scope="module")
def side():
    return disease.Side(resampled(make_phantom("lung-nodule", number=4).source, 1.25), "right")


@pytest.fixture(scope="module")
def bilobed(side):
    return disease.mass(side, "bilobed", 67, np.random.default_rng(0))


def test_a_mass_of_two_lobes_is_one_finding_that_explains_its_missing_lung(model, bilobed):
    scan, points_mm = bilobed
    found = model.detect(scan)
    flagged = found.take(found.flagged)
    held = [outline.contains(points_mm).mean() for outline in flagged.outlines.values()]
    assert [share > 0.8 for share in held if share] == [True]
    assert found.status == "ok"


def test_the_shape_finds_a_mass_that_both_tiers_reject(model, side):
    scan, points_mm = disease.mass(side, "apex", 55, np.random.default_rng(0))
    blind = model.card.model_copy(update={"calibration": Calibration(intercept=-30)})
    found = replace(model, card=blind).detect(scan, fp_per_scan=0.125)
    assert np.flatnonzero(found.flagged).tolist() == [0]
    assert found.outlines[0].contains(points_mm).mean() > 0.7


def test_a_mass_that_a_list_of_candidates_leaves_out_limits_the_scan(model, side):
    scan = disease.mass(side, "apex", 70, np.random.default_rng(0))[0]
    found = model.rank(scan, model.score(scan, [side.points_mm.mean(axis=0)]))
    assert [limit.kind for limit in found.limits] == [LimitKind.MISSING_LUNG]


def test_the_heart_and_the_liver_count_against_a_large_mark_and_a_mass_for_it(side, bilobed):
    scan, points_mm = bilobed
    heart_mm = side.edge_mm(np.array([1, 0, 0]), (0, -30, -35)) + np.array([55, 0, 0])
    liver_mm = side.edge_mm(np.array([0, 0, -1])) - np.array([0, 0, 40])
    centres_mm = np.array([heart_mm, liver_mm, points_mm.mean(axis=0), heart_mm])
    diameters_mm = np.array([80, 60, 50, 15.0])
    odds, masses = mass_evidence(scan, search_region(scan, "lung"), centres_mm, diameters_mm)
    assert (odds[:2] < 0.03).all() and odds[2] > 30 and odds[3] == 1
    assert (masses > 0).tolist() == [False, False, True, False]


def test_every_one_of_many_metastases_is_a_finding(model, side):
    scan, centres_mm = disease.metastases(side.scan, 115, np.random.default_rng(0))
    found = model.detect(scan)
    hit = KDTree(found.centres_mm[found.flagged]).query(centres_mm)[0] < 4
    assert hit[:6].all() and hit.sum() > 105
    assert set(found.outlines) >= set(np.flatnonzero(found.flagged))
    assert found.status == "ok"


@pytest.mark.parametrize("seed", [1, 3])
def test_no_heart_of_a_healthy_phantom_passes_the_loosest_operating_point(model, seed):
    found = model.detect(make_phantom("lung-nodule", seed, number=4).source, fp_per_scan=8)
    assert not (found.flagged & (found.diameters_mm > 30)).any()
    assert LimitKind.MISSING_LUNG not in [limit.kind for limit in found.limits]
