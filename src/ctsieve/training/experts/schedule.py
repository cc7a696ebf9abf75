"""The optimiser, learning rate and batch size that a recipe asks for, at each moment."""

from __future__ import annotations

import math
import sys

import numpy as np
import torch

from ctsieve.recipe import Recipe
from ctsieve.recipe.tier_two import Stage
from ctsieve.training.experts.networks import Network
from ctsieve.training.loop import Budget, warm_cosine

MOMENTUM = 0.9


def make_optimiser(network: Network, recipe: Recipe) -> torch.optim.Optimizer:
    groups = network.parameter_groups(recipe)
    rate, decay = recipe.learning_rate, recipe.weight_decay
    if recipe.optimiser == "sgd":
        return torch.optim.SGD(groups, rate, momentum=MOMENTUM, weight_decay=decay)
    kind = torch.optim.AdamW if recipe.optimiser == "adamw" else torch.optim.Adam
    return kind(groups, rate, weight_decay=decay)


def make_budget(recipe: Recipe, candidates: int, seconds: float | None) -> Budget:
    """A time, if given, replaces the recipe's steps. An epoch shows each view of each candidate."""
    if seconds is not None:
        return Budget(sys.maxsize, seconds)
    if recipe.steps != "epochs":
        return Budget(recipe.steps)
    views = candidates * recipe.view_count
    return Budget(math.ceil(sum(epochs * views / size for epochs, size, _ in recipe.stages)))


def rate_factor(recipe: Recipe, budget: Budget, step: int, share: float) -> float:
    """What multiplies the learning rate at `step`, with `share` of the budget used."""
    if recipe.schedule == "exponential":
        return recipe.decay_factor ** (step // recipe.decay_every_steps)
    if recipe.schedule == "stages":
        return _stage(recipe, budget, share)[2]
    return warm_cosine(step, share)


def batch_size(recipe: Recipe, budget: Budget, share: float) -> int:
    return _stage(recipe, budget, share)[1] if recipe.schedule == "stages" else recipe.batch_size


def _stage(recipe: Recipe, budget: Budget, share: float) -> Stage:
    """The stages keep their shares of the epochs, whether the budget counts steps or seconds."""
    timed = budget.seconds is not None
    ends = np.cumsum([epochs if timed else epochs / size for epochs, size, _ in recipe.stages])
    return recipe.stages[int(np.searchsorted(ends[:-1], share * ends[-1], side="right"))]
