"""Choosing a device, and that PyTorch's route gives what ONNX Runtime's does."""

import shutil
from contextlib import nullcontext

import numpy as np
import pytest
import torch

from ctsieve import InputError, load_model, load_recipe
from ctsieve.model import sessions
from ctsieve.model.detector import BUNDLED
from ctsieve.model.sessions import FLOPS_WORTH_A_GPU as HEAVY
from ctsieve.model.sessions import device_used, open_experts, open_proposer
from ctsieve.networks import devices, runners
from ctsieve.networks.building import build_members
from ctsieve.networks.experts import Ensemble
from ctsieve.networks.outliner import Outliner
from ctsieve.networks.proposer import build_proposer
from ctsieve.phantoms import make_phantom
from ctsieve.recipe import method_names
from ctsieve.store.arrays import load_arrays, save_arrays
from ctsieve.training.experts.ensemble import export_experts
from ctsieve.views.grids import view_shape
from tests.compatibility.archives import unpacked
from tests.compatibility.making import phantom

RNG = np.random.default_rng(0)


@pytest.fixture
def broken_gpu(monkeypatch):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(sessions, "_may_be_gpu", lambda: True)
    monkeypatch.setattr(devices, "GPU", torch.device("meta"))  # it cannot give a value
    devices.cuda_obstacle.cache_clear()
    yield
    devices.cuda_obstacle.cache_clear()


def test_only_heavy_networks_go_to_the_gpu_unasked(gpu):
    asked = [("auto", HEAVY), ("auto", HEAVY / 2), ("cuda", 1), ("cpu", HEAVY)]
    assert [device_used(*each) for each in asked] == ["cuda", "cpu", "cuda", "cpu"]
    assert load_model().device == "cpu"


def test_a_gpu_that_fails_is_an_error_if_asked_for_and_else_a_warning(broken_gpu, caplog):
    with pytest.raises(InputError, match=r"cannot use the GPU \(.*meta.*--device cpu"):
        device_used("cuda", 1)
    assert device_used("auto", HEAVY) == "cpu"
    assert "Using the CPU, because PyTorch cannot use the GPU" in caplog.text


@pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA is present")
def test_a_missing_device_is_an_error(monkeypatch):
    with pytest.raises(InputError, match="no CUDA device"):
        load_model(device="cuda")
    monkeypatch.setattr(sessions, "find_spec", lambda _: None)
    with pytest.raises(InputError, match="pip install torch"):
        load_model(device="cuda")


def test_the_bundled_model_finds_and_measures_the_same_by_both_routes(gpu):
    scan = make_phantom("lung-nodule", seed=3).source
    ours, theirs = (load_model(device=name).detect(scan) for name in ("cuda", "cpu"))
    assert theirs.flagged.sum() > 1
    ours, theirs = (each.take(each.probabilities > 1e-3) for each in (ours, theirs))
    np.testing.assert_allclose(ours.centres_mm, theirs.centres_mm, atol=0.01)
    np.testing.assert_allclose(ours.probabilities, theirs.probabilities, atol=1e-4)
    np.testing.assert_allclose(ours.diameters_mm, theirs.diameters_mm, atol=0.01)


@pytest.mark.parametrize("version", ["version-1", "version-2"])
def test_so_do_the_models_of_earlier_releases(gpu, tmp_path, version):
    folder, case = unpacked(version, tmp_path) / "model", phantom(7)
    ours, theirs = (load_model(folder, device=d).detect(case.source) for d in ("cuda", "cpu"))
    np.testing.assert_allclose(ours.probabilities[:4], theirs.probabilities[:4], atol=1e-4)


@pytest.mark.parametrize("method", ["eun-ae", "roth-2.5d", "default"])
def test_so_does_each_kind_of_expert_for_any_number_of_views(gpu, tmp_path, method):
    recipe, graph = load_recipe(method=method), tmp_path / "experts.onnx"
    views = RNG.random((5, *view_shape(recipe)), np.float32)
    export_experts(Ensemble(build_members(recipe, 2)), views[:2], graph)
    ours, theirs = (open_experts(graph, recipe, 2, name) for name in ("cuda", "cpu"))
    for count in (1, 4, 5):
        np.testing.assert_allclose(ours(views[:count]), theirs(views[:count]), atol=1e-5)


@pytest.mark.parametrize("has_decoder", [False, True])
def test_blocks_come_in_few_shapes_and_their_padding_changes_nothing(has_decoder):
    network, shapes = build_proposer(load_recipe(proposer_decoder=has_decoder)).eval(), set()
    for norm in (m for m in network.modules() if isinstance(m, torch.nn.BatchNorm3d)):
        torch.nn.init.normal_(norm.bias)  # so that empty space gives values of its own
    for size in [(16, 24, 28), (32, 64, 20)]:
        block = RNG.random((1, 1, *size), np.float32)
        with torch.no_grad():
            expected = network(torch.from_numpy(block)).numpy()
        with network.register_forward_pre_hook(lambda _, given: shapes.add(given[0].shape)):
            np.testing.assert_allclose(runners.BlockRunner(network)(block), expected, atol=1e-4)
    assert len(shapes) == 1


@pytest.mark.parametrize("training", [False, True])
def test_no_network_keeps_a_tensor_on_the_cpu(training, monkeypatch):
    """PyTorch's device `meta` refuses to mix with the CPU, as CUDA does."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # it knows no `meta`
    recipes = [load_recipe(method=name) for name in method_names()]
    pairs = [(build_members(recipe, 1)[0], view_shape(recipe)) for recipe in recipes]
    pairs += [(Outliner(), (3, 24, 24, 24)), (build_proposer(recipes[0]), (1, 16, 16, 16))]
    for network, shape in pairs:
        assert network.to("meta").train(training)(torch.zeros(2, *shape, device="meta")).is_meta


def test_weights_that_are_not_the_graphs_are_refused(gpu, tmp_path):
    for name in ("proposer.onnx", "proposer.npz"):
        shutil.copyfile(BUNDLED / name, tmp_path / name)
    weights = load_arrays(tmp_path / "proposer.npz")
    save_arrays(tmp_path / "proposer.npz", weights | {"head.bias": weights["head.bias"] + 0.1})
    with pytest.raises(InputError, match="other values on CUDA"):
        open_proposer(tmp_path / "proposer.onnx", load_model().card.recipe, "cuda")


def test_full_precision_leaves_the_users_settings_as_they_were():
    before = torch.backends.cudnn.conv.fp32_precision
    with devices.full_precision():
        assert torch.backends.cudnn.conv.fp32_precision == "ieee" != before
    assert torch.backends.cudnn.conv.fp32_precision == before
