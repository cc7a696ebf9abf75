"""LUNA16's rules, one hand-worked case each, and the official script's answers."""

import json

import numpy as np
import pytest

from ctsieve import Marks, evaluate
from ctsieve.evaluation.matching import hits
from tests.evaluation.builders import cohort, lesions, marks, slow_sensitivity

ONE = lesions(("a", 0, 10))
COUNTS = ("TP", "FP", "FN", "ignored_on_excluded", "double_detections", "nodules", "scans")


def score(found, truth=ONE, scans=("a", "b"), **options):
    return evaluate(found, truth, scans=scans, resamples=0, **options).as_dict()


def test_a_hit_is_strictly_inside_the_radius():
    found = marks(("a", 2.999, 1), ("a", 3, 1))
    assert hits(found, lesions(("a", 0, 6))).tolist() == [[True], [False]]


@pytest.mark.parametrize("unknown", [np.nan, -1, -7])
def test_an_unknown_diameter_means_the_default(unknown):
    found, truth = marks(("a", 4.9, 1), ("a", 5.1, 1)), lesions(("a", 0, unknown))
    assert hits(found, truth).ravel().tolist() == [True, False]
    assert hits(found, truth, default_diameter_mm=12).all()


def test_a_hit_radius_replaces_every_size():
    truth = lesions(("a", 0, 2), ("a", 30, 80))
    assert hits(marks(("a", 14, 1)), truth, 15).tolist() == [[True, False]]


def test_a_task_supplies_its_rule_and_the_option_overrides_it(tmp_path):
    task = tmp_path / "wide.toml"
    task.write_text("hit_radius_mm = 15")
    found = marks(("a", 12, 1))
    assert score(found, task=task)["TP"] == 1
    assert score(found, task=task, hit_radius_mm=11)["TP"] == 0
    task.write_text("default_diameter_mm = 30")
    assert score(found, lesions(("a", 0, np.nan)), task=task)["TP"] == 1


def test_a_lesion_takes_its_best_hit_and_the_others_count_as_nothing():
    result = score(marks(("a", 0, 0.1), ("a", 1, 0.9), ("b", 50, 0.5)))
    assert (result["TP"], result["FP"], result["double_detections"]) == (1, 1, 1)
    assert result["cpm"] == 1


def test_one_mark_can_find_two_lesions():
    assert score(marks(("a", 2, 1)), lesions(("a", 0, 10), ("a", 4, 10)))["TP"] == 2


def test_only_leftover_marks_fall_to_excluded_findings():
    found = marks(("a", 3, 0.5), ("a", 8, 0.9), ("b", 8, 0.1))
    result = score(found, excluded=lesions(("a", 6, -1)))
    assert (result["TP"], result["ignored_on_excluded"], result["FP"]) == (1, 1, 1)


def test_the_cap_comes_first_and_drops_ties_with_the_101st():
    above = [("a", 50 + n, 0.9) for n in range(98)]
    tied = [("a", 0, 0.5), ("a", 300, 0.5), ("a", 310, 0.5)]
    result = score(marks(*above, *tied))
    assert (result["TP"], result["FP"], result["dropped_over_the_cap"]) == (0, 98, 3)
    assert score(marks(*above, *tied[:2]))["TP"] == 1


def test_ties_make_a_diagonal_and_the_end_is_flat():
    found = marks(("a", 0, 0.5), *[("b", 20 * n, 0.5) for n in range(4)])
    result = score(found, lesions(("a", 0, 10), ("a", 99, 10)))
    assert result["sensitivity"] == [1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1 / 2, 1 / 2]


def test_every_listed_scan_counts_and_no_other():
    found = marks(("a", 0, 0.5), ("a", 50, 0.9), ("z", 0, 1))
    result = score(found, lesions(("a", 0, 10), ("z", 0, 10)), scans=list("abcd"))
    assert result["sensitivity"] == [0, 1, 1, 1, 1, 1, 1]
    assert (result["nodules"], result["dropped_on_unlisted_scans"]) == (1, 1)
    assert any("dropped 1 of 3" in note for note in result["notes"])


def test_no_marks_score_zero_with_a_note():
    result = score(Marks.empty())
    assert result["cpm"] == 0
    assert any("have no mark" in note for note in result["notes"])


@pytest.mark.parametrize("decimals", [1, 2, 6])
def test_agrees_with_counting_at_every_threshold(decimals):
    found, truth, ids = cohort(decimals, decimals=decimals)
    expected = slow_sensitivity(found, truth, ids)
    assert score(found, truth, ids)["sensitivity"] == pytest.approx(expected, abs=1e-12)


def assert_official(result, folder):
    expected = json.loads((folder / "expected.json").read_text())
    assert {key: result[key] for key in COUNTS} == {key: expected[key] for key in COUNTS}
    for key in ("fp_rates", "sensitivity", "cpm"):
        assert result[key] == pytest.approx(expected[key], abs=1e-12), (folder.name, key)
    return expected


def test_the_official_edge_cases(shared):
    folders = sorted((shared / "data/luna16/edge-cases").iterdir())
    assert len(folders) >= 9
    for folder in folders:
        files = folder / "marks.csv", folder / "annotations.csv", folder / "seriesuids.csv"
        assert_official(score(*files, excluded=folder / "excluded.csv"), folder)


@pytest.mark.parametrize("team", ["deeplung_dpn26", "xairc_res18_focal"])
def test_the_official_submissions(shared, team):
    folder = shared / "data/luna16/submissions" / team
    annotations = shared / "data/luna16/annotations.csv"
    result = evaluate(folder / "marks.csv.gz", annotations, scans=folder / "seriesuids.csv")
    expected = assert_official(result.as_dict(), folder)
    # Both intervals are random, and 105 nodules make coarse steps.
    slack = 0.01 if team == "deeplung_dpn26" else 0.03
    assert result.sensitivity_lower == pytest.approx(expected["sensitivity_lower"], abs=slack)
    assert result.sensitivity_upper == pytest.approx(expected["sensitivity_upper"], abs=slack)
