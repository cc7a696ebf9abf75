"""What release 0.2.0 stored opens whole. README.md says what the archive holds."""

import json
from dataclasses import replace

import numpy as np
import pytest

import ctsieve
from ctsieve.batch.export import export_run
from ctsieve.batch.run import open_run
from ctsieve.core.limits import LimitKind
from ctsieve.datasets.layouts import write_dataset
from ctsieve.verdicts.runs import chosen_verdicts, reviewed_findings
from tests.batch.builders import rows_of
from tests.compatibility.archives import assert_same, numbers, unpacked
from tests.compatibility.making import phantom


@pytest.fixture
def home(tmp_path):
    return unpacked("version-2", tmp_path)


@pytest.mark.parametrize("name", ["model", "adapted"])
def test_a_model_and_its_rejection_filter_score_as_they_did(home, name):
    stranger, stored = phantom(7), json.loads((home / "scores.json").read_text())
    scored = ctsieve.load_model(home / name).score(stranger.source, stranger.candidates)
    np.testing.assert_allclose(scored.probabilities, stored[name], rtol=0.01)


def test_an_adapted_model_can_be_adapted_again_and_keeps_its_rejections(home):
    (home / "more.csv").write_text("\n".join((home / "rods.csv").read_text().splitlines()[:2]))
    again = ctsieve.train(
        home / "dataset",
        verdicts=home / "more.csv",
        start_from=home / "adapted",
        output=home / "again",
    )
    stranger, stored = phantom(7), json.loads((home / "scores.json").read_text())
    kept = again.score(stranger.source, stranger.candidates).probabilities / stored["model"]
    assert kept.round(1).tolist() == [1, 1, 0, 0, 1]


@pytest.mark.parametrize("name", ["run", "scored"])
def test_a_run_has_its_findings_its_model_and_the_kinds_of_its_limits(home, name):
    run = open_run(home / name)
    assert (run.version, run.model) == ("0.1.0", ctsieve.load_model(home / "model").id)
    assert len(run.scan_ids) == {"run": 2, "scored": 4}[name]
    for scan_id in run.scan_ids:
        findings = run.findings(scan_id)
        assert_same(findings, numbers(home / name / "findings.csv", scan_id))
        assert [limit.kind for limit in findings.limits] == [LimitKind.SUB_VOLUME]
        assert findings.outlines[0].contains(findings.centres_mm[0])


def test_two_readers_verdicts_keep_their_corrections_additions_and_disputes(home):
    run = open_run(home / "run")
    verdicts, scan_id = chosen_verdicts(run, home / "run"), run.scan_ids[-1]
    found = reviewed_findings(run, scan_id, verdicts)
    assert found.columns["verdict"][[0, 1, -1]].tolist() == ["accept", "disputed", "accept"]
    assert found.columns["mean_axis_mm"][0] == 16
    assert found.columns["added"].nonzero()[0].tolist() == [len(found) - 1]
    assert found.outlines[len(found) - 1].contains((23, 82, 42))
    assert "größer, als gedacht" in [row.comment for row in verdicts.by_scan[scan_id]]


def test_the_run_exports_with_its_verdicts(home):
    exported = export_run(home / "run", to="dicom-seg", output=home / "out", verdicts=home / "run")
    assert [(each.error, each.flagged) for each in exported] == [("", 3), ("", 4)]


def test_a_report_is_renewed_in_the_reports_folder_with_every_row(home):
    wanted = {
        "exams.csv": ("patient_id", "date", "seriesuid", "status", "nodules", "category"),
        "nodules.csv": ("seriesuid", "nodule_id", "coordZ", "mean_axis_mm", "verdict", "category"),
    }

    def tables():
        return [
            [row[column] for column in columns]
            for name, columns in wanted.items()
            for row in rows_of(home / "report" / name)
        ]

    stored, files = tables(), set((home / "report").rglob("*.[hd][tc]m*"))
    asked = {"model": home / "model", "verdicts": home / "run", "dicom_sr": True}
    assert ctsieve.report(home / "run", home / "report", **asked).problems == ()
    assert tables() == stored and len(stored) == 9
    assert len(files) == 4 and all(file.is_file() for file in files)


def test_the_studys_models_give_its_marks_and_its_folder_is_taken_up(home):
    study, dataset = home / "study", ctsieve.read_dataset(home / "dataset")
    models = {row["fold"]: study / row["model"] for row in rows_of(study / "folds.csv")}
    folds = {row["seriesuid"]: f"fold {row['fold']}" for row in rows_of(study / "scans.csv")}
    for case in dataset.cases:
        model = ctsieve.load_model(models[folds[case.id]])
        scored = model.score(case.source, case.candidates, all_views=True, input_scores="ignore")
        stored = numbers(study / "marks/01-default.csv", case.id)
        assert_same(scored.take(scored.probabilities > 0.5), stored[stored[:, 3] > 0.5])
    recipe = model.card.recipe.changed(steps=3)
    ctsieve.run_study(dataset, output=study, recipes=[recipe], folds=2, resamples=0)
    assert all((folder / "card.json").is_file() for folder in models.values())


def test_the_data_set_is_known_as_ours(home):
    case = ctsieve.read_dataset(home / "dataset").cases[3]
    write_dataset(home / "dataset", [replace(case, source=ctsieve.read_scan(case.source))])
    assert [path.name for path in (home / "dataset").glob("*.nii")] == ["scan-3.nii"]
