import numpy as np
import pytest
import torch

from ctsieve import load_recipe
from ctsieve.training.experts.batches import ExpertBatch, Sampler, augment
from ctsieve.training.experts.member import expert_loss
from tests.training.experts.shapes import BALL, ROD, WALL, shape_examples

SHAPES = np.array([BALL, ROD, ROD, ROD, WALL, WALL])
KINDS = SHAPES - 1


def draw(recipe, size=400, examples=None, **options):
    sampler = Sampler.of(examples or shape_examples(SHAPES), KINDS, recipe, **options)
    return sampler.batch(size, np.random.default_rng(0))


def test_a_batch_is_half_lesions_and_negatives_follow_their_weights():
    examples = shape_examples(SHAPES)
    examples.weights[:] = (1, 1, 0, 0, 4, 5)
    batch = draw(load_recipe(), examples=examples)
    assert batch.labels.sum() == 200
    assert (batch.kinds[~batch.labels] == 1).mean() == pytest.approx(0.9, abs=0.06)


def test_an_expert_sees_all_lesions_and_only_its_own_negatives():
    assert set(draw(load_recipe(), 20, kind=1).kinds) == {-1, 1}


def test_euns_balance_is_that_of_49_copies_against_the_negatives():
    recipe = load_recipe(method="eun-ae", negative_weight=49)
    assert draw(recipe, 120).labels.mean() == pytest.approx(1 / 6, abs=0.01)
    assert draw(recipe, 120, kind=1).labels.mean() == pytest.approx(1 / 3, abs=0.01)


@pytest.mark.parametrize("copied", [False, True])
def test_eun_copies_lesions_and_negatives_only_if_asked(copied):
    batch = draw(load_recipe(method="eun-ae", negative_weight=10, copy_negatives=copied), 60)
    lesions, negatives = ({v.tobytes() for v in batch.views[batch.labels == c]} for c in (1, 0))
    assert len(lesions) > 10
    assert (len(negatives) > 5) == copied


def test_the_papers_recipes_leave_intensities_alone_and_the_default_varies_them_lightly():
    views, rng = np.full((50, 3, 32, 32), 0.5, np.float32), np.random.default_rng(0)
    np.testing.assert_array_equal(augment(views, load_recipe(method="roth-2d"), rng), views)
    varied = augment(views, load_recipe(), rng)
    assert varied.dtype == np.float32
    assert 0.005 < varied.std() < 0.05


def test_a_head_learns_from_every_lesion_but_only_its_own_negatives():
    logits = torch.zeros(3, 2, requires_grad=True)
    batch = ExpertBatch(np.empty(0), np.array([True, False, False]), np.array([-1, 0, 1]))
    expert_loss(logits, batch, 2).backward()
    assert logits.grad.sign().tolist() == [[-1, -1], [1, 0], [0, 1]]
