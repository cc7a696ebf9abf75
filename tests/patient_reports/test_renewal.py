"""A good report is never replaced by a worse one."""

import json
import shutil
from importlib import import_module

import pytest

import ctsieve
from ctsieve.batch.run import Run, open_run
from ctsieve.patient_reports import follow_up
from tests.compatibility.archives import unpacked
from tests.patient_reports.test_report import BROKEN, HALF, PATIENT, SECOND, contents, story
from tests.patients.chests import sites


@pytest.fixture
def unmounted(run, tmp_path):
    """The same run, with paths that lead nowhere."""
    own = shutil.copytree(run, tmp_path / "run")
    index = own / "ctsieve-work/index.json"
    index.write_text(index.read_text().replace(json.dumps(str(run.parent))[:-1], '"/unmounted'))
    return own


def known(result):
    return [row | {"renewed": None} for row in result.exams], result.nodules


def pages(folder):
    return {
        p.name: data
        for p, data in contents(folder).items()
        if p.parent != folder and p.suffix != ".json"
    }


@pytest.mark.parametrize("options", [{"dicom_sr": True}, {"guideline": "bts"}])
def test_without_its_scans_a_report_keeps_all_that_it_knew(unmounted, report, copy, options):
    for _ in range(2):
        again = ctsieve.report(unmounted, copy, **options)
        assert known(again) == known(report)
        assert pages(copy) == pages(report.folder)
    assert sum("could not be renewed" in problem for problem in again.problems) == 3
    assert not any(row["renewed"] for row in again.patients)
    assert (copy / "index.html").read_text(encoding="utf-8").count("not renewed") == 3


def test_what_has_become_more_urgent_does_not_wait(unmounted, report, copy, tmp_path):
    (tmp_path / "verdicts.csv").write_text(
        "seriesuid,coordX,coordY,coordZ,verdict,corrected_long_mm\n"
        f"{HALF},{','.join(map(str, sites()[2]))},accept,20\n"
    )
    again = ctsieve.report(unmounted, copy, verdicts=tmp_path / "verdicts.csv")
    assert {row["patient_id"]: row["open_category"] for row in again.patients}[HALF] == "4B"
    assert "4B" in again.pages[HALF].read_text(encoding="utf-8")
    assert (copy / f"earlier/{HALF}.html").read_bytes() == report.pages[HALF].read_bytes()


def test_a_new_pseudonym_replaces_the_id_even_so(unmounted, report, copy, tmp_path):
    own = [row["seriesuid"] for row in report.exams if row["patient_id"] == PATIENT]
    (tmp_path / "ids.csv").write_text("seriesuid,patient_id\n" + "".join(f"{n},X1\n" for n in own))
    again = ctsieve.report(unmounted, copy, patients=tmp_path / "ids.csv")
    assert {row["seriesuid"]: row["category"] for row in again.exams}[SECOND] == "4B"
    files = {path: data for path, data in contents(copy).items() if path.suffix != ".dcm"}
    assert not [path for path, data in files.items() if b"P/1" in data]


def test_a_patient_whose_report_fails_keeps_the_earlier_one(run, report, copy, monkeypatch):
    monkeypatch.setattr(follow_up, "follow", lambda *_: 1 / 0)
    failed = ctsieve.report(run, copy)
    assert story(failed, 4) == story(report, 4) and pages(copy) == pages(report.folder)
    assert sum("ZeroDivisionError" in problem for problem in failed.problems) == 3


def test_a_scan_that_a_later_run_could_not_find_keeps_its_result(run, report, copy, monkeypatch):
    opened = open_run(run)
    results = {name: entry for name, entry in opened.index["results"].items() if name != SECOND}
    failures = opened.index["failures"] | {
        SECOND: opened.index["failures"][BROKEN] | {"path": "/gone"}
    }
    failed = {"status": "failed", "reasons": ["no such file."]}
    scans = [scan | failed if scan["id"] == SECOND else scan for scan in opened.info["scans"]]
    later = Run(
        run,
        opened.info | {"scans": scans},
        opened.index | {"results": results, "failures": failures},
    )
    for module in ("report", "work"):
        monkeypatch.setattr(
            import_module(f"ctsieve.patient_reports.{module}"), "open_run", lambda _: later
        )
    again = ctsieve.report(run, copy, dicom_sr=True)
    assert known(again) == known(report) and len(again.problems) == 1


def test_a_report_of_version_1_is_kept_whole_without_its_scans(tmp_path):
    home = unpacked("version-2", tmp_path)
    stored = [json.loads(p.read_text()) for p in (home / "report/report-work/results").iterdir()]
    before = pages(home / "report")
    for path in home.rglob("*"):
        if path.is_file() and not {"run", "report", "model"} & set(path.relative_to(home).parts):
            path.unlink()
    again = ctsieve.report(home / "run", home / "report", model=home / "model")
    for name in ("exams", "nodules"):
        rows = [row for record in stored for row in record[name]]
        assert len(getattr(again, name)) == len(rows) > 0
        assert all(any(old.items() <= new.items() for new in getattr(again, name)) for old in rows)
    assert pages(home / "report") == before and again.problems
