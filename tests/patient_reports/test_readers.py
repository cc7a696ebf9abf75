"""A reader's verdicts and answers, from the run's own folder to the tables, the page and the SR."""

import shutil

import pytest

import ctsieve
from ctsieve.batch.run import open_run
from tests.patient_reports.test_report import CLEAR, FIRST, PATIENT, SECOND, THICK, story
from tests.patients.chests import sites


@pytest.fixture(scope="module")
def reviewed(run, report, tmp_path_factory):
    def place(row):
        return ",".join(str(row[f"coord{axis}"]) for axis in "XYZ")

    own = shutil.copytree(run, tmp_path_factory.mktemp("reviewed") / "run")
    steady, growing = story(report, 1), story(report, 4)
    on_thick = min(
        open_run(run).findings(THICK).centres_mm, key=lambda c: abs(c - sites()[4]).sum()
    )
    (own / "verdicts").mkdir()
    (own / "verdicts/ann.csv").write_text(
        "seriesuid,coordX,coordY,coordZ,verdict,answer_suspicious,answer_lobe,answer_significant,"
        "answer_category,corrected_long_mm\n"
        f"{THICK},{','.join(map(str, on_thick))},accept,,RML,,,\n"
        f"{SECOND},{place(growing[1])},accept,yes,,,,15\n"
        f"{SECOND},{place(steady[1])},reject,,,,,\n"
        f"{SECOND},,,,,,,yes,,\n"
        f"{CLEAR},,,,,,,,4A,\n"
    )
    return own, ctsieve.report(own, own.parent / "report", dicom_sr=True)


def test_the_runs_own_verdicts_reach_the_tables(reviewed):
    exams = {row["seriesuid"]: row for row in reviewed[1].exams}
    names = ("category", "computed_category", "category_by", "modifier", "readers")
    assert [exams[SECOND][name] for name in names] == ["4X", "4B", "reader", "S", "ann"]
    assert [exams[CLEAR][name] for name in names[::2]] == ["4A", "reader", "ann"]
    assert exams[SECOND]["review"].startswith("Rejected: ")
    row = next(row for row in reviewed[1].patients if row["patient_id"] == PATIENT)
    assert (row["open_category"], row["modifier"], row["mean_axis_mm"]) == ("4X", "S", 15)
    assert "the run's own verdicts, by ann" in " ".join(
        (reviewed[1].folder / "methods.txt").read_text().split()
    )


def test_what_was_answered_on_another_series_of_the_exam_counts(reviewed):
    first = story(reviewed[1], 4)[0]
    cells = [first[name] for name in ("seriesuid", "verdict", "lobe", "lobe_by")]
    assert cells == [FIRST, "accept", "RML", "reader"]


def test_the_page_and_the_sr_label_them_as_the_readers(reviewed):
    page = reviewed[1].pages[PATIENT].read_text(encoding="utf-8")
    for words in ("4X with modifier S", "the reader's", "Rejected by a reader", "Read by ann"):
        assert words in page
    assert "right middle lobe (by a reader)" in page and "Corrected by a reader from" in page
    rejected, corrected = (story(reviewed[1], site)[0]["nodule_id"] for site in (1, 4))
    assert f"The size of {rejected} " not in page and f"The size of {corrected} " in page
    assert "Mean diameter, mm" in page
    assert story(reviewed[1], 1)[1]["volume_change_percent"] is None
    document = (reviewed[1].folder / f"dicom-sr/{SECOND}.sr.dcm").read_bytes()
    assert b"4X" in document and b"by a reader" in document and b"modifier S" in document


def test_they_can_be_left_out(reviewed, report, copy):
    plain = ctsieve.report(reviewed[0], copy, verdicts=False, dicom_sr=True)
    assert (plain.exams, plain.nodules) == (report.exams, report.nodules)


def test_stale_verdicts_cost_only_their_patient_a_clear_result(run, report, tmp_path):
    own = shutil.copytree(run, tmp_path / "run")
    (own / "verdicts").mkdir()
    (own / "verdicts/ann.csv").write_text(
        f"seriesuid,coordX,coordY,coordZ,verdict,scan_key\n{CLEAR},1,2,3,accept,stale\n"
    )
    result = ctsieve.report(own, shutil.copytree(report.folder, tmp_path / "out"), dicom_sr=True)
    before, after = ({row["seriesuid"]: row for row in each.exams} for each in (report, result))
    assert (before.pop(CLEAR)["category"], after[CLEAR]["category"]) == ("1", "0")
    assert "were not applied" in " ".join(map(str, after.pop(CLEAR).values()))
    assert after == before
    (problem,) = set(result.problems) - set(report.problems)
    assert "were made on another scan" in problem
    with pytest.raises(ctsieve.InputError, match="another scan"):
        ctsieve.report(own, tmp_path / "named", verdicts=own / "verdicts")
