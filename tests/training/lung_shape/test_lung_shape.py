import numpy as np
import pytest

from ctsieve.anatomy.shape_grid import MAP_SHAPE, MAPS, SHAPE
from ctsieve.model.sessions import open_graph
from ctsieve.training.lung_shape import fit
from ctsieve.training.lung_shape.examples import KINDS, damaged, example
from ctsieve.training.lung_shape.hosts import LEFT, RIGHT, drawn_host, host_of, raised

HOST = drawn_host(np.random.default_rng(0))


@pytest.mark.parametrize("kind", KINDS)
def test_what_is_missing_was_lung_and_holds_no_air(kind):
    lungs = damaged(HOST, np.random.default_rng(1), kind, alone=True)
    assert lungs.missing.any() == (kind != "none")
    assert not (lungs.missing & (lungs.air | (lungs.host == 0))).any()
    assert lungs.mass.any() == kind.startswith("mass") and lungs.missing[lungs.mass].all()


def test_the_maps_lie_on_the_input():
    for seed in range(6):
        air, (missing, _, left), weights = example(HOST, np.random.default_rng(seed))
        solid = air.reshape(40, 2, 32, 2, 40, 2).min(axis=(1, 3, 5)) > 0
        assert missing[solid].mean() < 0.02 and weights[2][solid].mean() > 0.8
        assert np.nonzero(left)[2].mean() > np.nonzero(weights[2] > left)[2].mean()


def test_sides_come_from_the_place_and_a_lost_lung_makes_no_host():
    assert (host_of(HOST > 0, one=HOST == LEFT) == HOST).all()
    assert host_of(HOST == RIGHT, one=HOST == RIGHT) is None


def test_a_raised_diaphragm_lifts_one_base_only():
    lifted = raised(HOST, LEFT, 40)
    assert np.nonzero(lifted == LEFT)[0].min() == 10
    assert ((lifted == RIGHT) == (HOST == RIGHT)).all()


def test_training_writes_a_graph_that_detection_can_run(tmp_path, monkeypatch):
    monkeypatch.setattr(fit, "VALIDATION_BATCHES", 1)
    fit.fit_lung_shape([HOST], [HOST], tmp_path / "shape.onnx", steps=2, seed=0)
    output = open_graph(tmp_path / "shape.onnx")(np.ones((1, *SHAPE), np.float32))
    assert output.shape == (1, 3 + len(MAPS) * np.prod(MAP_SHAPE))
