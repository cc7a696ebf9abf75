import weakref
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pytest

from ctsieve import InputError, Scan, load_recipe
from ctsieve.model.sessions import open_graph
from ctsieve.recipe import method_names
from ctsieve.training import loop
from ctsieve.training.budget import Budget
from ctsieve.training.experts.batches import Sampler
from ctsieve.training.experts.fit import fit_experts
from ctsieve.views.poses import centre_pose
from tests.training.experts.shapes import BALL, ROD, WALL, shape_examples

SHAPES = [BALL] * 8 + [ROD] * 8 + [WALL] * 6
SMALL = load_recipe(
    view_pixels=16,
    widths=[[8], [8]],
    kernels=[3, 3],
    hidden_units=16,
    batch_size=8,
    learning_rate=0.01,
    steps=50,
    experts=2,
    split="random",
)


@pytest.fixture(scope="module")
def examples():
    return shape_examples(SHAPES)


@pytest.fixture(scope="module")
def fitted(examples, tmp_path_factory):
    return fit_experts(examples, None, SMALL, work=tmp_path_factory.mktemp("fitted"))


def scores(fitted, recipe=SMALL, shapes=(BALL, ROD, WALL)):
    """The probabilities of new examples, as (examples, experts)."""
    new = shape_examples(shapes, seed=9)
    views = new.views(np.arange(len(new)), centre_pose(recipe)[[0] * len(new)], recipe)
    return open_graph(fitted.graph)(views)


def test_every_expert_learns_to_tell_balls_from_the_rest(fitted):
    probabilities = scores(fitted)
    assert probabilities.shape == (3, 2)
    assert probabilities[0].min() > 0.7
    assert probabilities[1:].max() < 0.3
    assert (fitted.category_sizes, fitted.steps) == ((7, 7), 50)


@pytest.mark.parametrize("method", method_names())
def test_every_recipe_trains_and_scores(examples, tmp_path, method):
    recipe = load_recipe(method=method, steps=1, batch_size=2, stages=[[1, 2, 1]])
    recipe = recipe.changed(
        scout_steps=1, autoencoder_steps=1, autoencoder_widths=[32], ten_crop=method == "roth-2d"
    )
    fitted = fit_experts(examples, None, recipe, work=tmp_path)
    probabilities = scores(fitted, recipe)
    assert probabilities.shape == (3, fitted.experts)
    assert ((probabilities > 0) & (probabilities < 1)).all()
    sorts = recipe.experts != 1 and recipe.split not in ("random", "all")
    assert (fitted.categories is not None) == sorts


def test_pooled_odds_are_the_sum_of_the_same_experts_odds_against(examples, fitted, tmp_path):
    pooled = fit_experts(examples, None, SMALL.changed(pool_odds=True), work=tmp_path)
    against = (1 / scores(fitted) - 1).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(scores(pooled), np.tile(1 / (1 + against), 2), rtol=1e-3)


def test_patches_alone_can_teach_the_encoder(tmp_path):
    # The views hold only rods, so all that is known of balls and walls comes from single slices.
    rods = replace(shape_examples([ROD] * 4), labels=np.array([True, False] * 2))
    patches = shape_examples([BALL, WALL] * 4, slices=1)
    recipe = SMALL.changed(layout="axial")
    fitted = fit_experts(rods, None, recipe, work=tmp_path, patches=patches)
    ball, wall = scores(fitted, recipe, (BALL, WALL)).mean(axis=1)
    assert ball > 0.7
    assert wall < 0.3


def test_training_stops_once_validation_only_gets_worse(examples, tmp_path):
    contrary = replace(examples, labels=~examples.labels)
    assert fit_experts(examples, contrary, SMALL, work=tmp_path).steps < 50


def test_a_broken_run_goes_on_to_the_same_model(examples, fitted, tmp_path, monkeypatch):
    whole, calls = Sampler.batch, []

    def batch(*arguments, **options):
        calls.append(None)
        if len(calls) == 15:
            raise KeyboardInterrupt
        return whole(*arguments, **options)

    monkeypatch.setattr(loop, "SAVE_EVERY_SECONDS", 0)
    monkeypatch.setattr(Sampler, "batch", batch)
    with pytest.raises(KeyboardInterrupt):
        fit_experts(examples, None, SMALL, work=tmp_path)
    resumed = fit_experts(examples, None, SMALL, work=tmp_path)
    assert len(calls) < 60
    np.testing.assert_allclose(scores(resumed), scores(fitted), atol=1e-5)


def test_checkpoints_of_other_labels_are_not_resumed(examples, fitted):
    contrary = replace(examples, labels=~examples.labels)
    assert scores(fit_experts(contrary, None, SMALL, work=fitted.graph.parents[1]))[0].max() < 0.5


@pytest.mark.parametrize("negatives", [1, 7])
def test_fine_tuning_on_a_few_keeps_weights_statistics_and_experts(fitted, tmp_path, negatives):
    recipe = SMALL.changed(steps=3, learning_rate=1e-9, freeze_norm=True, split="autoencoder")
    recipe, few = recipe.changed(autoencoder_steps=2), shape_examples([BALL, *[ROD] * negatives])
    tuned = fit_experts(few, None, recipe, work=tmp_path, start_from=fitted.graph)
    np.testing.assert_allclose(scores(tuned), scores(fitted), atol=1e-4)


def test_no_time_at_all_still_gives_a_graph(examples, tmp_path):
    hurried = fit_experts(examples, None, SMALL, work=tmp_path, budget=Budget(0))
    assert hurried.steps == 1
    assert np.isfinite(scores(hurried)).all()


def test_scans_are_not_kept_open(examples, tmp_path):
    alive, most = weakref.WeakSet(), []

    class Lazy(Sequence):
        def __len__(self):
            return len(examples.scans)

        def __getitem__(self, row):
            scan = Scan(examples.scans[row].hu, examples.scans[row].affine)
            alive.add(scan)
            most.append(len(alive))
            return scan

    fit_experts(replace(examples, scans=Lazy()), None, SMALL.changed(steps=5), work=tmp_path)
    assert max(most) <= 2


@pytest.mark.parametrize(("shape", "cause"), [(ROD, "is a lesion"), (BALL, "is false")])
def test_one_class_alone_is_refused(tmp_path, shape, cause):
    with pytest.raises(InputError, match=cause):
        fit_experts(shape_examples([shape]), None, SMALL, work=tmp_path)
