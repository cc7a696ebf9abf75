import csv
import json
import shutil
from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from pydicom import dcmread
from typer.testing import CliRunner

import ctsieve
from ctsieve import InputError
from ctsieve.batch.run import open_run
from ctsieve.cli.main import app
from ctsieve.core.identity import Identity
from ctsieve.patient_reports import cohort, follow_up, work
from ctsieve.patient_reports.cohort import run_patients
from ctsieve.patient_reports.folder import run_of
from tests.batch.processes import dask_cluster
from tests.dicom_files import make_uid
from tests.patients.chests import sites

PATIENT = "P/1 <b>"
FIRST, THICK, SECOND, BROKEN, CLEAR, HALF = (
    make_uid(name, "series") for name in ("first", "thick", "second", "broken", "clear", "half")
)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def story(report, site):
    """The rows of the nodule that the first exam has at a site."""

    def distance(row):
        return np.linalg.norm([row[f"coord{axis}"] for axis in "XYZ"] - sites()[site])

    first = min((row for row in report.nodules if row["seriesuid"] == FIRST), key=distance)
    own = [row for row in report.nodules if row["patient_id"] == PATIENT]
    return [row for row in own if row["nodule_id"] == first["nodule_id"]]


def test_every_scan_has_its_row(report):
    rows = {row["seriesuid"]: row for row in table(report.folder / "exams.csv")}
    names = ("patient_id", "date", "exam", "measured", "status")
    assert {scan: tuple(row[name] for name in names) for scan, row in rows.items()} == {
        FIRST: (PATIENT, "2022-03-07", "1", "True", "ok"),
        THICK: (PATIENT, "2022-03-07", "1", "False", rows[THICK]["status"]),
        SECOND: (PATIENT, "2022-09-12", "2", "True", "ok"),
        BROKEN: (PATIENT, "2023-03-01", "3", "True", "failed"),
        CLEAR: (CLEAR, "2000-01-01", "1", "True", "ok"),
        HALF: (HALF, "2000-01-01", "1", "True", "limited"),
    }
    assert [rows[scan]["category"] for scan in (THICK, SECOND, BROKEN)] == ["", "4B", "0"]
    assert rows[HALF]["category"] not in ("1", "2")
    assert (rows[CLEAR]["category"] == "1") == (rows[CLEAR]["nodules"] == "0")


def test_growth_and_categories(report):
    steady, growing = story(report, 1), story(report, 4)
    assert [(r["change"], r["category"]) for r in steady] == [("baseline", "4A"), ("stable", "3")]
    assert [(r["change"], r["category"]) for r in growing] == [
        ("baseline", "4A"),
        ("growing", "4B"),
    ]
    assert growing[1]["doubling_days"] == pytest.approx(189 / np.log2(1.4**3), rel=0.2)


def test_a_nodules_row_has_its_findings_cells(run, report):
    findings = table(run / "findings.csv")
    for row in table(report.folder / "nodules.csv"):
        assert row["flagged"] == "False" or {name: row[name] for name in findings[0]} in findings


def test_no_file_has_a_name_a_birth_date_or_a_path(run, report):
    for path, data in contents(report.folder).items():
        for secret in ("Surname", "19511224", "1951-12-24", str(run.parent)):
            assert secret.encode() not in data, path


def test_the_page_is_whole_and_keeps_text_as_text(report):
    page = report.pages[PATIENT]
    text = page.read_text(encoding="utf-8")
    assert page.parent == report.folder / "patients"
    assert "P/1 &lt;b&gt;" in text and PATIENT not in text
    assert text.count("<img ") >= sum(row["patient_id"] == PATIENT for row in report.nodules)
    assert "<svg " in text
    for path in report.folder.rglob("*.html"):
        assert "Research software" in path.read_text(encoding="utf-8")


