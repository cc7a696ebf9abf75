"""Build, count and export the networks that a recipe describes."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from onnxruntime import InferenceSession
from torch.utils.flop_counter import FlopCounterMode

from ctsieve.networks.experts import Ensemble, Network
from ctsieve.networks.roth import RothNetwork
from ctsieve.recipe import Recipe
from ctsieve.training.experts.batches import Sampler
from ctsieve.training.export import export_graph
from ctsieve.views.grids import view_shape

MEAN_IMAGE_VIEWS = (64, 8)  # batch size and batches


def set_mean_view(network: Network, sampler: Sampler, seed: int) -> None:
    """Give Roth et al.'s network the mean of its training views. The others need none."""
    if isinstance(network, RothNetwork):
        rng, (size, batches) = np.random.default_rng(seed), MEAN_IMAGE_VIEWS
        means = [sampler.batch(size, rng).views.mean(axis=0) for _ in range(batches)]
        network.set_mean_image(torch.from_numpy(np.mean(means, axis=0)))


def count_flops(network: torch.nn.Module, recipe: Recipe) -> int:
    """Multiplications and additions in the convolutions and matrix products of one view."""
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        network.eval()(torch.zeros(1, *view_shape(recipe)))
    return counter.get_total_flops()


def export_experts(ensemble: Ensemble, views: NDArray[np.float32], graph: Path) -> None:
    """Write the graph from `views` to `probability`, checked against PyTorch on `views`."""
    export_graph(
        ensemble,
        torch.from_numpy(views),
        graph,
        input_name="views",
        output_name="probability",
        dynamic_axes={0: "n"},
    )


def expert_count(graph: Path) -> int:
    """How many experts an exported graph holds."""
    session = InferenceSession(graph.read_bytes(), providers=["CPUExecutionProvider"])
    views = np.zeros((1, *session.get_inputs()[0].shape[1:]), np.float32)
    return session.run(None, {"views": views})[0].shape[1]
