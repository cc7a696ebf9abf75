from dataclasses import replace
from math import comb

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks.speed.commands import inputs, sizes
from benchmarks.speed.commands.baselines import scoring
from ctsieve import InputError, Marks, compare, evaluate
from ctsieve.evaluation import roc_auc
from ctsieve.evaluation.froc import (
    _patient_draws,
    found_shares,
    froc_curve,
    resampled_sensitivity,
)
from tests.evaluation.builders import RATES, cohort, lesions, marks, slow_sensitivity


def test_a_resample_scores_like_a_list_with_those_scans_repeated():
    found, truth, ids = cohort(1, decimals=2)
    matches = evaluate(found, truth, scans=ids, resamples=0).matches
    draws = np.random.default_rng(0).integers(0, 3, len(ids))
    weights = draws[matches.reference.patient_rows][matches.lesion_scans]
    ours = found_shares(matches, RATES, draws=draws) @ weights / weights.sum()
    assert ours == pytest.approx(slow_sensitivity(found, truth, np.repeat(sorted(ids), draws)))


@pytest.mark.parametrize("decimals", [0, 1, 6])
@pytest.mark.parametrize("rates", [(0.0, 0.125, 0.5), (1.0,), RATES, (1000.0,)])
def test_every_resample_scores_like_such_a_list_at_any_rates(decimals, rates):
    found, truth, ids = cohort(4, decimals=decimals)
    matches = evaluate(found, truth, scans=ids, resamples=0).matches
    patients = matches.reference.patient_rows[matches.lesion_scans]
    expected = [
        np.average(found_shares(matches, rates, draws=draws), axis=1, weights=draws[patients])
        for draws in _patient_draws(matches, 100, 0)
    ]
    assert resampled_sensitivity(matches, rates, 100, 0) == pytest.approx(np.array(expected))


def test_the_plain_scoring_of_the_benchmarks_gives_the_same_cpm(tmp_path, monkeypatch):
    monkeypatch.setattr(sizes, "TABLE_SCANS", 40)
    inputs.tables(tmp_path, 1)
    ours = evaluate(tmp_path / "a.csv", tmp_path, resamples=0).cpm
    assert 0.3 < ours < 0.9
    assert scoring.cpms(tmp_path, ["a.csv"], resamples=0).item() == pytest.approx(ours)


def test_the_corners_of_the_curve_give_the_same_sensitivity():
    found, truth, ids = cohort(2, decimals=1)
    corners = froc_curve(evaluate(found, truth, scans=ids, resamples=0).matches)
    assert np.interp(RATES, *corners) == pytest.approx(slow_sensitivity(found, truth, ids))


def test_copies_of_a_patients_scan_do_not_narrow_the_interval():
    found, truth, ids = cohort(3)

    def fourfold(table):
        return Marks.concatenate(replace(table, scan_ids=table.scan_ids + c) for c in "wxyz")

    patients = {scan + copy: scan for scan in ids for copy in "wxyz"}
    once = evaluate(found, truth, scans=ids, resamples=200).cpm_interval
    grouped = evaluate(fourfold(found), fourfold(truth), scans=patients, resamples=200)
    ungrouped = evaluate(fourfold(found), fourfold(truth), scans=list(patients), resamples=200)
    assert grouped.cpm_interval == pytest.approx(once)
    assert np.ptp(ungrouped.cpm_interval) < 0.7 * np.ptp(once)


def test_the_interval_is_binomial_where_each_patient_has_one_lesion():
    ids = [f"s{n}" for n in range(100)]
    found = marks(*[(scan, 0, 1) for scan in ids[:70]])
    result = evaluate(found, lesions(*[(scan, 0, 8) for scan in ids]), scans=ids)
    assert result.cpm_interval == pytest.approx((0.61, 0.79), abs=0.011)


def test_the_order_of_the_list_does_not_move_the_interval():
    found, truth, ids = cohort(4)
    forward, backward = (evaluate(found, truth, scans=s, resamples=50) for s in (ids, ids[::-1]))
    assert forward.cpm_interval == pytest.approx(backward.cpm_interval)


def test_the_seed_decides_the_resamples():
    found, truth, ids = cohort(4)
    one, same, other = (evaluate(found, truth, scans=ids, resamples=50, seed=s) for s in (1, 1, 2))
    assert one.cpm_interval == same.cpm_interval != other.cpm_interval