def test_the_sr_tracks_a_nodule_and_has_its_category(report):
    def groups(scan_id):
        document = dcmread(report.folder / f"dicom-sr/{scan_id}.sr.dcm")
        items = [item for element in document.iterall() if element.VR == "SQ" for item in element]
        rows = [item.ContentSequence for item in items if "ContentSequence" in item]
        return {row[0].TextValue: row for row in rows if len(row) > 1 and "TextValue" in row[0]}

    name = story(report, 4)[0]["nodule_id"]
    first, second = groups(FIRST)[name], groups(SECOND)[name]
    assert first[1].UID == second[1].UID != groups(FIRST)[story(report, 1)[0]["nodule_id"]][1].UID
    assert any("Lung-RADS 2022: 4B" in item.get("TextValue", "") for item in second)
    row, said = story(report, 4)[1], {n.ConceptNameCodeSequence[0].CodeMeaning: n for n in second}
    for column, meaning in {"mean_axis_mm": "average diameter", "volume_mm3": "Volume"}.items():
        value = said[meaning].MeasuredValueSequence[0].NumericValue
        assert value == pytest.approx(row[column], abs=0.06)
    assert {"Long axis", "Short axis", "attenuation characteristic"} <= said.keys()
    outlines = dcmread(report.folder / f"dicom-seg/{SECOND}.seg.dcm")
    tracked = {each.TrackingID: each.TrackingUID for each in outlines.SegmentSequence}
    assert tracked == {
        n: group[1].UID for n, group in groups(SECOND).items() if n[0] == "N" and n[1:].isdigit()
    }
    assert not outlines.PatientName and not outlines.PatientBirthDate


def test_a_readers_size_and_added_lesion_count(run, report, tmp_path):
    steady = story(report, 1)[1]
    place = ",".join(str(steady[f"coord{axis}"]) for axis in "XYZ")
    (tmp_path / "verdicts.csv").write_text(
        "seriesuid,coordX,coordY,coordZ,verdict,corrected_long_mm,corrected_short_mm\n"
        f"{SECOND},{place},accept,16,14\n{CLEAR},{','.join(map(str, sites()[2]))},accept,7,7\n"
    )
    result = ctsieve.report(
        run, tmp_path / "out", verdicts=tmp_path / "verdicts.csv", dicom_sr=True
    )
    assert result.problems == ()
    corrected = story(result, 1)[1]
    assert (corrected["mean_axis_mm"], corrected["change"]) == (15, "growing")
    added = [row for row in result.nodules if row["seriesuid"] == CLEAR and row["verdict"]]
    assert [(row["category"], row["probability"]) for row in added] == [("3", None)]


def test_a_second_call_does_only_what_is_missing(run, report, copy, monkeypatch):
    done, real = [], work._reported
    monkeypatch.setattr(work, "_reported", lambda job, *a: done.append(job) or real(job, *a))
    (copy / "patients" / report.pages[HALF].name).write_text("damaged")
    again = ctsieve.report(run, copy, dicom_sr=True)
    assert [job.patient.id for job in done] == [HALF]
    assert (again.exams, again.nodules) == (report.exams, report.nodules)
    assert len(contents(copy)) == len(contents(report.folder))


def test_a_patient_who_fails_is_incomplete(run, tmp_path, monkeypatch):
    monkeypatch.setattr(follow_up, "follow", lambda *_: 1 / 0)
    failed = ctsieve.report(run, tmp_path)
    assert len(failed.problems) == 3
    assert {row["category"] for row in failed.exams if row["measured"]} == {"0"}
    assert not list(tmp_path.glob("report-work/results/*"))


def test_a_failed_follow_up_leaves_the_urgent_patient_on_top(report):
    row = next(r for r in table(report.folder / "patients.csv") if r["patient_id"] == PATIENT)
    growing = story(report, 4)[1]
    names = ("latest_category", "open_category", "nodule_id", "recall", "due_date")
    assert [row[n] for n in names] == ["0", "4B", growing["nodule_id"], "True", "2022-09-12"]
    first = (report.folder / "index.html").read_text(encoding="utf-8").split("<tr>")[2]
    assert "P/1" in first and "4B" in first and "failed exam of 2023-03-01" in first
    page = report.pages[PATIENT].read_text(encoding="utf-8")
    head = page.partition("<h2>")[0]
    assert "Lung-RADS 2022: 4B" in head and 'href="../index.html"' in head
    assert growing["nodule_id"] in head.partition("Growing:")[2]


