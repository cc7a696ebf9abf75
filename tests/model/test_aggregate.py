import numpy as np
from scipy.special import expit

from ctsieve.model.aggregate import SeenViews, StoppingRule, aggregate

RNG = np.random.default_rng(0)
LOGITS = RNG.normal(-5, 3, (400, 1, 1)) + RNG.normal(0, 0.7, (400, 100, 1)) + RNG.normal(0, 0.3, 3)
TABLE = expit(LOGITS)
THRESHOLDS = [0.1, 0.3, 0.6]
SETTLE = StoppingRule(lambda rows, means: means, THRESHOLDS[0], 0.3)


def scorer(rows, span):
    return TABLE[rows, span]


def test_the_score_is_the_mean_over_views_and_experts():
    scores = aggregate(scorer, 400, 100)
    assert np.allclose(scores.means, TABLE.mean(axis=(1, 2)))
    assert np.allclose(scores.spread_views, TABLE.mean(axis=2).std(axis=1))
    assert np.allclose(scores.spread_experts, TABLE.mean(axis=1).std(axis=1))


def test_adaptive_views_flag_the_same_with_fewer_views():
    quick, plain = aggregate(scorer, 400, 100, settle=SETTLE), TABLE.mean(axis=(1, 2))
    assert np.array_equal(quick.means >= SETTLE.default, plain >= SETTLE.default)
    moved = (quick.means[:, None] >= THRESHOLDS) != (plain[:, None] >= THRESHOLDS)
    assert np.allclose((plain[:, None] / THRESHOLDS)[moved], 1, atol=0.1)
    assert np.abs(quick.means - plain)[plain > 0.1].max() < 0.03
    assert quick.views.mean() < 25


def test_remembered_views_give_the_same_scores_and_are_computed_once():
    computed = np.zeros(TABLE.shape[:2], int)

    def counting(rows, span):
        computed[rows, span] += 1
        return scorer(rows, span)

    caching = SeenViews(400, 100).caching(counting)
    for views, settle in ((5, None), (100, SETTLE), (20, None), (100, None)):
        again, fresh = (aggregate(s, 400, views, settle=settle) for s in (caching, scorer))
        assert np.allclose(again.means, fresh.means)
    assert (computed == 1).all()


def test_a_score_does_not_depend_on_the_other_candidates():
    together = aggregate(scorer, 400, 100, settle=SETTLE)
    for row in np.argsort(together.views)[::40]:
        alone = aggregate(lambda _, span, row=row: TABLE[[row], span], 1, 100, settle=SETTLE)
        assert (alone.means[0], alone.views[0]) == (together.means[row], together.views[row])


def test_one_view_settles_only_what_is_far_below_every_threshold():
    table = np.tile(np.array([0.001, 0.05, 0.3, 0.999])[:, None, None], (1, 100, 1))
    scores = aggregate(lambda rows, span: table[rows, span], 4, 100, settle=SETTLE)
    assert scores.views[0] == 1 < scores.views[1]
    assert scores.views[2:].tolist() == [100, 8]
