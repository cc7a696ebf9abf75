import numpy as np
import pytest
import torch

from ctsieve import load_recipe
from ctsieve.training.budget import Budget
from ctsieve.training.experts.autoencoder import Autoencoder
from ctsieve.training.experts.categories import categorise, sampler_of
from ctsieve.training.experts.clustering import cluster
from tests.training.experts.shapes import BALL, ROD, WALL, shape_examples

SHAPES = np.array([BALL] * 3 + [ROD] * 12 + [WALL] * 8)
SCOUT = {"scout_steps": 40, "widths": [[8], [8]], "kernels": [3, 3], "batch_size": 8}


def blobs(*sizes):
    """Codes in well separated groups, with four dead features."""
    groups = np.repeat(np.arange(len(sizes)), sizes)
    codes = 20 * np.eye(8)[groups] + np.random.default_rng(0).random((len(groups), 8))
    return np.pad(codes, ((0, 0), (0, 4))).astype(np.float32), groups


def sort(work, examples=None, **fields):
    recipe = load_recipe(**{"experts": 2, "autoencoder_steps": 15, "view_pixels": 16} | fields)
    training, validation = examples or shape_examples(SHAPES), shape_examples([WALL, BALL, ROD], 1)
    options = {"budget": Budget(), "seed": 0, "device": torch.device("cpu")}
    return categorise(training, validation, recipe, work=work, **options)


@pytest.mark.parametrize("sizes", [(50, 40), (60, 50, 40, 30), (40, 35, 30, 25, 24, 23, 22)])
def test_auto_finds_the_number_of_groups(sizes):
    codes, groups = blobs(*sizes)
    clusters = cluster(codes, load_recipe(experts="auto"), 0)
    np.testing.assert_array_equal(clusters.kinds(codes), groups)
    assert clusters.alive.tolist() == [True] * 8 + [False] * 4


def test_a_tiny_category_is_dissolved_with_a_warning(caplog):
    codes, _ = blobs(200, 100, 6)
    sizes = np.bincount(cluster(codes, load_recipe(experts=3), 0).kinds(codes))
    assert len(sizes) == 2
    assert sizes.min() >= 100
    assert "only 2 of the 3" in caplog.text


def test_fewer_negatives_than_experts_make_one_category():
    assert len(cluster(blobs(2, 1)[0], load_recipe(experts=5), 0).centres) == 1


@pytest.mark.parametrize("split", ["autoencoder", "denoising"])
def test_rods_and_walls_become_two_kinds_in_validation_too(tmp_path, split):
    categories = sort(tmp_path, split=split)
    np.testing.assert_array_equal(categories.training, SHAPES - 1)
    assert categories.validation.tolist() == [1, -1, 0]
    with np.load(categories.gallery, allow_pickle=False) as gallery:
        assert gallery["patches"].shape == gallery["reconstructions"].shape == (20, 16, 16)
        assert len(gallery["codes"]) == 20
        is_wall = gallery["patches"].mean(axis=(1, 2)) > 0.45
        np.testing.assert_array_equal(gallery["kinds"], is_wall)


def test_a_code_that_is_all_dead_falls_back_to_a_random_split(tmp_path, caplog):
    examples = shape_examples(SHAPES)
    for scan in examples.scans:
        scan.hu[:] = -1024
    categories = sort(tmp_path, examples)
    assert np.bincount(categories.training[3:]).tolist() == [10, 10]
    assert "splitting at random" in caplog.text


def test_the_networks_own_features_tell_rods_from_walls(tmp_path):
    categories = sort(tmp_path, split="features", **SCOUT)
    np.testing.assert_array_equal(categories.training, SHAPES - 1)
    assert categories.validation.tolist() == [1, -1, 0]


def test_only_the_hard_negatives_are_sorted(tmp_path):
    examples = shape_examples([BALL] * 12 + [ROD] * 6 + [WALL] * 6)
    examples.labels[6:12] = False
    kinds = sort(tmp_path, examples, split="random", hard_share=1 / 3, **SCOUT).training
    assert sorted(kinds[6:12]) == [0, 0, 0, 1, 1, 1]
    assert set(np.delete(kinds, slice(6, 12))) == {-1}


@pytest.mark.parametrize(("kind", "shares"), [(1, [0.5, 0, 0.5]), (None, [0.5, 0.25, 0.25])])
def test_hard_negatives_are_half_of_an_experts_and_the_common_ones_the_rest(kind, shares):
    kinds = np.array([-1] * 19 + [0, 0, 1, 1])
    sampler = sampler_of(shape_examples(SHAPES), kinds, load_recipe(), kind)
    drawn = kinds[sampler.negatives.draw(4000, np.random.default_rng(0))]
    assert np.bincount(drawn + 1) / 4000 == pytest.approx(shares, abs=0.03)


def test_the_random_split_has_equal_parts_and_all_has_none(tmp_path):
    assert np.bincount(sort(tmp_path, split="random", experts=5).training[3:]).tolist() == [4] * 5
    assert set(sort(tmp_path, split="all", experts=5).training) == {-1}


@pytest.mark.parametrize("code", [64, 256, 512])
def test_euns_autoencoder_has_seven_hidden_layers(code):
    with torch.device("meta"):
        network = Autoencoder(load_recipe(method="eun-ae", code_size=code))
    widths = [m.out_features for m in network.modules() if isinstance(m, torch.nn.Linear)]
    assert widths == [1024, 512, 384, code, 384, 512, 1024, 4096]
