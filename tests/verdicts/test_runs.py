from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from ctsieve import InputError, read_scan
from ctsieve.batch.run import open_run
from ctsieve.cli.main import app
from ctsieve.core.findings import Outline
from ctsieve.core.scan import Scan
from ctsieve.review.dataset import reviewed_dataset
from ctsieve.verdicts import Verdict, read_verdicts
from ctsieve.verdicts.answers import ExamAnswers
from ctsieve.verdicts.files import write_rows
from ctsieve.verdicts.outlines import outline_text
from ctsieve.verdicts.runs import chosen_verdicts, exam_answers, reviewed_findings
from tests.batch.builders import write_chest
from tests.dicom_files import write_series
from tests.small_datasets import HEADER, lung, save_text, save_volume, two_scans


def verdicts(folder, *rows):
    return save_text(folder / "verdicts.csv", f"{HEADER},verdict,format_version", *rows)


def xs(marks):
    return marks.centres_mm[:, 0].tolist()


def test_verdicts_join_a_data_set(tmp_path):
    rows = ["a,13,9,120,9,accept,1", "a,-5,0,110,6,Accept,1", "a,-5,0,110,6,accept,1"]
    rows += ["a,-15,0,110,,reject,1", "a,-25,0,110,4,unsure,1", "a,25,0,110,4,,1"]
    a, b = reviewed_dataset(two_scans(tmp_path / "set"), verdicts(tmp_path, *rows)).cases
    assert (xs(a.lesions), xs(a.rejected), xs(a.excluded)) == ([12, -5], [-15], [-25])
    assert a.fully_annotated and not len(b.lesions)


def test_an_annotated_lesion_is_never_a_negative(tmp_path, caplog):
    file = verdicts(tmp_path, "a,13,9,120,9,reject,1")
    a, _ = reviewed_dataset(two_scans(tmp_path / "set"), file).cases
    assert (xs(a.lesions), xs(a.rejected)) == ([12], [])
    assert "stays one" in caplog.text


def test_plain_scans_are_not_assumed_healthy(tmp_path):
    scan = read_scan(save_volume(lung(), tmp_path / "scans/unreviewed.nii"))
    series = write_series(scan, tmp_path / "scans/dicom", PatientID="P-7")
    uid = read_scan(series).id
    (case,) = reviewed_dataset(series.parent, verdicts(tmp_path, f"{uid},1,2,110,5,reject,1")).cases
    assert (case.id, case.patient_id, case.fully_annotated) == (uid, "P-7", False)


