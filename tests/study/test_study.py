"""One tiny study, trained for real, and what running it again does."""

import json
import re
import shutil

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from ctsieve import CtsieveError, InputError, Marks, evaluate, load_model, load_recipe, read_marks
from ctsieve.cli.main import app
from ctsieve.datasets.layouts import write_dataset
from ctsieve.study import run_study
from ctsieve.study.folder import TABLES
from ctsieve.study.scoring import scan_scores
from ctsieve.training.data import preparation
from tests.batch.processes import dask_cluster
from tests.study.builders import TINY, ball_dataset, rows

DATASET = ball_dataset(8, name="<script>balls</script>")
RECIPE = load_recipe(**TINY)
OPTIONS = {"recipes": [RECIPE], "folds": 2, "resamples": 30}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return run_study(DATASET, output=tmp_path_factory.mktemp("study"), by_group=True, **OPTIONS)


@pytest.fixture
def again(study, tmp_path, monkeypatch):
    """A copy of the finished study, in which any further training fails."""

    def refuse(*_, **__):
        raise RuntimeError("out of memory")

    monkeypatch.setattr("ctsieve.study.fitting.run_job", refuse)
    monkeypatch.setattr("ctsieve.study.report._pictures", lambda _: [])
    return shutil.copytree(study.folder, tmp_path / "copy")


def test_tier_two_beats_a_tier_one_that_guesses(study):
    cpm = {row["recipe"]: float(row["cpm"]) for row in rows(study.folder, "summary")}
    assert list(cpm) == ["default", "default, trained per group", "tier one"]
    assert cpm["default"] > 0.9 > 0.7 > cpm["tier one"]
    assert rows(study.folder, "tier_one")[0]["reached"] == "16"


def test_a_study_whose_time_trains_nothing_gives_no_figures(tmp_path, monkeypatch):
    monkeypatch.setattr("ctsieve.training.budget.LEAST_SECONDS", 1e-6)
    with pytest.raises(CtsieveError, match=r"had 1 training step.*--minutes"):
        run_study(DATASET, output=tmp_path, minutes=1e-4, **OPTIONS)
    assert not (tmp_path / "report.html").exists()


def test_more_minutes_go_on_from_the_same_checkpoints_and_fewer_do_not(tmp_path, monkeypatch):
    def train(job, *_, **__):
        earlier.append(sorted(path.stem for path in job.work.glob("*.npz")))
        (job.work / f"{job.budget.seconds / 60:g}.npz").touch()
        raise RuntimeError("stopped")

    monkeypatch.setattr("ctsieve.study.fitting.run_job", train)
    earlier = []
    for minutes in (2, 5, 3):
        with pytest.raises(CtsieveError, match="stopped"):
            run_study(DATASET, output=tmp_path, minutes=minutes, **OPTIONS)
    assert earlier == [[], [], ["2"], ["2"], [], []]


def test_a_study_on_dask_gives_the_same_figures(study, tmp_path):
    with dask_cluster(tmp_path, 2) as (scheduler, _, _):
        there = run_study(DATASET, output=tmp_path / "study", scheduler=scheduler, **OPTIONS)
    cpms = [float(rows(each.folder, "summary")[0]["cpm"]) for each in (there, study)]
    assert cpms[0] == pytest.approx(cpms[1], abs=0.1)


def test_evaluate_gives_the_reports_figures_from_its_files(study):
    lesions = Marks.concatenate(case.lesions for case in DATASET.cases)
    info = json.loads((study.folder / "study.json").read_text())
    for row in info["summary"][:2]:
        marks = study.folder / info["marks"][row["recipe"]]
        result = evaluate(marks, lesions, scans=study.folder / "scans.csv", resamples=30)
        assert (result.cpm, *result.cpm_interval) == pytest.approx(
            (row["cpm"], row["cpm_lower"], row["cpm_upper"])
        )


def test_marks_come_from_the_model_of_their_own_fold(study):
    marks = read_marks(study.folder / "marks/01-default.csv").by_scan()
    fold_of = {row["seriesuid"]: f"fold {row['fold']}" for row in rows(study.folder, "scans")}
    for row in rows(study.folder, "folds")[:2]:
        model = load_model(study.folder / row["model"])
        assert model.card.trained_on.patients == 4
        case = next(case for case in DATASET.cases if fold_of[case.id] == row["fold"])
        expected = model.score(case.source, case.candidates.centres_mm).probabilities
        assert marks[case.id].probabilities == pytest.approx(expected)


def test_the_curve_over_views_takes_the_first_views(study):
    model, case = load_model(study.plan.fits[0].model), DATASET.cases[0]
    survey = model.survey(case.source)
    parts, by_expert = scan_scores(model, case.source, survey, case.candidates, ranked=False)
    first = model.view_probabilities(case.source, case.candidates)[:, 0].mean(axis=1)
    assert list(parts)[-3:] == ["views_1", "views_2", "views_3"]
    expected = model.card.calibration.probability(first.astype(float), np.zeros(len(first)))
    assert parts["views_1"].probabilities == pytest.approx(expected, rel=1e-4)
    each = model.view_probabilities(case.source, case.candidates).mean(axis=1)
    np.testing.assert_allclose(by_expert, each, rtol=1e-4)


