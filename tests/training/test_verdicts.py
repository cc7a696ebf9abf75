"""Adapting from verdicts, on a tiny model that takes every bright ball for a lesion."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import ctsieve
from ctsieve import Dataset
from ctsieve.training import stages as pipeline
from tests.training.lesion_sets import QUICK, ball_case

CASES = tuple(ball_case(n) for n in range(4))
CORES_HU = {"metal": 2500, "hollow": -100}


def site_case(number, kind="metal"):
    """The first ball is accepted. The second has another core, and is rejected."""
    case = ball_case(number)
    scan = case.source
    points = scan.to_mm(np.moveaxis(np.indices(scan.hu.shape), 0, -1))
    scan.hu[np.linalg.norm(points - case.lesions.centres_mm[1], axis=-1) < 3] = CORES_HU[kind]
    marks = {"lesions": case.lesions.take([0]), "rejected": case.lesions.take([1])}
    return replace(case, fully_annotated=False, **marks)


def adapt(parent, folder, cases, **options):
    return ctsieve.train(Dataset(tuple(cases)), output=folder, start_from=parent, **options)


def kept(adapted, parent, case):
    """What is left of the probability of the accepted ball, and of the rejected one."""
    points = np.r_[case.lesions.centres_mm, case.rejected.centres_mm]
    after, before = (m.score(case.source, points, all_views=True) for m in (adapted, parent))
    return after.probabilities / before.probabilities


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parent") / "model"
    return ctsieve.train(Dataset(CASES), output=folder, settings=QUICK | {"cross_fit": False})


@pytest.fixture(scope="module")
def adapted(model, tmp_path_factory):
    return adapt(model, tmp_path_factory.mktemp("adapted") / "model", map(site_case, range(10, 16)))


@pytest.mark.parametrize("patient", [10, 20, 21])
def test_the_rejected_kind_falls_in_any_patient_and_lesions_stay(model, adapted, patient):
    lesion, look_alike = kept(adapted, model, site_case(patient))
    assert lesion == 1
    assert look_alike < 0.1


def test_the_networks_and_thresholds_stay_and_the_card_says_what_to_expect(model, adapted):
    card = adapted.card
    assert card.trained_on.started_from == model.hash
    assert all(card.files[n] == model.card.files[n] for n in ("proposer.onnx", "experts.onnx"))
    assert adapted.threshold().threshold == model.threshold().threshold
    assert any("removes 6 of the 6 rejected findings, and 0 of 14" in n for n in card.notes)


def test_a_second_kind_is_learned_and_the_first_is_not_forgotten(model, adapted, tmp_path):
    assert kept(adapted, model, site_case(20, "hollow"))[1] == 1
    twice = adapt(adapted, tmp_path / "model", (site_case(n, "hollow") for n in range(30, 36)))
    for kind in CORES_HU:
        assert kept(twice, model, site_case(20, kind)) == pytest.approx([1, 0], abs=0.1)


def test_a_changed_verdict_replaces_the_earlier_one(model, adapted, tmp_path):
    case = site_case(10)
    turned = replace(case, lesions=case.rejected, rejected=case.rejected.take([]))
    again = adapt(adapted, tmp_path / "model", [turned, site_case(11)])
    assert kept(again, model, case).tolist() == [1, 1]
    assert again.card.validation["rejected"] == 5  # the repeated verdict counts once


def test_rejecting_what_looks_like_any_lesion_harms_none_and_is_said(model, tmp_path):
    cases = [ball_case(n) for n in range(10, 14)]
    cases = [replace(c, fully_annotated=False, rejected=c.lesions.take([1])) for c in cases]
    cases = [replace(c, lesions=c.lesions.take([0])) for c in cases]
    confused = adapt(model, tmp_path / "model", cases)
    assert all(kept(confused, model, case)[0] == 1 for case in cases)
    assert any("expect little change" in note for note in confused.card.notes)


def test_verdicts_overrule_training_lesions_only_if_asked(tmp_path):
    def annotated(case):
        lesions = ctsieve.Marks.concatenate([case.lesions, case.rejected])
        return replace(case, lesions=lesions, rejected=lesions.take([]), fully_annotated=True)

    taught = Dataset((*CASES[:2], *(annotated(site_case(n)) for n in range(4, 8))))
    brief = QUICK | {"cross_fit": False, "steps": 1, "proposer_steps": 1, "experts": 1}
    parent = ctsieve.train(taught, output=tmp_path / "parent", settings=brief)
    for overrule in (False, True):
        cases = map(site_case, range(10, 16))
        adapted = adapt(parent, tmp_path / str(overrule), cases, overrule=overrule)
        lesion, look_alike = kept(adapted, parent, site_case(20))
        assert (lesion, look_alike < 0.1) == (1, overrule)


def test_a_model_without_a_memory_adapts_from_rejections_alone(model, tmp_path):
    folder = shutil.copytree(model.path, tmp_path / "old")
    card = json.loads((folder / "card.json").read_text())
    del card["files"]["memory.npz"]
    (folder / "card.json").write_text(json.dumps(card | {"format_version": 1}))
    cases = [replace(case, lesions=case.lesions.take([])) for case in map(site_case, range(10, 16))]
    adapted = adapt(folder, tmp_path / "model", cases)
    assert kept(adapted, model, site_case(20)) == pytest.approx([1, 0], abs=0.1)
    assert any("exemplars of few lesions" in note for note in adapted.card.notes)


def test_a_model_holds_no_name_of_a_patient(adapted):
    for name in ("memory.npz", "lesson.npz"):
        assert {values.dtype.kind for values in np.load(adapted.path / name).values()} <= {*"if"}


def test_an_adapted_model_does_not_pass_a_low_rate_on(model, tmp_path, monkeypatch):
    def stop(job, _prepared):
        raise KeyboardInterrupt(job.recipe)

    trained = adapt(model, tmp_path / "first", [site_case(10)], settings={"steps": 2})
    assert trained.card.files["experts.onnx"] != model.card.files["experts.onnx"]
    assert trained.card.base_recipe == model.card.recipe
    monkeypatch.setattr(pipeline, "first_tier_of", stop)
    with pytest.raises(KeyboardInterrupt) as stopped:
        adapt(trained, tmp_path / "second", CASES)
    rates = trained.card.recipe.learning_rate, stopped.value.args[0].learning_rate
    assert rates == pytest.approx(model.card.recipe.learning_rate * np.array([0.01, 0.1]))