def test_sizes_patients_and_misses():
    truth = lesions(("a1", 0, 4), ("a1", 40, 6), ("a2", 0, 30), ("b", 0, np.nan), ("c", 0, 9))
    found = marks(("a1", 0, 0.9), ("a1", 47, 0.8), ("a2", 0, 0.7), ("b", 0, 0.2), ("b", 60, 0.5))
    scans = {"a1": "a", "a2": "a", "b": "b", "c": "c"}
    result = evaluate(found, truth, scans=scans, resamples=0)
    assert [(b.name, b.lesions, b.reached, b.sensitivity[:3]) for b in result.by_size] == [
        ("under 6 mm", 1, 1, (1, 1, 1)),
        ("6 to 10 mm", 2, 0, (0, 0, 0)),
        ("20 mm and over", 1, 1, (0, 1, 1)),
        ("unknown", 1, 1, (0, 0, 1)),
    ]
    assert result.patient_sensitivity[:3] == pytest.approx((1 / 3, 1 / 3, 2 / 3))
    # Two false positives are a half per scan, but two thirds per patient.
    assert (result.sensitivity_at(0.5), result.sensitivity_at(0.5, per="patient")) == (0.6, 0.4)
    assert result.auc == pytest.approx(3 / 6)
    missed = [(row["seriesuid"], row["nearest_mark_mm"]) for row in result.as_dict()["missed"]]
    assert missed == [("a1", 7), ("c", None)]


def test_weighted_auc_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    labels = random.random(500) < 0.3
    scores, weights = (labels + random.normal(size=500)).round(1), random.uniform(0, 80, 500)
    assert roc_auc(labels, scores) == pytest.approx(roc_auc_score(labels, scores))
    expected = roc_auc_score(labels, scores, sample_weight=weights)
    assert roc_auc(labels, scores, weights) == pytest.approx(expected)


def test_auc_needs_both_classes_and_real_scores():
    assert np.isnan(roc_auc([1, 1], [0.2, 0.3]))
    assert np.isnan(roc_auc([], []))
    with pytest.raises(InputError, match="a score in every row"):
        roc_auc([0, 1], [0.2, np.nan])


def test_a_better_detector_wins_and_the_order_flips_the_sign():
    (good, truth, ids), (poor, _, _) = cohort(1, skill=1.5), cohort(2, skill=0.3)
    ahead = compare(good, poor, truth, scans=ids, resamples=200)
    behind = compare(poor, good, truth, scans=ids, resamples=200)
    expected = np.mean(slow_sensitivity(good, truth, ids) - slow_sensitivity(poor, truth, ids))
    assert ahead.cpm_difference == pytest.approx(expected)
    assert 0 < ahead.cpm_difference_interval[0] < expected < ahead.cpm_difference_interval[1]
    assert ahead.p_value == behind.p_value == 2 / 201
    assert behind.cpm_difference == pytest.approx(-expected)


def test_the_resamples_are_paired():
    found, truth, ids = cohort(5)
    rescaled = replace(found, probabilities=found.probabilities**3)
    result = compare(found, rescaled, truth, scans=ids, resamples=100)
    assert (result.cpm_difference_interval, result.p_value, result.fisher_p_value) == ((0, 0), 1, 1)


def test_equally_good_detectors_are_rarely_called_different():
    def p_value(seed):
        (a, truth, ids), (b, _, _) = cohort(seed), cohort(seed + 100)
        return compare(a, b, truth, scans=ids, resamples=100).p_value

    assert sum(p_value(seed) < 0.05 for seed in range(20)) <= 3


def test_three_patients_cannot_give_a_significant_difference():
    truth = lesions(*[(scan, 0, 10) for scan in "abc"])
    always, never = (marks(*[(scan, x, 1) for scan in "abc"]) for x in (0, 50))
    assert compare(always, never, truth, scans=list("abc"), resamples=200).p_value == 0.25


def test_fishers_test_counts_lesions_at_the_chosen_rate():
    truth = lesions(*[("a", 20 * n, 10) for n in range(6)])
    early = marks(*[("a", 20 * n, 0.9) for n in range(6)])
    late = marks(("a", 0, 0.9), ("a", 500, 0.8), *[("a", 20 * n, 0.5) for n in range(1, 6)])
    strict = compare(early, late, truth, scans=["a"], fp_rate=0.5, resamples=0)
    assert (strict.found_a, strict.found_b) == (6, 1)
    assert strict.fisher_p_value == pytest.approx(2 * comb(7, 6) / comb(12, 6))
    assert compare(early, late, truth, scans=["a"], fp_rate=1, resamples=0).found_b == 6
