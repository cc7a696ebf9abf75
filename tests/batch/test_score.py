import csv
from pathlib import Path

import numpy as np
import pytest

from tests.batch.builders import ORIGIN_MM, SPACING_MM, rows_of, statuses, write_chest

pytestmark = pytest.mark.usefixtures("read", "nodules")

HEADER = ["seriesuid", "coordX", "coordY", "coordZ"]
EMPTY_LUNG_MM = [-50.0, -28.0, -286.0]


def write_list(rows, header=HEADER):
    with Path("list.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def test_every_row_and_column_stays_and_no_score_is_made_up(ctsieve, nodules):
    Path("scans/cut.nii").write_bytes(b"not a scan")
    rows = [
        ["b", *EMPTY_LUNG_MM, "0.90", "007", "x"],
        ["elsewhere", 1, 2, 3, "0.5", "", "y"],
        ["a", *nodules["a"], "0.1", 'a "note", Größe', ""],
        ["cut", 1, 2, 3, "", "", ""],
        ["b", *nodules["b"], "0.2", "", ""],
        ["b", *nodules["b"], "0.2", "", ""],
    ]
    write_list(rows, [*HEADER, "Probability", "note", "input_probability"])
    ran = ctsieve("score scans --candidates list.csv -o out")
    assert ran.status == 1 and "elsewhere" in ran.err
    scored = rows_of(Path("out/scored.csv"))
    assert [list(row.values())[:7] for row in scored] == [list(map(str, row)) for row in rows]
    assert list(scored[0])[4:8] == [
        "input_input_Probability",
        "note",
        "input_probability",
        "probability",
    ]
    assert [row["flagged"] for row in scored] == ["False", "", "True", "", "True", "False"]
    assert [row["finding"] for row in scored] == ["2", "", "1", "", "1", "1"]
    assert [(row["probability"], row["score_status"]) for row in scored[1:4:2]] == [
        ("", "scan not given"),
        ("", "scan failed"),
    ]
    merged = [(row["seriesuid"], row["flagged"]) for row in rows_of(Path("out/findings.csv"))]
    assert merged == [("a", "True"), ("b", "True"), ("b", "False")]


@pytest.mark.parametrize("frame", ["ras", "voxel"])
def test_other_frames_are_converted_or_named(ctsieve, nodules, frame):
    lps = nodules["a"]
    point = lps * (-1, -1, 1) if frame == "ras" else (lps - ORIGIN_MM) / SPACING_MM
    write_list([["a", *point]])
    line = "score scans/a.nii --candidates list.csv -o out"
    if frame == "voxel":
        assert "--coordinates voxel" in ctsieve(line).errors[0]
    assert ctsieve(line, "--coordinates", frame).status == 0
    for name, expected in (("scored.csv", point), ("findings.csv", lps)):
        (row,) = rows_of(Path("out", name))
        assert row["flagged"] == "True"
        np.testing.assert_allclose([float(row[axis]) for axis in HEADER[1:]], expected)


def test_a_changed_list_redoes_only_its_changed_scans(ctsieve, nodules, read):
    for point in (nodules["b"], EMPTY_LUNG_MM):
        write_list([["a", *nodules["a"]], ["b", *point]])
        ctsieve("score scans --candidates list.csv -o out")
    assert read == ["a", "b", "b"]
    assert [row["flagged"] for row in rows_of(Path("out/scored.csv"))] == ["True", "False"]


def test_a_scan_that_the_list_leaves_out_is_not_clear(ctsieve, nodules):
    write_list([["a", *nodules["a"]]])
    assert "b.nii: LIMITED" in ctsieve("score scans --candidates list.csv -o out").out
    assert statuses(Path("out")) == {"a": "ok", "b": "limited"}
    line = "score scans --candidates out/scored.csv -o out"
    assert "would replace it" in ctsieve(line).errors[0]
    ctsieve("detect scans/a.nii -o out")
    assert not Path("out/scored.csv").exists()


def test_a_list_of_other_scans_is_refused(ctsieve):
    write_list([["1.2.3", 0, 0, 0]])
    assert "names none of the scans" in ctsieve("score scans --candidates list.csv -o o").errors[0]
    assert not Path("o").exists()


def test_candidates_then_score_is_detect(ctsieve):
    assert "a: 1 candidate" in ctsieve("candidates scans -o list.csv").out
    assert sorted(path.name for path in Path().iterdir()) == ["list.csv", "scans"]
    ctsieve("score scans --candidates list.csv -o scored")
    ctsieve("detect scans -o detected")
    assert Path("scored/findings.csv").read_bytes() == Path("detected/findings.csv").read_bytes()


def test_candidates_continue_after_a_failure(ctsieve, read):
    Path("scans/b.nii").write_bytes(b"not a scan")
    assert ctsieve("candidates scans -o list.csv").status == 1
    assert {row["seriesuid"] for row in rows_of(Path("list.csv"))} == {"a"}
    write_chest(Path("scans/b.nii"), 1)
    assert ctsieve("candidates scans -o list.csv").status == 0
    assert read.count("a") == 1
    assert {row["seriesuid"] for row in rows_of(Path("list.csv"))} == {"a", "b"}


def test_candidates_never_replace_another_table(ctsieve):
    write_list([["a", 1, 2, 3, 6]], [*HEADER, "diameter_mm"])
    assert "is not a list that" in ctsieve("candidates scans -o list.csv").errors[0]
    assert rows_of(Path("list.csv"))[0]["diameter_mm"] == "6"


@pytest.mark.parametrize("tier_one", ["", "--detector lung-solid"])
def test_no_candidates_for_lack_of_lung_is_said_so(ctsieve, tier_one):
    write_chest(Path("belly.nii"), lungs=False)
    assert "LIMITED" in ctsieve(f"candidates belly.nii -o list.csv {tier_one}").out


def test_a_classical_detector_needs_no_model(ctsieve, nodules):
    assert "lung-solid" in ctsieve("candidates scans -o list.csv --detector nope").errors[0]
    assert ctsieve("candidates scans/a.nii -o list.csv --detector lung-solid").status == 0
    points = [[float(row[axis]) for axis in HEADER[1:]] for row in rows_of(Path("list.csv"))]
    assert np.linalg.norm(points - nodules["a"], axis=1).min() < 3
