"""Tier two's networks in ONNX Runtime, against PyTorch eager and the CPU's matrix-product rate."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from benchmarks.speed.row import Row, median_seconds
from ctsieve.model.sessions import open_graph
from ctsieve.networks.building import build_members
from ctsieve.networks.experts import Ensemble
from ctsieve.networks.roth import RothNetwork
from ctsieve.recipe import Recipe, load_recipe
from ctsieve.training.experts.ensemble import count_flops, export_experts
from ctsieve.views.grids import view_shape
from ctsieve.workers.threads import thread_count

BATCH, BATCHES = 32, 4
MATRIX_SIDE = 1024


def plain_roth(network: RothNetwork, views: torch.Tensor) -> torch.Tensor:
    """The ten-crop probability from the same weights, written with PyTorch's stock layers."""
    first, second = network.convolutions[0], network.convolutions[4]

    def normalise(maps: torch.Tensor) -> torch.Tensor:
        return functional.local_response_norm(maps, 9, alpha=0.001, beta=0.75, k=1)

    def score(crops: torch.Tensor) -> torch.Tensor:
        maps = first(crops * 255 - network.mean_image).relu()
        maps = normalise(functional.max_pool2d(maps, 3, 2, ceil_mode=True))
        maps = functional.max_pool2d(normalise(second(maps).relu()), 3, 2, ceil_mode=True)
        for layer in network.local:
            windows = functional.unfold(maps, 3, padding=1).unflatten(1, (-1, 9))
            weights = layer.weight.unflatten(1, (9, -1))
            maps = torch.einsum("nckp,pkco->nop", windows, weights) + layer.bias[:, 0].T
            maps = maps.relu().unflatten(2, (6, 6))
        features = maps.permute(0, 2, 3, 1).flatten(1)
        hidden = functional.linear(features, network.full.weight, network.full.bias) / 2
        return network.output(hidden.relu()).softmax(dim=1)[:, 1:]

    corners = ((0, 0), (0, 8), (8, 0), (8, 8), (4, 4))
    crops = [views[:, :, y : y + 24, x : x + 24] for y, x in corners]
    return torch.stack([score(c) for crop in crops for c in (crop, crop.flip(3))]).mean(dim=0)


def run(work: Path) -> list[Row]:
    torch.set_num_threads(thread_count())
    matrix = torch.rand(MATRIX_SIDE, MATRIX_SIDE)
    products = (lambda: matrix @ matrix, lambda: matrix.numpy() @ matrix.numpy().T.copy())
    peak = 2 * MATRIX_SIDE**3 / min(median_seconds(product, 9) for product in products)
    rows = []
    for name in ("default", "eun-ae"):
        recipe = load_recipe(method=name)
        ensemble, views, rate = _exported(recipe, work)
        flops = rate * count_flops(ensemble, recipe)
        rows.append(
            Row(
                f"Network of {name}",
                f"{rate:,.0f} views/s, {flops / 1e9:.0f} GFLOP/s",
                f"matrix product {peak / 1e9:.0f} GFLOP/s",
                f"{flops / peak:.0%}",
            )
        )
    ensemble, views, rate = _exported(load_recipe(method="roth-2.5d"), work)
    with torch.no_grad():
        eager = _views_per_second(lambda: plain_roth(ensemble.members[0], views), 1)
    rows.append(
        Row(
            "Network of roth-2.5d",
            f"{10 * rate:,.0f} crops/s",
            f"PyTorch eager {10 * eager:,.0f} crops/s",
            f"{rate / eager:.1f} times",
        )
    )
    return rows


def _exported(recipe: Recipe, work: Path) -> tuple[Ensemble, torch.Tensor, float]:
    """A recipe's untrained experts, a batch, and their views per second in ONNX Runtime."""
    torch.manual_seed(0)
    ensemble = Ensemble(build_members(recipe, int(recipe.experts))).eval()
    views = np.random.default_rng(0).random((BATCH, *view_shape(recipe)), np.float32)
    graph = work / f"{recipe.name}.onnx"
    export_experts(ensemble, views[:2], graph)
    experts = open_graph(graph)
    rate = _views_per_second(lambda: experts(views), BATCHES)
    return ensemble, torch.from_numpy(views), rate


def _views_per_second(score: Callable[[], object], batches: int) -> float:
    return BATCH * batches / median_seconds(lambda: [score() for _ in range(batches)])