def test_the_methods_and_the_rule_name_what_the_categories_rest_on(run, report):
    opened, text = open_run(run), " ".join((report.folder / "methods.txt").read_text().split())
    threshold = f"{opened.operating_point.threshold:.3f}"
    for words in (ctsieve.__version__, str(opened.model), threshold, "Lung-RADS 2022", "training"):
        assert words in text
    rule = next(row["rule"] for row in report.exams if row["seriesuid"] == SECOND)
    assert rule.endswith(f"Its probability is {story(report, 4)[1]['probability']:.2f}.")
    assert run_of(report.folder) == run.resolve()


def test_a_threshold_of_its_own_names_what_it_hides(run, report, tmp_path):
    own = shutil.copytree(run, tmp_path / "run")
    info = json.loads((own / "run.json").read_text())
    info["operating_points"][0]["threshold"] = 1.0
    (own / "run.json").write_text(json.dumps(info))
    rate = info["operating_points"][0]["fp_per_scan"]
    strict = ctsieve.report(own, tmp_path / "report", fp_per_scan=rate)
    row = next(row for row in strict.exams if row["seriesuid"] == SECOND)
    assert (strict.nodules, row["category"]) == ([], "1")
    assert "below the threshold" in row["needs_human"]
    with pytest.raises(InputError, match="no threshold for 3"):
        ctsieve.report(run, tmp_path / "other", fp_per_scan=3)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"seriesuid,patient_id\n{FIRST},X1\n{THICK},X1\n{BROKEN},X1", f"header: {SECOND}."),
        (f"seriesuid,date,study_id\n{FIRST},2020-02-03,X1", "'study_id' is not used"),
        (f"patient_id,pseudonym,age\n{PATIENT},X1,60", "'pseudonym' is not used"),
        (f"patient_id,age\n{PATIENT},60\nP1,61", "1 patient(s) that are not in the run"),
        (f"seriesuid,patient_id\n{CLEAR},017\n{HALF},17", "'017' and '17' look alike"),
    ],
)
def test_a_table_that_does_less_than_it_seems_to_is_named(run, tmp_path, text, words):
    (tmp_path / "patients.csv").write_text(text)
    notes = run_patients(open_run(run), tmp_path / "patients.csv").notes
    assert any(words in str(note) for note in notes)


def test_a_table_may_list_an_exam_that_is_missing_and_its_placeholders_are_no_dates(run, tmp_path):
    (tmp_path / "patients.csv").write_text(
        f"seriesuid,patient_id,date\n{CLEAR},C,2020-02-03\nlost,C,2021-02-03\n{HALF},H,1900-01-01\n"
        f"{FIRST},F,\n{THICK},T,\n{SECOND},S,0001-01-01\n"
    )
    result = ctsieve.report(run, tmp_path / "out", patients=tmp_path / "patients.csv")
    rows = {row["seriesuid"]: row for row in result.exams}
    assert (rows["lost"]["status"], rows["lost"]["category"]) == ("missing", "0")
    assert (rows[HALF]["date"], rows[SECOND]["date"]) == (None, None)
    assert sum("is no date" in warning for warning in result.warnings) == 2
    assert "missing exam of 2021-02-03" in (result.folder / "index.html").read_text("utf-8")


@pytest.mark.parametrize("stored", [{"message": "It failed: see elsewhere."}, {"path": ""}])
def test_a_failed_scan_finds_its_patient_by_its_stored_path_or_as_in_the_first_release(run, stored):
    opened = open_run(run)
    failures = {BROKEN: opened.index["failures"][BROKEN] | stored}
    found = run_patients(replace(opened, index=opened.index | {"failures": failures}))
    (patient,) = (each for each in found.patients if each.id == PATIENT)
    assert patient.exams[-1].scan_id == BROKEN


def test_a_dask_cluster_writes_the_same_report(run, report, tmp_path):
    with dask_cluster(tmp_path, workers=1) as (scheduler, _, _):
        words = ["report", run, "-o", tmp_path / "out", "--scheduler", scheduler]
        result = CliRunner().invoke(app, list(map(str, words)))
    assert result.exit_code == 0, result.output
    for path in (
        report.folder / "exams.csv",
        report.folder / "nodules.csv",
        *report.pages.values(),
    ):
        assert (tmp_path / "out" / path.relative_to(report.folder)).read_text() == path.read_text()


