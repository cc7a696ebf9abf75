import numpy as np
import pytest
from scipy.special import expit

from ctsieve import InputError, Marks
from ctsieve.model.fusion import FittedFusion, VotingFusion
from ctsieve.model.incoming import incoming_logits, read_incoming, scale_of

LOGITS = np.array([-3.0, -1, 0.5, 2, 6, 1, -2, 4, -2.5, 0])
THRESHOLD = 0.07
VOTE = VotingFusion(threshold=THRESHOLD).probability


def marks(scores, scans="aabbccddee"):
    return Marks.of(list(scans[: len(scores)]), np.zeros((len(scores), 3)), probabilities=scores)


@pytest.mark.parametrize(
    ("scores", "scale"),
    [(expit(LOGITS), "probability"), (100 * expit(LOGITS), "percent"), (LOGITS, "logit")],
)
def test_the_usual_scales_give_the_same_log_odds_for_any_part_of_a_list(scores, scale):
    assert read_incoming(marks(scores)) == (scale, pytest.approx(LOGITS))
    assert read_incoming(marks(scores[:4])) == (scale, pytest.approx(LOGITS[:4]))


@pytest.mark.parametrize(
    "scores",
    [
        LOGITS.argsort().argsort() + 50.0,
        1000 * LOGITS,
        LOGITS + 4,
        LOGITS - 7,
        0.5 + LOGITS / 100,
        expit(LOGITS) / 100,
    ],
)
def test_any_other_scale_counts_by_its_order_and_that_is_said(scores, caplog):
    expected = incoming_logits(marks(LOGITS), "order")
    assert read_incoming(marks(scores)) == ("order", pytest.approx(expected))
    assert "depends on the whole list" in caplog.text
    assert expected.argsort().tolist() == LOGITS.argsort().tolist()
    assert incoming_logits(marks(-scores), "reversed") == pytest.approx(expected)


@pytest.mark.parametrize("score", [1.0, 0.0, 7.0, np.nan])
def test_constant_or_missing_scores_say_nothing(score):
    assert np.isnan(read_incoming(marks([score] * 4))[1]).all()


def test_ties_stay_ties_and_gaps_stay_gaps():
    first, gap, second, low = incoming_logits(marks([300, np.nan, 300, 2]), "order")
    assert first == second > low
    assert np.isnan(gap)


def test_a_wrong_scale_is_refused():
    with pytest.raises(InputError, match="-3 is no probability"):
        read_incoming(marks(LOGITS), "probability")
    with pytest.raises(InputError, match="choose auto"):
        scale_of(marks(LOGITS), "odds")


def test_without_training_neither_score_can_lower_a_mark_by_rising():
    own, theirs = np.meshgrid(expit(np.linspace(-14, 8, 90)), np.linspace(-25, 25, 201))
    both = VOTE(own.ravel(), theirs.ravel()).reshape(own.shape)
    assert (np.diff(both, axis=0) > 0).all()
    assert (np.diff(both, axis=1) > 0).all()


def test_without_training_a_clear_verdict_of_either_side_stands():
    own, theirs = np.array([0.9, 1e-3, 1e-4, 0.03]), np.array([-8, 9, 1, np.nan])
    clear_to_us, clear_to_them, dismissed, unscored = VOTE(own, theirs)
    assert clear_to_them > clear_to_us > THRESHOLD > dismissed
    assert unscored == 0.03


def test_a_score_without_weight_changes_nothing():
    own = expit(LOGITS[::-1])
    only_theirs = FittedFusion(model_weight=0, incoming_weight=1, intercept=-2).probability(
        own, LOGITS
    )
    assert only_theirs.argsort().tolist() == LOGITS.argsort().tolist()
    only_ours = FittedFusion(model_weight=1, incoming_weight=0, intercept=-2).probability(
        own, LOGITS
    )
    assert only_ours.tolist() == own.tolist()
