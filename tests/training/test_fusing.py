from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

import ctsieve
from ctsieve import Case, Dataset, Marks
from ctsieve.core.findings import INCOMING
from ctsieve.model.fusion import VotingFusion
from ctsieve.training.data.cache import StoredScan
from ctsieve.training.fusing import compared_with_incoming, fit_fusion
from ctsieve.training.held_out import HeldOut
from tests.training.lesion_sets import QUICK, ball_case

RECIPE = ctsieve.load_recipe()
VOTE = VotingFusion(threshold=0.07)
PLACES = np.arange(30)[:, None] * np.array([20.0, 0, 0])


def scans(count, *, ours, theirs, seed=0):
    """Each has one lesion among 30 marks, which either score sets apart by so many deviations."""
    rng, is_lesion, result = np.random.default_rng(seed), np.arange(len(PLACES)) == 0, []
    for name in map(str, range(count)):
        own, incoming = (2 * (rng.normal(size=30) + apart * is_lesion) for apart in (ours, theirs))
        columns = {INCOMING: incoming, "weight": 1.0}
        marks = Marks.of(name, PLACES, probabilities=expit(own - 7), columns=columns)
        case = Case(name, name, None, Marks.of(name, PLACES[:1], diameters_mm=10))
        result.append(HeldOut(StoredScan(case, Path(), {}, {}, 0, None, ""), marks))
    return result


def judged(fusion, held_out):
    return compared_with_incoming([each.fused(fusion) for each in held_out], RECIPE, fusion)


@pytest.mark.parametrize("earlier", [None, VOTE])
@pytest.mark.parametrize("count", [4, 40])
def test_a_useless_tier_two_gets_no_weight_and_that_is_said(count, earlier):
    fusion = fit_fusion(scans(count, ours=0, theirs=2.5), RECIPE, earlier=earlier, unseen=True)
    figures, verdict = judged(fusion, scans(20, ours=0, theirs=2.5, seed=1))
    assert (fusion.model_weight, figures["gain"]) == (0, 0)
    assert verdict.startswith("No gain")


@pytest.mark.parametrize("theirs", [2, 0, -2])
def test_a_useful_one_gains_on_other_patients_whatever_the_incoming_scores_are_worth(theirs):
    fusion = fit_fusion(scans(40, ours=2.5, theirs=theirs), RECIPE, earlier=None, unseen=True)
    figures, verdict = judged(fusion, scans(60, ours=2.5, theirs=theirs, seed=1))
    assert figures["gain"] > 0.1
    assert figures["fused_cpm"] > 0.65
    assert verdict.startswith("A gain")
    assert not theirs or np.sign(fusion.incoming_weight) == np.sign(theirs)


def test_scores_on_the_training_scans_earn_no_weight():
    fusion = fit_fusion(scans(40, ours=5, theirs=1), RECIPE, earlier=None, unseen=False)
    assert fusion.model_weight == 0


def test_few_lesions_are_too_little_to_tell():
    held_out = scans(4, ours=5, theirs=1)
    assert fit_fusion(held_out[:2], RECIPE, earlier=VOTE, unseen=True) is None
    fusion = fit_fusion(held_out, RECIPE, earlier=VOTE, unseen=True)
    assert judged(fusion, held_out)[1].startswith("Too little data")


def test_few_lesions_replace_the_earlier_rule_only_if_it_is_clearly_wrong():
    assert fit_fusion(scans(8, ours=3, theirs=3), RECIPE, earlier=VOTE, unseen=True) is VOTE
    inverted = fit_fusion(scans(8, ours=3, theirs=-3), RECIPE, earlier=VOTE, unseen=True)
    assert inverted.incoming_weight < 0


def listed(case):
    """With a perfect detector's list, of which one mark lies beyond the last slice."""
    points = case.source.to_mm([(z, 54, 36) for z in (5, 12, 19, 26, 45)])
    scores = np.r_[np.linspace(0.1, 0.4, 5), 0.8, 0.9]
    marks = Marks.of(case.id, [*points, *case.lesions.centres_mm], probabilities=scores)
    return replace(case, candidates=marks)


def test_a_brief_training_keeps_the_order_of_a_perfect_detector(tmp_path):
    dataset = Dataset(tuple(listed(ball_case(n)) for n in range(4)))
    model = ctsieve.train(dataset, output=tmp_path / "model", settings=QUICK | {"steps": 1})
    case = listed(ball_case(9))
    scored = model.score(case.source, case.candidates)
    assert (np.diff(scored.probabilities) > 0).all()
    assert scored.flagged[-2:].all()
    assert model.card.notes[-1].startswith("No gain")


def test_a_list_of_lung_candidates_starts_from_the_bundled_model(tmp_path):
    dataset = Dataset(tuple(listed(ball_case(n)) for n in range(2)))
    model, bundled = ctsieve.train(dataset, output=tmp_path / "model"), ctsieve.load_model()
    assert model.card.trained_on.started_from == bundled.hash
    assert model.card.files["experts.onnx"] == bundled.card.files["experts.onnx"]
    assert "too little data" in model.card.notes[-1].lower()