def test_each_expert_is_judged_alone(study):
    fold = study.outcomes[0].folds[0]
    model, cases = load_model(fold.fit.model), fold.fit.training_set.fold.scored
    second = np.array([model.view_probabilities(c.source, c.candidates)[..., 1] for c in cases])
    accepted, row = second.mean(axis=2) > 0.5, rows(study.folder, "categories")[1]
    assert float(row["true_accepted"]) == pytest.approx(accepted[:, :2].mean())
    assert float(row["false_accepted"]) == pytest.approx(accepted[:, 2:].mean())


def test_separate_training_is_set_against_joint_training_in_each_group(study):
    scans = [(row["fold"], row["training_scans"]) for row in rows(study.folder, "folds")]
    assert {("fold 1", "4"), ("fold 1, chest", "2"), ("fold 2, abdomen", "2")} <= set(scans)
    joint, separate = rows(study.folder, "groups")[:2]
    assert (joint["group"], separate["group"], joint["lesions"]) == ("abdomen", "abdomen", "8")
    assert float(separate["minus_joint"]) == pytest.approx(
        float(separate["cpm"]) - float(joint["cpm"])
    )


def test_the_page_is_whole_offline_and_keeps_names_as_text(study):
    page = (study.folder / "report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;balls" in page
    assert all(source.startswith("data:") for source in re.findall(r'src="([^"]*)', page))
    links = {link for link in re.findall(r'href="([^"]*)', page) if not link.startswith("#")}
    assert {f"{name}.csv" for name in TABLES} <= links
    assert all((study.folder / link).is_file() for link in links)
    captions = " ".join(re.findall(r"<figcaption>([^<]*)", page))
    for figure in ("95% bands", "over N", "over K", "Gallery", "t-SNE", "reconstructions", "chest"):
        assert figure in captions


def test_a_second_run_scores_only_what_is_missing_and_drops_old_tables(study, again):
    fit = study.plan.fits[0]
    lost, *others = sorted((again / fit.folder.relative_to(study.folder) / "scores").iterdir())
    lost.unlink()
    times = [path.stat().st_mtime_ns for path in others]
    second = run_study(DATASET, output=again, **OPTIONS)
    assert not second.failures
    assert second.outcomes[0].test.cpm == study.outcomes[0].test.cpm
    assert lost.exists() and times == [path.stat().st_mtime_ns for path in others]
    assert [path.name for path in (again / "marks").iterdir()] == ["01-default.csv"]


def test_a_cut_file_of_scores_is_named(study, again):
    path = next((again / study.plan.fits[0].folder.relative_to(study.folder) / "scores").iterdir())
    path.write_bytes(path.read_bytes()[:99])
    with pytest.raises(InputError, match=f"{path.name}: is missing or damaged"):
        run_study(DATASET, output=again, **OPTIONS)


def test_a_recipe_that_fails_is_named_and_costs_the_others_nothing(again):
    recipes = [RECIPE.changed(name="huge"), RECIPE]
    second = run_study(DATASET, output=again, **OPTIONS | {"recipes": recipes})
    assert second.failures == {"huge": "fold 1: RuntimeError: out of memory"}
    assert [outcome.arm.name for outcome in second.outcomes] == ["default"]
    assert "huge failed and is left out" in (again / "report.html").read_text()


def test_a_changed_study_that_fails_leaves_no_old_report(again, tmp_path):
    write_dataset(tmp_path / "data", DATASET.cases)
    words = ["study", str(tmp_path / "data"), "--task", "lung-nodule", "-o", str(again)]
    result = CliRunner().invoke(app, [*words, "--folds", "2", "--vary", "experts=2,auto"])
    assert "default experts=auto: fold 1: RuntimeError" in str(result.exception)
    assert not (again / "report.html").exists()


def test_a_folder_with_someone_elses_files_is_refused(tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(InputError, match="Choose another folder"):
        run_study(DATASET, output=tmp_path, **OPTIONS)
    assert [path.name for path in tmp_path.iterdir()] == ["summary.csv"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA is present")
def test_a_missing_gpu_stops_a_study_before_any_work(tmp_path):
    with pytest.raises(InputError, match="no CUDA device"):
        run_study(DATASET, output=tmp_path / "study", device="cuda", **OPTIONS)
    assert not (tmp_path / "study").exists()


def test_each_scan_is_stored_once_and_a_faulty_one_is_named_in_the_report(tmp_path, monkeypatch):
    stored, store = [], preparation.store_scan
    monkeypatch.setattr("ctsieve.study.report._pictures", lambda _: [])
    monkeypatch.setattr(
        preparation, "store_scan", lambda scan, *a, **k: stored.append(1) or store(scan, *a, **k)
    )
    write_dataset(tmp_path / "data", ball_dataset(10).cases)
    broken = min((tmp_path / "data").rglob("*.nii"))
    broken.write_bytes(broken.read_bytes()[:900])
    options = OPTIONS | {"recipes": [RECIPE.changed(steps=2), "eun-s"], "settings": {"steps": 2}}
    done = run_study(tmp_path / "data", output=tmp_path / "study", **options)
    name = broken.name.removesuffix(".nii")
    assert not done.failures and len(stored) == 9
    assert f"no figure counts their lesions: {name}." in (done.folder / "report.html").read_text()
    assert name not in {row["seriesuid"] for row in rows(done.folder, "scans")}
    assert not list(done.folder.rglob("index.json"))
