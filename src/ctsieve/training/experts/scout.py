"""A briefly trained network that says which false candidates are hard, and what it sees in them."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from ctsieve.networks.building import build_members, placed
from ctsieve.networks.experts import Network
from ctsieve.recipe import Recipe
from ctsieve.training.budget import Budget
from ctsieve.training.experts.batches import Sampler
from ctsieve.training.experts.ensemble import set_mean_view
from ctsieve.training.experts.examples import EVERY_EXPERT, Examples, Rows
from ctsieve.training.experts.member import fit_member
from ctsieve.training.schedule import Schedule
from ctsieve.views.poses import centre_pose


@dataclass(frozen=True, eq=False)
class Scout:
    """One expert's network, which has learned from all negatives."""

    network: Network
    recipe: Recipe

    def logits(self, examples: Examples, rows: Rows) -> NDArray[np.float32]:
        """The log odds of a lesion in each row's centre view."""
        poses = centre_pose(self.recipe)[np.zeros(len(rows), np.intp)]
        views = torch.from_numpy(examples.views(rows, poses, self.recipe))
        with torch.no_grad():
            logits = self.network.logits(views.to(next(self.network.parameters()).device))
        return logits[:, 0].cpu().numpy()

    def features(self, examples: Examples, rows: Rows) -> NDArray[np.float32]:
        """What the last layer is given. Each row has length 1, so that its kind decides where it
        lies, and not how sure the network is of it.
        """
        *_, last = (one for one in self.network.modules() if isinstance(one, torch.nn.Linear))
        given: list[torch.Tensor] = []
        with last.register_forward_pre_hook(lambda _, inputs: given.append(inputs[0])):
            self.logits(examples, rows)
        return torch.nn.functional.normalize(given[0]).cpu().numpy()


def fit_scout(
    examples: Examples,
    recipe: Recipe,
    *,
    checkpoint: Path,
    budget: Budget,
    seed: int,
    device: torch.device,
) -> Scout:
    """Half of its batches are lesions, whatever the experts' balance: it has few steps."""
    recipe = recipe.changed(balance="even")
    torch.manual_seed(seed)
    (network,) = build_members(recipe, 1)
    sampler = Sampler.of(examples, np.full(len(examples), EVERY_EXPERT), recipe)
    set_mean_view(network, sampler, seed)
    fit_member(
        "scout",
        placed(network, device),
        sampler,
        Schedule(recipe.scout_steps, budget, checks=4),
        validation=None,
        validation_views=0,
        patches=None,
        kind_count=1,
        checkpoint=checkpoint,
        seed=seed,
    )
    return Scout(network, recipe)
