import numpy as np
import onnx
import pytest
import torch
from torch import nn

from ctsieve import load_recipe
from ctsieve.model.sessions import open_graph
from ctsieve.networks.layers import Residual, block
from ctsieve.networks.proposer import build_proposer
from ctsieve.training.export import export_graph


def exported(network, example, axes, path):
    """With norms that do something, since new ones would hide a lost bias."""
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm3d):
            nn.init.normal_(layer.bias)
            nn.init.uniform_(layer.weight, 1, 3)
    export_graph(network, example, path, input_name="x", output_name="y", dynamic_axes=axes)
    graph = onnx.load(path).graph
    kernels = {node.input[1] for node in graph.node if node.op_type == "Conv"}
    assert {len(each.dims) for each in graph.initializer if each.name in kernels} == {4}
    return open_graph(path)


def assert_same(graph, network, shape):
    values = torch.randn(shape)
    expected = network.eval()(values).detach().numpy()
    np.testing.assert_allclose(graph(values.numpy()), expected, atol=1e-4)


@pytest.mark.parametrize("decoder", [False, True])
def test_a_proposer_gives_the_same_for_any_number_of_slabs(tmp_path, decoder):
    torch.manual_seed(0)
    network = build_proposer(load_recipe(proposer_decoder=decoder))
    axes = {2: "slices", 3: "rows", 4: "columns"}
    graph = exported(network, torch.randn(1, 1, 16, 16, 16), axes, tmp_path / "a.onnx")
    for shape in ((16, 8, 12), (80, 20, 28), (32, 4, 4)):
        assert_same(graph, network, (1, 1, *shape))


def test_cubes_give_the_same_with_any_kernel_and_with_other_layers_between(tmp_path):
    torch.manual_seed(0)
    network = nn.Sequential(
        block(2, 6, 5),
        nn.Conv3d(6, 6, 3, bias=False),
        nn.MaxPool3d(2),
        Residual(6),
        block(6, 20, 3, 2),
        block(20, 20, 5),
        Residual(20),
    )
    graph = exported(network, torch.randn(2, 2, 13, 12, 15), {0: "n"}, tmp_path / "a.onnx")
    for count in (1, 5):
        assert_same(graph, network, (count, 2, 13, 12, 15))
