"""Build the networks that a recipe describes, and give them stored weights."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import torch
from torch import nn

from ctsieve.core.errors import InputError
from ctsieve.networks.experts import EunNetwork, Network, PlanesNetwork
from ctsieve.networks.roth import RothNetwork
from ctsieve.networks.volume import VolumeNetwork
from ctsieve.recipe import Recipe
from ctsieve.store.arrays import load_arrays

M = TypeVar("M", bound=nn.Module)

NETWORKS: dict[str, Callable[[Recipe, int], Network]] = {
    "planes": PlanesNetwork,
    "volume": VolumeNetwork,
    "eun": EunNetwork,
    "roth": RothNetwork,
}


def build_members(recipe: Recipe, experts: int) -> list[Network]:
    """One network with a head for each expert, or a separate network for each."""
    make = NETWORKS[recipe.network]
    if recipe.shared_trunk:
        return [make(recipe, experts)]
    return [make(recipe, 1) for _ in range(experts)]


def placed(network: M, device: torch.device) -> M:
    """On its device, with channels last: pooling and batch norm are much quicker that way."""
    for layer in network.to(device).modules():
        if isinstance(layer, nn.Conv2d | nn.Conv3d):
            layout = torch.channels_last if layer.weight.ndim == 4 else torch.channels_last_3d
            layer.weight.data = layer.weight.data.to(memory_format=layout)
    return network


def weights_path(graph: Path) -> Path:
    """Export folds batch norm into the convolutions, so the trainable weights lie beside it."""
    return graph.with_suffix(".npz")


def load_weights(module: nn.Module, graph: Path) -> None:
    """Give `module` the weights from which `graph` was exported."""
    stored = load_arrays(weights_path(graph))
    state = {name: torch.from_numpy(values) for name, values in stored.items()}
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        raise InputError(
            f"{graph}: its network differs from this recipe's. "
            "Fine-tune with the model's own recipe, or train without --from."
        ) from error
