"""The autoencoder that describes false candidates (Eun et al., 4.1.1)."""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ctsieve.networks.experts import initialise
from ctsieve.recipe import Recipe
from ctsieve.training.budget import Budget
from ctsieve.training.experts.examples import Examples, WeightedRows
from ctsieve.training.experts.steps import autoencoder_batch
from ctsieve.training.loop import optimise
from ctsieve.training.schedule import Schedule

INITIAL_STD = 0.05
LEARNING_RATE, DECAY_FACTOR, DECAY_EVERY_STEPS = 0.001, 0.96, 1000


class Autoencoder(nn.Module):
    """Full layers with ReLU, narrowing to the code and widening again."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        widths = [recipe.view_pixels**2, *recipe.autoencoder_widths, recipe.code_size]
        self.encoder, self.decoder = _layers(widths), _layers(widths[::-1])

    def forward(self, patches: Tensor) -> Tensor:
        return self.decoder(self.encoder(patches.flatten(1))).reshape(patches.shape)


def _layers(widths: list[int]) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
        initialise(layers[-2], INITIAL_STD)
    return nn.Sequential(*layers)


def fit_autoencoder(
    examples: Examples,
    recipe: Recipe,
    *,
    checkpoint: Path,
    budget: Budget,
    seed: int,
    device: torch.device,
) -> Autoencoder:
    """Learn to rebuild the negatives; the denoising form sees them with pixels masked out."""
    torch.manual_seed(seed)
    network = Autoencoder(recipe).to(device)
    negatives = WeightedRows.of(examples, examples.negatives)

    def loss(pair: tuple[NDArray[np.float32], NDArray[np.float32]]) -> Tensor:
        seen, clean = (torch.from_numpy(patches).to(device) for patches in pair)
        return ((network(seen).float() - clean) ** 2).sum(dim=(1, 2)).mean()

    optimise(
        "autoencoder",
        network,
        torch.optim.Adam(network.parameters(), LEARNING_RATE, fused=True),
        Schedule(recipe.autoencoder_steps, budget, checks=4),
        batch=partial(autoencoder_batch, examples, negatives, recipe, seed),
        loss=loss,
        checkpoint=checkpoint,
        rate=lambda step, _share: DECAY_FACTOR ** (step // DECAY_EVERY_STEPS),
    )
    return network
