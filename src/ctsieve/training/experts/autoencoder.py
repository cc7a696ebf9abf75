"""The autoencoder that describes false candidates (Eun et al., 4.1.1)."""

from __future__ import annotations

from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ctsieve.networks.experts import initialise
from ctsieve.recipe import Recipe
from ctsieve.training.budget import Budget
from ctsieve.training.experts.examples import Examples, Rows, WeightedRows
from ctsieve.training.loop import Schedule, optimise
from ctsieve.views.poses import centre_pose

INITIAL_STD = 0.05
LEARNING_RATE, DECAY_FACTOR, DECAY_EVERY_STEPS = 0.001, 0.96, 1000
BATCH_SIZE = 64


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


def axial_patches(examples: Examples, rows: Rows, recipe: Recipe) -> NDArray[np.float32]:
    """The axial plane of each row's centre view, as (rows, H, W)."""
    axial = recipe.model_copy(update={"layout": "axial", "interpolation": "linear"})
    return examples.views(rows, centre_pose(recipe)[np.zeros(len(rows), np.intp)], axial)[:, 0]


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
    network, negatives = (
        Autoencoder(recipe).to(device),
        WeightedRows.of(examples, examples.negatives),
    )
    masked = recipe.denoising_share if recipe.split == "denoising" else 0.0

    def batch(step: int, _share: float) -> tuple[Tensor, Tensor]:
        rng = np.random.default_rng([seed, step])
        clean = axial_patches(examples, negatives.draw(BATCH_SIZE, rng), recipe)
        seen = clean * (rng.random(clean.shape, np.float32) >= masked) if masked else clean
        return torch.from_numpy(seen).to(device), torch.from_numpy(clean).to(device)

    optimise(
        "autoencoder",
        network,
        torch.optim.Adam(network.parameters(), LEARNING_RATE, fused=True),
        Schedule(recipe.autoencoder_steps, budget, checks=4),
        batch=batch,
        loss=lambda pair: ((network(pair[0]).float() - pair[1]) ** 2).sum(dim=(1, 2)).mean(),
        checkpoint=checkpoint,
        rate=lambda step, _share: DECAY_FACTOR ** (step // DECAY_EVERY_STEPS),
    )
    return network