def test_the_command_with_a_table_verdicts_and_workers(run, report, tmp_path):
    (tmp_path / "patients.csv").write_text(
        "seriesuid;patient_id;date;age;sex;family_history;emphysema;spiculation\n"
        f"{FIRST};007;13.01.2021;62;F;no;no;no\n{THICK};007;13.01.2021;;;;;\n{SECOND};8;;30;;;;\n"
    )
    rejected = story(report, 1)[0]
    place = ",".join(str(rejected[f"coord{axis}"]) for axis in "XYZ")
    (tmp_path / "verdicts.csv").write_text(
        f"seriesuid,coordX,coordY,coordZ,verdict\n{FIRST},{place},reject\n"
    )
    words = ["report", run, "-o", tmp_path / "out", "--guideline", "fleischner", "--workers", 2]
    words += ["--patients", tmp_path / "patients.csv", "--verdicts", tmp_path / "verdicts.csv"]
    result = CliRunner().invoke(app, list(map(str, words)))
    assert result.exit_code == 0, result.output
    assert "not applicable: 1 exam" in result.output
    rows = [row for row in table(tmp_path / "out/nodules.csv") if row["patient_id"] == "007"]
    assert {row["date"] for row in rows} == {"2021-01-13"}
    assert str(rejected["coordX"]) not in [row["coordX"] for row in rows]
    assert str(story(report, 4)[0]["coordX"]) in [row["coordX"] for row in rows]
    assert all(float(row["brock_percent_low"]) > 0 for row in rows)


def test_a_table_by_patient_and_tables_that_say_nothing(run, tmp_path):
    path, opened = tmp_path / "patients.csv", open_run(run)
    path.write_text(f"patient_id,age\n{PATIENT},62\n")
    assert run_patients(opened, path).persons[SECOND].age == 62
    for text in ("patient_id,age\nQ,62\n", "seriesuid,patient_id\nx,Q\n", f"seriesuid\n{FIRST}\n"):
        path.write_text(text)
        with pytest.raises(InputError, match=r"names none|says nothing"):
            run_patients(opened, path)


def test_the_report_stays_out_of_the_run_and_replaces_no_foreign_file(run, tmp_path):
    with pytest.raises(InputError, match="lies in the run"):
        ctsieve.report(run, run / "report")
    (tmp_path / "exams.csv").write_text("mine")
    with pytest.raises(InputError, match=r"exams\.csv exists"):
        ctsieve.report(run, tmp_path)
    assert (tmp_path / "exams.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("header_id", "table", "count"),
    [
        (PATIENT, f"seriesuid,patient_id\n{FIRST},Q\n{SECOND},Q\n", 2),
        (PATIENT, f"seriesuid,patient_id,same_person\n{FIRST},Q,yes\n{SECOND},Q,\n", 1),
        (PATIENT, f"patient_id,same_person\n{PATIENT},yes\n", 1),
        ("another", f"seriesuid,patient_id\n{FIRST},Q\n{SECOND},Q\n", 1),
    ],
)
def test_a_pseudonym_does_not_join_two_people_who_share_an_id(
    run, tmp_path, monkeypatch, header_id, table, count
):
    def header(source, read=cohort._header):
        other = {"patient_id": header_id, "birth_date": date(1940, 5, 6)}
        return replace(read(source), **other) if source.id == SECOND else read(source)

    monkeypatch.setattr(cohort, "_header", header)
    (tmp_path / "patients.csv").write_text(table)
    found = run_patients(open_run(run), tmp_path / "patients.csv")
    owners = {s.source.id: p.id for p in found.patients for e in p.exams for s in e.scans}
    assert len({owners[FIRST], owners[SECOND]}) == count
    assert any("birth date" in str(note) for note in found.notes)


def test_people_who_were_told_apart_stay_so_when_their_headers_are_gone(
    run, report, tmp_path, monkeypatch
):
    monkeypatch.setattr(cohort, "_header", lambda source: Identity(source, is_gone=True))
    rows = {row["seriesuid"]: row for row in report.exams}
    before = {FIRST: "Q (1)", SECOND: "Q (2)"}
    remembered = {scan: rows[scan] | {"patient_id": name} for scan, name in before.items()}
    (tmp_path / "patients.csv").write_text(f"seriesuid,patient_id\n{FIRST},Q\n{SECOND},Q\n")
    found = run_patients(open_run(run), tmp_path / "patients.csv", remembered=remembered)
    assert {p.exams[0].scan_id: p.id for p in found.patients if p.named} == before
