import json
from pathlib import Path

import pytest

from tests.batch.builders import ORIGIN_MM, SPACING_MM, rows_of, statuses
from tests.batch.test_score import EMPTY_LUNG_MM, HEADER, write_list

pytestmark = pytest.mark.usefixtures("read", "nodules")

SCORED = [*HEADER, "probability"]
LINE = "score scans --candidates list.csv -o out"


def column(name):
    return [row[name] for row in rows_of(Path("out/scored.csv"))]


def test_the_lists_scores_count_unless_they_are_to_be_ignored(ctsieve):
    write_list([[name, *EMPTY_LUNG_MM, score] for name, score in (("a", 5), ("b", 60))], SCORED)
    assert "percent" in ctsieve(LINE).err
    low, high = map(float, column("probability"))
    assert low < high
    own = column("model_probability")
    ctsieve(LINE, "--input-scores", "ignore")
    assert column("probability") == own


def test_a_scans_result_is_the_same_alone_and_with_others(ctsieve, nodules):
    rows = [["a", *nodules["a"], 0.3], ["a", *EMPTY_LUNG_MM, 0.1], ["b", *nodules["b"], 0.99]]
    write_list(rows, SCORED)
    ctsieve(LINE)
    together = column("probability")[:2]
    write_list(rows[:2], SCORED)
    ctsieve("score scans/a.nii --candidates list.csv -o out")
    assert column("probability") == together


def test_one_row_is_flagged_for_a_lesion_and_every_row_names_its_finding(ctsieve, nodules):
    shifts = {0.6: (2, 0, 0), 0.95: (0, 0, 0), 0.7: (0, 0, -4.2)}
    rows = [["a", *(nodules["a"] + shift), score] for score, shift in shifts.items()]
    write_list([["a", *EMPTY_LUNG_MM, 0.1], *rows], SCORED)
    ctsieve(LINE)
    assert column("flagged") == ["False", "False", "True", "False"]
    assert column("finding") == ["2", "1", "1", "1"]
    findings = rows_of(Path("out/findings.csv"))
    assert [row["probability"] for row in findings] == [column("probability")[n] for n in (2, 0)]


def test_a_few_marks_beyond_the_last_slice_cost_only_themselves(ctsieve, nodules):
    inside = [["a", *nodules["a"], 0.9], ["a", *EMPTY_LUNG_MM, 0.2]]
    below = ["a", 0, 0, ORIGIN_MM[2] - 40, 0.99]
    write_list([*inside, below], SCORED)
    assert ctsieve(LINE).status == 0
    assert column("score_status") == ["limited", "limited", "outside the scan"]
    assert (column("flagged"), column("finding")) == (["True", "False", "False"], ["1", "2", ""])
    assert statuses(Path("out"))["a"] == "limited"
    assert len(rows_of(Path("out/findings.csv"))) == 2
    beside = ["a", ORIGIN_MM[0] - 20, 0, -300, 0.5]
    for rows in ([*inside, below, below], [*inside, beside]):
        write_list(rows, SCORED)
        assert "outside the scan" in ctsieve(LINE).errors[0]


def test_nndetections_boxes_meet_its_images(ctsieve, nodules):
    Path("scans/a.nii").rename("scans/a_0000.nii")
    x, y, z = (nodules["a"] - ORIGIN_MM) / SPACING_MM
    prediction = {
        "pred_boxes": [[z - 2, y - 2, z + 2, y + 2, x - 2, x + 2]],
        "pred_scores": [0.8],
        "itk_origin": ORIGIN_MM.tolist(),
        "itk_spacing": [SPACING_MM] * 3,
        "itk_direction": [1, 0, 0, 0, 1, 0, 0, 0, 1],
    }
    Path("boxes").mkdir()
    Path("boxes/a_boxes.json").write_text(json.dumps(prediction))
    assert ctsieve("score scans/a_0000.nii --candidates boxes -o out").status == 0
    assert (column("seriesuid"), column("flagged")) == (["a"], ["True"])
