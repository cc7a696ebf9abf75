import sys

import numpy as np
import pytest

from ctsieve import CtsieveError, Findings, Marks, compare, evaluate, read_marks
from ctsieve.io.marks import as_marks
from tests.evaluation.builders import cohort

FOUND, TRUTH, IDS = cohort(0)


@pytest.fixture
def pandas():
    return pytest.importorskip("pandas")


def test_columns_go_by_the_names_of_a_csv_in_any_order(pandas):
    frame = pandas.DataFrame({"Z": [3.0], "Y": [2], "X": [0.1], "Score": [0.5], "Scan ID": ["007"]})
    for given in (frame, frame.set_index("Scan ID")):
        marks = read_marks(given)
        assert (marks.scan_ids[0], marks.probabilities[0]) == ("007", 0.5)
        assert marks.centres_mm.tolist() == [[0.1, 2, 3]]
    points = as_marks(frame[["Z", "Y", "X"]].assign(id=1), "a")
    assert (points.scan_ids.tolist(), points.centres_mm.tolist()) == (["a"], [[0.1, 2, 3]])


def test_evaluate_takes_and_gives_data_frames(pandas):
    expected = evaluate(FOUND, TRUTH, scans=IDS, resamples=9)
    scans = pandas.DataFrame({"case": IDS})
    result = evaluate(FOUND.to_pandas(), TRUTH.to_pandas(), scans=scans, resamples=9).to_pandas()
    np.testing.assert_equal(result["sensitivity"].to_numpy(), expected.sensitivity)
    np.testing.assert_equal(result["threshold"].to_numpy(), expected.thresholds)
    both = compare(FOUND, FOUND.take(slice(20, None)), TRUTH, scans=IDS, resamples=0).to_pandas()
    assert (both["sensitivity_a"] > both["sensitivity_b"]).all()


def test_without_pandas_the_remedy_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(CtsieveError, match="pip install pandas"):
        FOUND.to_pandas()


def test_results_describe_themselves():
    marks = Marks.of(
        "a", np.ones((7, 3)), probabilities=0.25, columns={"flagged": np.arange(7) < 2}
    )
    lines = repr(Findings(**vars(marks), limits=("Cut off.",))).splitlines()
    assert lines[:2] == ["<Findings: 2 flagged of 7, limited>", "  Cut off."]
    assert (lines[3].split(), lines[-1]) == (["1.0", "1.0", "1.0", "0.250", "a"], "  and 2 more")
    assert repr(Marks.empty()) == "<Marks: 0 in 0 scans>"
    result = evaluate(FOUND, TRUTH, scans=IDS, resamples=0)
    assert repr(result).startswith(
        f"<Evaluation: CPM {result.cpm:.3f}; lesions {len(TRUTH)}, scans 30"
    )
