"""Train one network of the ensemble: one expert, or all of them on a shared trunk."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from ctsieve.networks.experts import Network, PlanesNetwork
from ctsieve.recipe import Recipe
from ctsieve.training.budget import Budget
from ctsieve.training.experts.batches import ExpertBatch, Sampler
from ctsieve.training.experts.steps import stage_at, step_batch
from ctsieve.training.loop import optimise
from ctsieve.training.muon import Muon
from ctsieve.training.schedule import Progress, Schedule, warm_cosine

MOMENTUM = 0.9
PLANE_LOSS_WEIGHT = 0.5
VALIDATION_BATCH = 64


def fit_member(
    name: str,
    network: Network,
    training: Sampler,
    schedule: Schedule,
    *,
    validation: Sampler | None,
    validation_views: int,
    patches: Sampler | None,
    kind_count: int,
    checkpoint: Path,
    seed: int,
) -> Progress:
    """Train `network` in place. Head h learns from the lesions and the negatives of kind h.

    `kind_count` is how many kinds there are among this network's negatives.
    """
    recipe, device = training.recipe, next(network.parameters()).device
    smoothing = recipe.label_smoothing
    nothing = np.empty((0, 1, recipe.view_pixels, recipe.view_pixels), np.float32)

    def loss(pair: tuple[ExpertBatch, ExpertBatch | None]) -> Tensor:
        drawn, flat = pair
        views = torch.from_numpy(drawn.views).to(device)
        if not isinstance(network, PlanesNetwork):
            return expert_loss(network.logits(views), drawn, kind_count, smoothing)
        slices = torch.from_numpy(flat.views if flat else nothing).to(device)
        experts, planes, of_patches = network.training_logits(views, slices)
        total = expert_loss(experts, drawn, kind_count, smoothing)
        total = total + PLANE_LOSS_WEIGHT * _loss(planes, drawn, smoothing)
        return total + _loss(of_patches, flat, smoothing) if flat else total

    check = _validator(network, validation, validation_views, kind_count) if validation else None
    return optimise(
        name,
        network,
        make_optimiser(network, recipe),
        schedule,
        batch=partial(step_batch, training, patches, schedule, seed),
        loss=loss,
        checkpoint=checkpoint,
        rate=partial(rate_factor, recipe, schedule),
        validate=check,
    )


def make_optimiser(network: Network, recipe: Recipe) -> torch.optim.Optimizer:
    groups = network.parameter_groups(recipe)
    rate, decay = recipe.learning_rate, recipe.weight_decay
    if recipe.optimiser == "sgd":
        return torch.optim.SGD(groups, rate, momentum=MOMENTUM, weight_decay=decay)
    if recipe.optimiser == "muon":
        return Muon(groups, rate, decay)
    kind = torch.optim.AdamW if recipe.optimiser == "adamw" else torch.optim.Adam
    return kind(groups, rate, weight_decay=decay)


def make_schedule(recipe: Recipe, candidates: int, budget: Budget) -> Schedule:
    """A time limit replaces the recipe's steps. An epoch shows each view of each candidate."""
    if recipe.steps != "epochs":
        return Schedule.filling(budget, recipe.steps)
    views = candidates * recipe.view_count
    steps = math.ceil(sum(epochs * views / size for epochs, size, _ in recipe.stages))
    return Schedule.filling(budget, steps)


def rate_factor(recipe: Recipe, schedule: Schedule, step: int, share: float) -> float:
    """What multiplies the learning rate at `step`, with `share` of the schedule done."""
    if recipe.schedule == "exponential":
        return recipe.decay_factor ** (step // recipe.decay_every_steps)
    if recipe.schedule == "stages":
        return stage_at(recipe, schedule, share)[2]
    return warm_cosine(step, share)


def expert_loss(
    logits: Tensor, batch: ExpertBatch, kind_count: int, smoothing: float = 0.0
) -> Tensor:
    """The mean cross-entropy of (n, heads) logits, each view counting only for its own heads."""
    heads = np.arange(logits.shape[1]) % kind_count
    own = (batch.kinds[:, None] < 0) | (batch.kinds[:, None] % kind_count == heads)
    weights = torch.from_numpy(own / own.sum(axis=1, keepdims=True)).float().to(logits.device)
    labels = _targets(batch, smoothing).to(logits.device)[:, None].expand_as(logits)
    return cross_entropy(logits.float(), labels, weights, reduction="sum") / len(logits)


def _loss(logits: Tensor, batch: ExpertBatch, smoothing: float) -> Tensor:
    return cross_entropy(logits.float(), _targets(batch, smoothing).to(logits.device))


def _targets(batch: ExpertBatch, smoothing: float) -> Tensor:
    return torch.from_numpy(batch.labels).float().clamp(smoothing, 1 - smoothing)


def _validator(
    network: Network, sampler: Sampler, views: int, kind_count: int
) -> Callable[[], float]:
    """The loss on the same views at every check. They are rendered anew, so nothing is held."""
    device = next(network.parameters()).device

    def one(number: int) -> float:
        batch = sampler.batch(VALIDATION_BATCH, np.random.default_rng(number), augmented=False)
        logits = network.logits(torch.from_numpy(batch.views).to(device))
        return float(expert_loss(logits, batch, kind_count))

    return lambda: float(np.mean([one(n) for n in range(max(1, views // VALIDATION_BATCH))]))