@pytest.mark.usefixtures("read")
def test_a_run_of_scans_in_a_data_set_keeps_its_test_patients(tmp_path, ctsieve):
    folder = two_scans(tmp_path / "set", ",split", ",train", ",test")
    ctsieve("detect --assume-hu", folder / "a.nii", folder / "images", "-o", tmp_path / "run")
    file = verdicts(tmp_path, "a,1,2,110,5,accept,1", "b,1,2,110,5,reject,1")
    dataset = reviewed_dataset(tmp_path / "run", file)
    assert dataset.test_patients == {"P2"}
    assert [(xs(c.lesions), c.fully_annotated) for c in dataset.cases] == [
        ([1], False),
        ([], False),
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["a,1,2,3,4,accept,4"], "newer verdicts format 4"),
        (["a,1,2,3,4,maybe,1"], "row 2, column verdict"),
        (["a,1,2,3,4,,1"], "holds no verdict"),
        (["c,1,2,3,4,accept,1"], "'c' is not in"),
        (["a,1,2,3,4,accept,1", "a,1,2,3.1,4,reject,1"], "row 3.*contradicts row 2"),
    ],
)
def test_wrong_verdicts(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        reviewed_dataset(two_scans(tmp_path / "set"), verdicts(tmp_path, *rows))


@pytest.fixture
def run(nodules, ctsieve, read):
    ctsieve("detect scans -o run")
    return open_run("run")


def on_nodule(run, scan_id, verdict, **more):
    found = run.findings(scan_id)
    more = {"scan_key": run.scan_key(scan_id), "reader": "ann"} | more
    return Verdict(scan_id, tuple(found.centres_mm[0].tolist()), verdict, 12, 0.9, **more)


def written(*rows):
    write_rows(rows, Path("verdicts.csv"))
    return read_verdicts("verdicts.csv")


def test_findings_after_verdicts_and_a_fully_read_scan(run):
    rejected = on_nodule(run, "a", "reject")
    outline = Outline(np.ones((2, 3, 4), bool), np.diag([3.0, 3, 3, 1]))
    added = replace(
        rejected,
        centre_mm=(-50, -30, -290),
        verdict="accept",
        added=True,
        measured={"volume_mm3": 648.0, "side": "right"},
        outline=outline_text(outline),
    )
    read = replace(rejected, centre_mm=None, verdict="read")
    given = written(rejected, added, read, on_nodule(run, "b", "unsure"))
    assert run.findings("a").flagged[0]
    found = reviewed_findings(run, "a", given)
    found = found.take(found.flagged)
    assert found.centres_mm.tolist() == [[-50, -30, -290]]
    assert [found.columns[name][0] for name in ("volume_mm3", "side", "added")] == [648, "right", 1]
    assert np.array_equal(found.outlines[0].mask, outline.mask)
    assert reviewed_findings(run, "b", given).flagged[0]
    assert reviewed_findings(run, "a", None).flagged[0]
    for place in ("run", "scans"):
        a, b = reviewed_dataset(place, "verdicts.csv").cases
        assert (a.fully_annotated, xs(a.lesions), len(a.rejected)) == (True, [-50], 1)
        assert (b.fully_annotated, len(b.lesions), len(b.excluded)) == (False, 0, 1)


@pytest.mark.parametrize("version", [1, 2])
def test_verdicts_never_apply_to_another_scan_with_the_same_id(run, ctsieve, version):
    given = written(on_nodule(run, "a", "accept", **({"scan_key": ""} if version == 1 else {})))
    assert reviewed_findings(run, "a", given).columns["verdict"][0] == "accept"
    write_chest(Path("scans/a.nii"), seed=2)
    with pytest.raises(InputError, match="changed since"):
        reviewed_dataset("run", "verdicts.csv")
    ctsieve("detect scans -o other")
    with pytest.raises(InputError, match="another scan"):
        reviewed_findings(open_run("other"), "a", given)
    for place in ("other", "scans")[:version]:
        with pytest.raises(InputError, match="another scan"):
            reviewed_dataset(place, "verdicts.csv")


def test_verdicts_on_other_scans_are_named(run, caplog):
    stray = replace(on_nodule(run, "a", "accept"), scan_id="c", scan_key="another")
    written(stray)
    with pytest.raises(InputError, match="no verdict is on a scan of run"):
        chosen_verdicts(run, "verdicts.csv")
    written(stray, on_nodule(run, "a", "accept"))
    chosen_verdicts(run, "verdicts.csv")
    assert "such as 'c'" in caplog.text


def test_export_applies_the_runs_own_verdicts_and_says_whose(run, caplog):
    def exported(*more):
        words = ["export", "run", "--to", "slicer", "-o", "out", *more]
        return "a.mrk.json: 1 flagged" in CliRunner().invoke(app, words).output

    assert chosen_verdicts(run) is None
    rows = [on_nodule(run, "a", "reject"), on_nodule(run, "b", "accept", reader="bo")]
    write_rows([replace(rows[0], verdict="", time="2020-01-01")], Path("run/verdicts/ann.csv"))
    assert chosen_verdicts(run) is None
    write_rows(rows, Path("run/verdicts/ann.csv"))
    with caplog.at_level("INFO"):
        assert not exported()
    assert "the run's own verdicts, by ann and bo" in caplog.text
    assert exported("--no-verdicts")


def test_an_exams_answers_come_from_all_its_scans_and_the_more_urgent_stands(run):
    def answering(scan_id, reader, **words):
        answers = {f"answer_{name}": word for name, word in words.items()}
        return Verdict(scan_id, None, "", reader=reader, answers=answers)

    given = written(
        answering("a", "ann", category="4A", significant="yes"), answering("b", "bo", category="0")
    )
    assert exam_answers(run, ["b"], given) == ExamAnswers(category="0", readers=("bo",))
    assert exam_answers(run, ["a", "b"], given) == ExamAnswers(
        category="4A", significant=True, disputed=frozenset({"category"}), readers=("ann", "bo")
    )


def test_verdicts_are_checked_against_the_scan(run, caplog, monkeypatch):
    row = on_nodule(run, "a", "accept")
    x, y, z = row.centre_mm
    outside = written(replace(row, centre_mm=(x, y, z + 1000)))
    with pytest.raises(InputError, match="lies outside the scan a"):
        reviewed_findings(run, "a", outside)
    with monkeypatch.context() as patch, pytest.raises(InputError, match="lies outside"):
        patch.setattr("ctsieve.batch.run.read_review", lambda *_, **__: {})  # as in 0.2.0
        reviewed_findings(run, "a", outside)
    for verdict in ("accept", "reject"):
        with pytest.raises(InputError, match="seem to be in RAS"):
            reviewed_findings(
                run, "a", written(replace(row, verdict=verdict, centre_mm=(-x, -y, z)))
            )
    astray = written(replace(row, verdict="reject", centre_mm=(x, y + 20, z)))
    assert reviewed_findings(run, "a", astray).flagged[0]
    assert "1 rejection(s) or correction(s) on a" in caplog.text


def test_verdicts_whose_id_was_changed_find_their_scan_and_a_stray_download_is_named(run, caplog):
    write_rows([replace(on_nodule(run, "a", "reject"), scan_id="7")], Path("run/verdicts/ann.csv"))
    Path("run/verdicts (1).csv").touch()
    assert not reviewed_findings(run, "a", chosen_verdicts(run)).flagged[0]
    assert "'7' to 'a'" in caplog.text and "verdicts (1).csv is not used" in caplog.text


def test_rejections_in_ras_are_refused_without_a_run(tmp_path):
    centres = np.array([(20, 10, 0), (25, -15, 10), (-12, 25, -10), (10, 28, 12)])
    points = np.moveaxis(np.indices((50, 80, 80)), 0, -1)[..., ::-1] - (40, 40, 25)
    inside = (np.linalg.norm(points[..., None, :] - centres, axis=-1) < 4).any(axis=-1)
    affine = np.array([[0, 0, 1, -40], [0, 1, 0, -40], [1, 0, 0, -25], [0, 0, 0, 1.0]])
    scan = Scan(np.where(inside, 30, -820).astype(np.int16), affine, "a")
    uid = read_scan(write_series(scan, tmp_path / "scans/a")).id

    def cases(signs):
        rows = [f"{uid},{x},{y},{z},8,reject,1" for x, y, z in centres * signs]
        return reviewed_dataset(tmp_path / "scans", verdicts(tmp_path, *rows)).cases

    assert len(cases(1)[0].rejected) == 4
    with pytest.raises(InputError, match="in RAS"):
        cases((-1, -1, 1))
