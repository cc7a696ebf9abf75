"""Sub-volumes in a study: alone, and beside whole scans."""

import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from ctsieve import Dataset, InputError, Marks, load_recipe
from ctsieve.cli.main import app
from ctsieve.datasets.layouts import write_dataset
from ctsieve.study import run_study
from ctsieve.study.evaluator import StudyEvaluator, check_scored, reference_in, unit_of
from ctsieve.study.folds import design_of
from ctsieve.training.data.cache import is_inner
from tests.small_datasets import two_cubes
from tests.study.builders import TINY, ball_case, rows

RECIPE = load_recipe(**TINY | {"experts": 1, "steps": 30, "turns": 1})


def cube(number, **fields):
    """It also has a false candidate and a lesion at its edges."""
    case = ball_case(number, sub_volume=True, cut_from=f"whole-{number}", **fields)
    stray = Marks.of(case.id, [(1, 30, 30)], probabilities=1)
    cut = Marks.of(case.id, [(30, 60, 30)], diameters_mm=6)
    return replace(
        case,
        candidates=Marks.concatenate([case.candidates, stray]),
        lesions=Marks.concatenate([case.lesions, cut]),
    )


@pytest.fixture(autouse=True)
def few_pictures(monkeypatch):
    monkeypatch.setattr("ctsieve.study.report._pictures", lambda _: [])


def test_alone_they_are_the_unit_of_false_positives_and_every_output_says_so(tmp_path):
    write_dataset(tmp_path / "cubes", map(cube, range(5)))
    (tmp_path / "out.txt").write_text("Patient-4\n")
    words = ["study", tmp_path / "cubes", "--task", "lung-nodule", "-o", tmp_path / "study"]
    words += ["--folds", "2", "--leave-out", tmp_path / "out.txt", "--resamples", "10"]
    for key in (*TINY, "experts"):
        words += ["--set", f"{key}={json.dumps(getattr(RECIPE, key))}"]
    result = CliRunner().invoke(app, list(map(str, words)))
    assert "CPM per sub-volume" in result.output, result.exception

    folder = tmp_path / "study"
    assert {row["patient_id"][-1] for row in rows(folder, "scans")} == set("0123")
    assert [row["training_scans"] for row in rows(folder, "folds")] == ["2", "2"]
    (first,) = rows(folder, "tier_one")
    assert (float(first["candidates_per_sub_volume"]), first["lesions"]) == (8, "8")
    # By hand: the lesions that outscore all but 3 false candidates for each of the 4 cubes.
    scores = np.array([ball_case(n).candidates.probabilities for n in range(4)])
    expected = (scores[:, :2] > np.sort(scores[:, 2:], axis=None)[-13]).mean()
    assert float(rows(folder, "summary")[1]["sensitivity_at_3_per_sub_volume"]) == expected
    assert not any("per_scan" in path.read_text() for path in folder.glob("*.csv"))
    assert json.loads((folder / "study.json").read_text())["false_positives_per"] == "sub-volume"
    assert "false positives per scan" not in (folder / "report.html").read_text()


def test_beside_whole_scans_they_add_lesions_but_no_false_positives(tmp_path):
    scans, cubes = Dataset((ball_case(0), ball_case(1))), Dataset((cube(2), cube(3)))
    study = run_study(scans, cubes=cubes, output=tmp_path, recipes=[RECIPE], folds=2, resamples=0)
    matches = study.outcomes[0].test.matches
    assert (study.unit, len(matches.lesions), len(matches.false_scores)) == ("scan", 8, 12)
    assert [fold.card.trained_on.patients for fold in study.outcomes[0].folds] == [2, 2]
    assert {row["cut_from"] for row in rows(tmp_path, "scans")} == {"", "whole-2", "whole-3"}


@pytest.mark.parametrize(("unit", "false"), [("sub-volume", [0.3]), ("scan", [0.3, 0.2])])
def test_a_mark_on_a_lesions_rim_is_false_only_in_a_whole_scan(unit, false):
    case = ball_case(0, sub_volume=unit != "scan")
    # The lesion's radius is 5 mm, and its rim ends at 9.25 mm.
    points = case.lesions.centres_mm[0] + np.outer([4.9, 9.2, 9.3], (1, 0, 0))
    marks = Marks.of(case.id, points, probabilities=[0.1, 0.2, 0.3])
    matches = StudyEvaluator(reference_in(unit, [case], RECIPE), 0, 0).candidates(marks)
    assert (matches.hit_scores.tolist(), matches.false_scores.tolist()) == ([0.1], false)


def test_only_fully_annotated_cases_decide_the_unit():
    partly = ball_case(0, fully_annotated=False)
    assert unit_of([partly, cube(1)]) == "sub-volume"
    with pytest.raises(InputError, match="Add a data set of fully annotated"):
        check_scored([partly, cube(1, fully_annotated=False)], RECIPE)


def test_the_edge_is_3_mm_along_every_axis():
    affine = np.array([[0, 0, 1.0, 5], [0, 1, 0, 0], [3, 0, 0, 0], [0, 0, 0, 1]])
    points = [(8, 3, 3), (7.9, 3, 3), (8, 3, 2.9), (21, 16, 24), (21, 16, 24.1)]
    inner = is_inner(np.array(points), affine, (10, 20, 20))
    assert inner.tolist() == [True, False, False, True, False]


@pytest.mark.parametrize("seed", range(4))
def test_every_fold_gets_its_share_of_the_whole_scans(seed):
    cases = [replace(cube(0), id=f"c{n}", patient_id=f"p{n}", sub_volume=n > 2) for n in range(180)]
    for fold in design_of(Dataset(tuple(cases)), 3, seed).folds:
        assert sum(not case.sub_volume for case in fold.scored) == 1
        assert (len(fold.rescored), fold.rescored[0].sub_volume) == (50, False)


def test_masks_come_along_but_not_those_of_left_out_patients(tmp_path, monkeypatch):
    def plan_of(_dataset, _design, _arms, options, _work, _keys):
        raise LookupError({mask.patient_id for mask in options.masks})

    def masked_patients(*names):
        with pytest.raises(LookupError) as stop:
            run_study(scans, cubes=cubes, output=tmp_path / "study", folds=2, leave_out=names)
        return stop.value.args[0]

    monkeypatch.setattr("ctsieve.study.cross_validation.plan_of", plan_of)
    scans = Dataset(tuple(ball_case(n, candidates=None) for n in range(4)))
    cubes = two_cubes(tmp_path / "cubes")
    assert (masked_patients(), masked_patients("whole")) == ({"P1"}, set())
    with pytest.raises(InputError, match="none of the patients to leave out"):
        masked_patients("nobody")
