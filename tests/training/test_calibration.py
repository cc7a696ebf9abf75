from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

from ctsieve import Case, Marks, load_recipe
from ctsieve.training.calibration import fit_calibration, operating_points
from ctsieve.training.data.cache import StoredScan
from ctsieve.training.held_out import HeldOut

RECIPE = load_recipe()


def held(name, means, true, **fields):
    centres = np.arange(len(means))[:, None] * (50.0, 0, 0)
    case = Case(name, name, None, Marks.of(name, centres[true], diameters_mm=8), **fields)
    marks = Marks.of(name, centres, probabilities=means, columns={"logit": 0.0, "weight": 1.0})
    return HeldOut(StoredScan(case, Path(), {}, {}, 0, None, ""), marks)


def test_the_calibration_recovers_the_true_odds():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 3, (60, 100))
    scans = [
        held(str(n), expit(z), rng.random(100) < expit(0.5 * z - 2)) for n, z in enumerate(logits)
    ]
    fitted = fit_calibration(scans, RECIPE, fuse=False)
    assert (fitted.slope, fitted.intercept) == pytest.approx((0.5, -2), abs=0.1)


def test_each_threshold_lets_through_its_rate_and_counts_only_annotated_scans():
    scores = np.random.default_rng(0).uniform(0.01, 0.99, (16, 20))
    none = np.zeros(20, bool)
    scans = [held(str(n), row, none) for n, row in enumerate(scores)]
    scans.append(held("unread", np.full(20, 0.999), none, fully_annotated=False))
    points = operating_points(scans, RECIPE, extrapolated=False)
    rates = [(scores >= point.threshold + 1e-12).sum() / 16 for point in points]
    assert rates[3:] == [1, 2, 4, 8]
    assert (np.array(rates[:3]) < (0.125, 0.25, 0.5)).all()
    assert [point.extrapolated for point in points] == [True] * 3 + [False] * 4


def test_a_few_patients_who_differ_raise_the_threshold():
    def let_through(scores):
        scans = [held(str(n), row, np.zeros(20, bool)) for n, row in enumerate(scores)]
        point = operating_points(scans, RECIPE, extrapolated=False)[3]
        return (scores >= point.threshold + 1e-12).sum()

    scores = np.linspace(0.99, 0.01, 180)
    assert let_through(scores.reshape(20, 9).T) == 5
    assert let_through(scores.reshape(9, 20)) == 2
