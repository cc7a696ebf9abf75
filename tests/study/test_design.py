"""Folds, arms and the names under which results are kept. Nothing is trained here."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ctsieve import Case, Dataset, InputError, Marks, load_recipe
from ctsieve.core.dataset import ScanSource
from ctsieve.datasets.crops import Crop
from ctsieve.study.arms import Arm, arms_of, parse_variations, tier_one_differences
from ctsieve.study.folds import design_of
from ctsieve.study.plan import TrainingOptions, plan_of
from ctsieve.training.data.keys import scan_key
from tests.study.builders import ball_dataset

BALLS = ball_dataset(4)
OPTIONS = TrainingOptions((), None, 0, "cpu")
RECIPE = load_recipe()


def listed(*rows):
    """From (patient, fields) rows. These scans are never opened."""
    lesion = Marks.of("", [(0, 0, 0)])
    cases = (
        Case(f"s{n}", patient, ScanSource(f"s{n}", Path()), **{"lesions": lesion, **fields})
        for n, (patient, fields) in enumerate(rows)
    )
    return Dataset(tuple(cases))


def ids(cases):
    return [case.id for case in cases]


def patients(cases):
    return {case.patient_id for case in cases}


@pytest.mark.parametrize("seed", range(3))
def test_each_scan_is_scored_once_by_a_model_that_never_saw_its_patient(seed):
    dataset = listed(*[(f"p{n % 11}", {}) for n in range(25)])
    design = design_of(dataset, 4, seed)
    assert sorted(ids(design.scored)) == sorted(ids(dataset.cases))
    for fold in design.folds:
        assert not patients(fold.scored) & patients(fold.training)
        assert len(fold.scored) + len(fold.training) == 25
        assert fold.rescored and set(fold.rescored) <= set(fold.training)


def test_every_fold_gets_its_share_of_rare_patients_whatever_their_order():
    dataset = listed(*[(f"p{n}", {} if n < 3 else {"lesions": Marks.empty()}) for n in range(30)])
    design = design_of(dataset, 3, 0)
    assert [sum(len(case.lesions) for case in fold.scored) for fold in design.folds] == [1, 1, 1]
    backwards = design_of(Dataset(dataset.cases[::-1]), 3, 0)
    assert [set(f.scored) for f in backwards.folds] == [set(f.scored) for f in design.folds]


def test_a_patient_in_two_given_folds_is_trained_on_in_neither():
    rows = zip(("twice", "a", "twice", "b", "c"), ("2", "2", "9", "9", "10"), strict=True)
    folds = design_of(listed(*[(patient, {"fold": f}) for patient, f in rows]), "auto", 0).folds
    assert [(fold.name, ids(fold.scored), ids(fold.training)) for fold in folds] == [
        ("2", ["s0", "s1"], ["s3", "s4"]),
        ("9", ["s2", "s3"], ["s1", "s4"]),
        ("10", ["s4"], ["s0", "s1", "s2", "s3"]),
    ]
    assert ids(folds[0].rescored) == ["s3"]


def test_test_patients_are_never_trained_on():
    dataset = listed(("t", {"split": "test"}), ("t", {}), ("a", {}), ("b", {}))
    (fixed,) = design_of(dataset, "auto", 0).folds
    assert (ids(fixed.scored), ids(fixed.training)) == (["s0"], ["s2", "s3"])
    for fold in design_of(dataset, 2, 0).folds:
        assert "t" not in patients(fold.training) | patients(fold.scored)
        assert "t" in patients(fold.held_out)


def test_left_out_patients_are_neither_trained_on_nor_scored():
    dataset = listed(("t", {"split": "test"}), ("u", {"split": "test"}), ("a", {}), ("b", {}))
    (fold,) = design_of(dataset, "auto", 0, {"u", "b"}).folds
    assert (ids(fold.scored), ids(fold.training), ids(fold.rescored)) == (["s0"], ["s2"], ["s2"])
    assert patients(fold.held_out) == {"t", "u", "b"}


@pytest.mark.parametrize(
    ("folds", "message"),
    [
        (1, "at least 2"),
        ("3", "the 2 patients"),
        ("given", "have no fold"),
        ("split", "no scan has the split test"),
        ("five", "Give a number"),
    ],
)
def test_impossible_folds_are_refused(folds, message):
    with pytest.raises(InputError, match=message):
        design_of(listed(("a", {}), ("a", {}), ("b", {})), folds, 0)


def test_variations_take_numbers_words_and_lists():
    assert parse_variations(["experts=3, auto", "scales_mm=[30],[30,45]", "mirror=true,false"]) == {
        "experts": [3, "auto"],
        "scales_mm": [[30], [30, 45]],
        "mirror": [True, False],
    }
    with pytest.raises(InputError, match="each field once"):
        parse_variations(["experts"])


def arms(recipes, vary=None, by_group=False, **settings):
    return arms_of("lung-nodule", recipes, settings=settings, vary=vary or {}, by_group=by_group)


def test_every_recipe_meets_every_value():
    found = arms(["eun-ae", "eun-r"], {"experts": [3, 7]}, steps=5)
    assert [(arm.name, arm.recipe.experts, arm.recipe.steps) for arm in found] == [
        ("eun-ae experts=3", 3, 5),
        ("eun-ae experts=7", 7, 5),
        ("eun-r experts=3", 3, 5),
        ("eun-r experts=7", 7, 5),
    ]
    assert not tier_one_differences(found)
    assert tier_one_differences(arms(["eun-ae"], {"max_candidates": [5, 9]})) == ["max_candidates"]


@pytest.mark.parametrize(
    ("recipes", "vary", "message"),
    [
        (["eun-s", "eun-s"], {}, "both called eun-s"),
        (["default"], {"hit_radius_mm": [5, 15]}, "not be comparable"),
        (["default"], {"expert": [2]}, "is it experts"),
        (["default"], {"steps": range(1, 100)}, "Give 1 to 64"),
    ],
)
def test_arms_that_cannot_be_compared_are_refused(recipes, vary, message):
    with pytest.raises(InputError, match=message):
        arms(recipes, vary)


def plan(dataset=BALLS, some=None, options=OPTIONS):
    with tempfile.TemporaryDirectory() as notes:
        keys = {case.id: scan_key(case, Path(notes)) for case in dataset.cases}
    design = design_of(dataset, 2, 0)
    return plan_of(dataset, design, some or [Arm(RECIPE)], options, Path("work"), keys)


def results(*arguments, **options):
    made = plan(*arguments, **options)
    return {
        made.scores_path(fit, case) for fit in made.fits for case in fit.training_set.fold.scored
    }


def test_train_is_told_which_patients_to_keep_out_even_from_another_group():
    dataset = ball_dataset(8)
    made = plan(dataset, arms(["default"], by_group=True))
    assert len(made.fits) == 6
    for fit in made.fits:
        given = fit.training_set.dataset
        (whole,) = (fold for fold in made.design.folds if fold.name == fit.training_set.fold.name)
        assert given.test_patients == patients(whole.scored)
        groups = {case.group for case in given.cases if case.split != "test"}
        assert groups == ({fit.training_set.group} if fit.arm.separate else {"chest", "abdomen"})


def test_recipes_share_a_working_folder_within_a_fold_only():
    fits = plan(some=arms(["eun-ae", "roth-2d"])).fits
    assert len({fit.training_set.work for fit in fits}) == 2
    assert len({(fit.training_set.fold.name, fit.training_set.work) for fit in fits}) == 2
    assert results() < results(some=[Arm(RECIPE), *arms(["eun-s"])])


def test_any_change_of_input_makes_new_results(tmp_path, monkeypatch):
    before, first = results(), BALLS.cases[0]
    assert before == results(ball_dataset(4))
    assert not before & results(some=[Arm(RECIPE.changed(steps=7))])
    assert not before & results(options=replace(OPTIONS, minutes=1))
    assert not before & results(options=replace(OPTIONS, seed=1))

    def kept(**fields):
        return len(before & results(Dataset((replace(first, **fields), *BALLS.cases[1:]))))

    # The other fold trains on this scan. Its own fold only scores it, next to one more.
    hu = first.source.hu.copy()
    hu[0, 0, 0] += 1
    assert kept(source=replace(first.source, hu=hu)) == 1
    assert kept(candidates=first.candidates.take(slice(5))) == 1
    assert kept(lesions=first.lesions.take([0])) == 2

    monkeypatch.chdir(tmp_path)
    image = tmp_path / "crop.nii"
    blending = replace(OPTIONS, crops=(Crop("p", "s", np.zeros(3), 5, image, image),))
    image.write_text("one")
    with_crop = results(options=blending)
    image.write_text("two")
    assert not with_crop & (before | results(options=blending))
    monkeypatch.setattr("ctsieve.study.plan.code_key", lambda: "another version")
    assert not before & results()


def test_a_fold_that_cannot_be_trained_is_refused_before_any_is():
    healthy = (replace(case, lesions=Marks.empty(), group="") for case in BALLS.cases[1:])
    dataset = Dataset((BALLS.cases[0], *healthy))
    with pytest.raises(InputError, match="leaves no lesion to train on"):
        plan(dataset)
    with pytest.raises(InputError, match="one for every scan"):
        plan(dataset, arms(["default"], by_group=True))
