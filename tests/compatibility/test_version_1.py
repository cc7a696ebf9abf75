"""What the first release stored opens whole. README.md says what the archive holds."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import ctsieve
from ctsieve.batch.detect import run_scans
from ctsieve.batch.export import export_run
from ctsieve.batch.merge import merge_runs
from ctsieve.batch.options import RunOptions
from ctsieve.batch.run import open_run
from ctsieve.datasets.layouts import write_dataset
from ctsieve.review.dataset import reviewed_dataset
from ctsieve.store.folders import training_folder
from tests.batch.builders import rows_of
from tests.compatibility.archives import assert_same, numbers, unpacked

IDS = tuple(f"scan-{number}" for number in range(5))
CLEAR = 0.001  # below this, scores tie, and rounding decides their order


@pytest.fixture
def home(tmp_path):
    return unpacked("version-1", tmp_path)


def test_the_model_detects_and_scores_as_it_did(home):
    model = ctsieve.load_model(home / "model")
    assert model.hash == open_run(home / "run").info["model_hash"]
    for case in ctsieve.read_dataset(home / "dataset").cases[::4]:
        scan = ctsieve.read_scan(case.source)
        found = model.detect(scan, fp_per_scan=8)
        stored = numbers(home / "run/findings.csv", case.id, least=CLEAR)
        assert len(stored) == 4
        assert_same(found.take(found.probabilities >= CLEAR), stored)
        assert_same(
            model.score(scan, case.candidates, input_scores="ignore"),
            numbers(home / "merged/scored.csv", case.id),
        )


def test_the_model_learns_from_the_verdicts_on_the_run(home):
    parent = ctsieve.load_model(home / "model")
    adapted = ctsieve.train(
        home / "run", verdicts=home / "verdicts.csv", start_from=parent, output=home / "adapted"
    )
    assert adapted.card.trained_on.started_from == parent.hash
    assert adapted.card.trained_on.scans == 2  # the third with a verdict is a test scan
    case = reviewed_dataset(home / "run", home / "verdicts.csv").cases[0]
    scan = ctsieve.read_scan(case.source)
    accepted, rejected = (
        adapted.score(scan, marks).probabilities / parent.score(scan, marks).probabilities
        for marks in (case.lesions, case.rejected)
    )
    assert accepted.tolist() == [1] * len(case.lesions)
    assert rejected.max() < 0.1


def test_the_model_can_be_fine_tuned_in_both_tiers(home):
    cases = ctsieve.read_dataset(home / "dataset").cases
    dataset = ctsieve.Dataset(tuple(replace(case, candidates=None) for case in cases))
    parent, brief = ctsieve.load_model(home / "model"), {"proposer_steps": 3, "steps": 3}
    tuned = ctsieve.train(dataset, start_from=parent, settings=brief, output=home / "tuned")
    assert tuned.card.files["proposer.onnx"] != parent.card.files["proposer.onnx"]
    # Three steps from nothing would find nothing, so the stored weights were taken up.
    best = tuned.detect(ctsieve.read_scan(cases[4].source)).centres_mm[:2]
    apart_mm = np.linalg.norm(best[:, None] - cases[4].lesions.centres_mm, axis=-1)
    assert apart_mm.min(axis=0).max() < 3


def test_the_run_has_its_findings_outlines_and_scans(home):
    run = open_run(home / "run")
    assert run.scan_ids == IDS
    for scan_id in IDS:
        findings = run.findings(scan_id)
        assert_same(findings, numbers(home / "run/findings.csv", scan_id))
        outline = findings.outlines[0]
        middle_mm = (outline.affine @ [*np.argwhere(outline.mask).mean(axis=0), 1])[:3]
        np.testing.assert_allclose(middle_mm, findings.centres_mm[0], atol=1)
        assert run.read_scan(scan_id).sample(middle_mm) == pytest.approx(200)


def test_the_run_exports(home):
    flagged = [row["flagged"] for row in rows_of(home / "dicom-run/findings.csv")].count("True")
    markups, report, outlines = (
        next(export_run(home / "dicom-run", to=to, output=home / "exports")).path
        for to in ("slicer", "dicom-sr", "dicom-seg")
    )
    points = [p["position"] for p in json.loads(markups.read_text())["markups"][0]["controlPoints"]]
    stored = numbers(home / "dicom-run/findings.csv")[:flagged, :3]
    np.testing.assert_allclose(points, stored, atol=0.002)
    hd = pytest.importorskip("highdicom")
    assert len(hd.sr.srread(report).content.get_planar_roi_measurement_groups()) == flagged
    assert hd.seg.segread(outlines).number_of_segments == flagged


def test_the_run_evaluates_as_it_did(home):
    reference = {"annotations": home / "dataset/annotations.csv", "scans": home / "dataset"}
    figures = ctsieve.evaluate(home / "run", **reference, resamples=0).as_dict()
    stored = json.loads((home / "evaluation.json").read_text())
    assert {name: figures[name] for name in stored} == stored


def test_the_shards_merge_as_they_did(home, caplog):
    merge_runs([home / "shard-1", home / "shard-2"], home / "again")
    for name in ("findings.csv", "scored.csv"):
        stored, again = rows_of(home / "merged" / name), rows_of(home / "again" / name)
        assert [{column: row[column] for column in stored[0]} for row in again] == stored
    assert not caplog.text  # as there would be of pictures that the page cannot show


def test_the_run_can_be_continued_and_its_page_keeps_its_verdicts(home):
    key = json.loads((home / "run/ctsieve-work/claim.json").read_text())["key"]
    stored = numbers(home / "run/findings.csv", "scan-0", least=CLEAR)
    options = RunOptions(model=home / "model", fp_per_scan=8)
    assert not run_scans([home / "dataset", home / "dicom"], home / "run", options).failed
    run = open_run(home / "run")
    assert set(run.scan_ids) == {*IDS, *open_run(home / "dicom-run").scan_ids}
    assert_same(run.findings("scan-0").take(slice(len(stored))), stored)
    assert key in (home / "run/report.html").read_text(encoding="utf-8")


def test_the_verdicts_load_with_their_patients(home):
    cases = reviewed_dataset(home / "run", home / "verdicts.csv").cases
    assert [(case.patient_id, case.split) for case in cases] == [
        ("patient-0", ""),
        ("patient-1", ""),
        ("patient-4", "test"),
    ]
    for case in cases:
        marks = ctsieve.Marks.concatenate([case.lesions, case.rejected])
        assert marks.centres_mm.tolist() == numbers(home / "verdicts.csv", case.id)[:, :3].tolist()


def test_the_studys_marks_and_models_give_its_figures(home):
    study, marks = home / "study", home / "study/marks/01-default.csv"
    cases = ctsieve.read_dataset(home / "dataset").cases[:4]
    lesions = ctsieve.Marks.concatenate(case.lesions for case in cases)
    result = ctsieve.evaluate(marks, lesions, scans=study / "scans.csv", resamples=0)
    assert result.cpm == pytest.approx(float(rows_of(study / "summary.csv")[0]["cpm"]))
    models = {row["fold"]: study / row["model"] for row in rows_of(study / "folds.csv")}
    folds = {row["seriesuid"]: f"fold {row['fold']}" for row in rows_of(study / "scans.csv")}
    for case in cases:
        model, scan = ctsieve.load_model(models[folds[case.id]]), ctsieve.read_scan(case.source)
        assert_same(
            model.score(scan, case.candidates, all_views=True, input_scores="ignore"),
            numbers(marks, case.id),
        )


def test_a_study_goes_on_in_the_studys_folder(home):
    cases = ctsieve.read_dataset(home / "dataset").cases[:4]
    dataset = ctsieve.Dataset(tuple(replace(case, split="") for case in cases))
    earlier = [home / "study" / row["model"] for row in rows_of(home / "study/folds.csv")]
    recipe = ctsieve.load_model(earlier[0]).card.recipe.changed(steps=3)
    ctsieve.run_study(dataset, output=home / "study", recipes=[recipe], folds=2, resamples=0)
    assert [row["steps"] for row in rows_of(home / "study/folds.csv")] == ["3", "3"]
    assert all((model / "card.json").is_file() for model in earlier)


def test_a_trainings_working_folder_is_known_as_ours(home):
    work = shutil.copytree(next(home.rglob("ctsieve-training")).parent, home / "model.work")
    with training_folder(work, keep=False):
        assert list(work.rglob("*.onnx"))
    assert not work.exists()


def test_the_data_set_reads_and_can_be_written_again(home):
    cases = ctsieve.read_dataset(home / "dataset").cases
    assert [(case.id, len(case.lesions), len(case.candidates)) for case in cases] == [
        (scan_id, 2, 5) for scan_id in IDS
    ]
    kept = replace(cases[4], source=ctsieve.read_scan(cases[4].source), candidates=None)
    write_dataset(home / "dataset", [kept])
    names = {path.name for path in (home / "dataset").glob("[!.]*")}
    assert names == {"scans.csv", "annotations.csv", "scan-4.nii"}
    (again,) = ctsieve.read_dataset(home / "dataset").cases
    assert (again.patient_id, again.split) == ("patient-4", "test")
    np.testing.assert_array_equal(ctsieve.read_scan(again.source).hu, kept.source.hu)
