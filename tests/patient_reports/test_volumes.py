"""Volume files name no patient and no acquisition, so a table and their voxels have to."""

import json
import shutil

import pytest

import ctsieve
from ctsieve.batch.detect import run_scans
from ctsieve.datasets.layouts import write_dataset
from ctsieve.io.tables import read_table, write_table
from tests.patients.chests import exam


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("volumes")
    scans = exam("a", {1: 10}, slice_mm=3), exam("b", {1: 10}), exam("c", {1: 10}, person=1)
    write_dataset(folder / "data", [ctsieve.Case(scan.id, "P", scan) for scan in scans])
    listed = read_table(folder / "data/scans.csv").with_columns({"date": ["2024-02-03"] * 3})
    write_table(listed, folder / "data/scans.csv")
    run_scans([folder / "data"], folder / "run")
    return folder


def test_scans_of_one_day_are_one_exam_only_if_they_show_one_acquisition(folder, tmp_path):
    report = ctsieve.report(folder / "run", tmp_path)
    rows = [(r["seriesuid"], r["date"], r["exam"], r["measured"]) for r in report.exams]
    day = "2024-02-03"
    assert rows == [("b", day, 1, True), ("a", day, 1, False), ("c", day, 2, True)]
    assert "different people" in report.warnings[0]


def test_a_run_whose_scans_have_gone_keeps_its_findings_and_says_so(folder, tmp_path):
    run = shutil.copytree(folder / "run", tmp_path / "run")
    index = json.loads((run / "ctsieve-work/index.json").read_text())
    for entry in index["results"].values():
        entry["path"] = str(tmp_path / "moved.nii.gz")
    (run / "ctsieve-work/index.json").write_text(json.dumps(index))
    report = ctsieve.report(run, tmp_path / "report")
    assert report.problems
    assert {row["seriesuid"] for row in report.nodules} == {"a", "b", "c"}
    assert all("moved or changed" in row["needs_human"] for row in report.exams)
