"""`detect`, calibration and `study` report the same findings of one scan."""

from dataclasses import replace

import numpy as np
import pytest

from ctsieve.model.card import Calibration
from ctsieve.phantoms import make_phantom
from ctsieve.study.scoring import REPORTED, scan_scores
from ctsieve.training.data.cache import open_stored, store_scan
from ctsieve.training.held_out import FirstPass
from ctsieve.training.proposer.searching import Search, candidates_of


@pytest.fixture(scope="module")
def case():
    return make_phantom("lung-nodule", 0)


@pytest.fixture(scope="module")
def found(model, case):
    found = model.detect(case.source)
    assert found.columns["views"].min() < 4 < found.columns["views"].max()
    return found


def assert_same(marks, found):
    np.testing.assert_array_equal(marks.centres_mm, found.centres_mm)
    np.testing.assert_array_equal(marks.diameters_mm, found.diameters_mm)
    np.testing.assert_array_equal(marks.columns["views"], found.columns["views"])
    np.testing.assert_allclose(marks.probabilities, found.probabilities, rtol=1e-4)


def test_calibration_sees_what_detect_reports(model, case, found, tmp_path):
    card = model.card
    store_scan(case.source, tmp_path, card.recipe)
    stored = open_stored(case, tmp_path, part=1)
    marks = candidates_of(Search(stored, card.recipe, model.path / "proposer.onnx"))
    uncalibrated = replace(model.tier_two, calibration=Calibration())
    first = FirstPass.of(stored, marks, uncalibrated, views=4, flops_per_view=1)
    assert_same(first.detected(card.calibration, card.operating_points).marks, found)


def test_a_study_judges_what_detect_reports(model, case, found):
    scan = case.source
    survey = model.survey(scan)
    parts, _ = scan_scores(model, scan, survey, model.proposals(scan, survey), ranked=True)
    assert_same(parts[REPORTED], found)
    assert set(parts["views_24"].columns["views"]) == {24}


def test_the_number_of_threads_changes_no_score_and_no_size(model, case):
    one, five = (replace(model, threads=threads).detect(case.source) for threads in (1, 5))
    assert len(one.outlines) > 3
    np.testing.assert_array_equal(one.probabilities, five.probabilities)
    assert_same(one, five)
