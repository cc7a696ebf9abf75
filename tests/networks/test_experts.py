import numpy as np
import pytest
import torch
from torch.nn import functional

from benchmarks.speed.networks import plain_roth
from ctsieve import load_recipe
from ctsieve.networks.building import build_members
from ctsieve.networks.roth import DropConnect, LocallyConnected
from ctsieve.training.experts.ensemble import count_flops


def network_of(method, **fields):
    torch.manual_seed(0)
    return build_members(load_recipe(method=method, **fields), 1)[0]


def size_of(module):
    return sum(parameter.numel() for parameter in module.parameters())


@pytest.mark.parametrize("method", ["roth-2d", "roth-2.5d"])
def test_roths_layers_have_the_released_sizes(method):
    network = network_of(method)
    layers = (*network.convolutions[::4], *network.local, network.full, network.output)
    assert [size_of(layer) for layer in layers] == [4864, 102464, 1329408, 664704, 590336, 1026]
    assert size_of(network) == 2_692_802


def test_five_of_euns_networks_have_about_the_reported_789k_parameters():
    assert sum(map(size_of, build_members(load_recipe(method="eun-ae"), 5))) == 786_850


def test_flops_equal_a_count_by_hand():
    products = 64**2 * 49 * 3 * 24 + 32**2 * 25 * 24 * 32 + 16**2 * 9 * 32 * 40 + 2560 * 48 + 96
    assert count_flops(network_of("eun-s"), load_recipe(method="eun-s")) == 2 * products


def test_roths_network_equals_one_of_stock_layers():
    network, views = network_of("roth-2.5d").eval(), torch.rand(2, 3, 32, 32)
    network.set_mean_image(views.mean(dim=0))
    with torch.no_grad():
        network.convolutions[0].weight *= 1000  # so that the normalisation and the output move
        network.output.weight *= 20
        for bias in (layer.bias for layer in (*network.local, network.full)):
            bias.normal_(0, 0.3)
        probabilities, expected = network(views), plain_roth(network, views)
    assert abs(expected[0] - expected[1]) > 1e-3
    np.testing.assert_allclose(probabilities, expected, atol=1e-5)


def test_a_locally_connected_cube_with_tied_weights_is_a_convolution():
    layer, kernel = LocallyConnected((3, 4, 5), 2, 6, 3), torch.randn(6, 2, 3, 3, 3)
    maps = torch.randn(7, 2, 3, 4, 5)
    with torch.no_grad():
        layer.weight[:] = kernel.permute(2, 3, 4, 1, 0).reshape(54, 6)
        layer.bias.zero_()
        actual = layer(maps.flatten(2).permute(2, 0, 1)).permute(1, 2, 0)
    expected = functional.conv3d(maps, kernel, padding=1).flatten(2)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_dropconnect_has_the_moments_of_real_masks():
    torch.manual_seed(0)
    layer, inputs = DropConnect(20, 3, 0.3), torch.rand(1, 20)
    with torch.no_grad():
        terms = torch.cat([layer.weight * inputs, layer.bias[:, None]], dim=1)
        masked = (terms * (torch.rand(20_000, 3, 21) >= 0.3)).sum(dim=2)
        drawn = layer(inputs.expand(20_000, 20))
        np.testing.assert_allclose(layer.eval()(inputs)[0], masked.mean(dim=0), atol=0.01)
    np.testing.assert_allclose(drawn.mean(dim=0), masked.mean(dim=0), atol=0.01)
    np.testing.assert_allclose(drawn.std(dim=0), masked.std(dim=0), rtol=0.03)


def test_training_crops_come_from_everywhere_and_are_flipped(monkeypatch):
    network = network_of("roth-2d")
    monkeypatch.setattr(network, "crop_logits", lambda crops: crops)
    crops = network.logits(torch.arange(1024.0).reshape(32, 32).expand(1500, 1, 32, 32))
    corners = set(crops.amin(dim=(1, 2, 3)).tolist())
    assert corners == {32 * y + x for y in range(9) for x in range(9)}
    assert (crops[:, 0, 0, 0] > crops[:, 0, 0, 1]).float().mean() == pytest.approx(0.5, abs=0.05)


def test_the_default_network_ignores_the_order_of_planes():
    network, views = network_of("default").eval(), torch.rand(2, 3, 32, 32)
    torch.nn.init.normal_(network.heads[-1].weight)
    with torch.no_grad():
        np.testing.assert_allclose(network(views), network(views[:, [2, 0, 1]]), atol=1e-6)
