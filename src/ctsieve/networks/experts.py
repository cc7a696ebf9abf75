"""What every expert's network offers, the default network, and Eun et al.'s."""

from __future__ import annotations

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from ctsieve.networks.layers import decay_groups
from ctsieve.recipe import Recipe
from ctsieve.views.grids import view_shape

NORM_MOMENTUM = 0.1
LEAST_PROBABILITY = 1e-9
EUN_CONVOLUTION_STD, EUN_LINEAR_STD = 0.05, 0.04


class Network(nn.Module):
    """One trunk with one head per expert. Views are (n, C, [D,] H, W), in 0..1."""

    def logits(self, views: Tensor) -> Tensor:
        """The log odds of a lesion, as (n, heads)."""
        raise NotImplementedError

    def forward(self, views: Tensor) -> Tensor:
        return torch.sigmoid(self.logits(views))

    def parameter_groups(self, recipe: Recipe) -> list[dict[str, object]]:
        return decay_groups(self)


class Ensemble(nn.Module):
    """The probability that each of K experts gives, as (n, K).

    Each knows the odds of its own category against a lesion. Those of any false candidate are
    their sum, and with `pool_odds` every expert gives the probability that follows from it.
    """

    def __init__(self, members: Iterable[Network], *, pool_odds: bool = False) -> None:
        super().__init__()
        self.members, self.pool_odds = nn.ModuleList(members), pool_odds

    def forward(self, views: Tensor) -> Tensor:
        each = torch.cat([member(views) for member in self.members], dim=1)
        if not self.pool_odds:
            return each
        against = ((1 - each) / each.clamp(min=LEAST_PROBABILITY)).sum(dim=1, keepdim=True)
        return (1 / (1 + against)).expand_as(each)


class PlanesNetwork(Network):
    """One 2D encoder for every plane of a view, so that single slices can train it too.

    The last map is flattened and not pooled: what lies at the centre matters most.
    """

    def __init__(self, recipe: Recipe, heads: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        channels, pixels, units = 1, recipe.view_pixels, recipe.hidden_units
        for stage, (widths, size) in enumerate(zip(recipe.widths, recipe.kernels, strict=True)):
            if stage:
                layers.append(nn.MaxPool2d(2))
                pixels //= 2
            for width in widths:
                convolution = nn.Conv2d(channels, width, size, padding=size // 2, bias=False)
                layers += [convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
                channels = width
        self.encoder = nn.Sequential(
            *layers,
            nn.Flatten(),
            nn.Linear(channels * pixels**2, units, bias=False),
            nn.BatchNorm1d(units),
            nn.ReLU(inplace=True),
            nn.Dropout(recipe.dropout),
        )
        self.plane_logit = nn.Linear(units, 1)
        last = nn.Linear(units // 2 + 1, heads)
        nn.init.zeros_(last.weight)  # every expert starts as the planes' mean
        self.heads = nn.Sequential(nn.Linear(2 * units, last.in_features), nn.ReLU(), last)
        self.planes, self.pixels, self.units = view_shape(recipe)[0], recipe.view_pixels, units
        self.freeze_norm, self._momentum = recipe.freeze_norm, 1.0

    def logits(self, views: Tensor) -> Tensor:
        return self._judge(self._encode(views))[0]

    def training_logits(self, views: Tensor, patches: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The experts' logits, the mean logit of each view's planes, and each patch's logit.

        Views and patches pass together, so that they share the statistics of batch norm.
        """
        self._prepare_norms()
        features = self._encode(torch.cat([views.flatten(0, 1), patches.flatten(0, 1)]))
        of_views, of_patches = features.split([len(views) * self.planes, len(patches)])
        experts, planes = self._judge(of_views)
        return experts, planes[:, 0], self.plane_logit(of_patches)[:, 0]

    def _prepare_norms(self) -> None:
        """Freeze batch norm, or let its statistics begin as a plain mean of the first batches.

        Their initial variance of 1 is so far off that it would spoil a short training.
        """
        kinds = nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d
        norms = [m for m in self.modules() if isinstance(m, kinds)]
        if self._momentum > NORM_MOMENTUM:  # to read the count, a GPU has to finish its work
            seen = int(norms[0].get_buffer("num_batches_tracked"))
            self._momentum = max(NORM_MOMENTUM, 1 / (seen + 1))
        for norm in norms:
            norm.momentum = self._momentum
            norm.train(not self.freeze_norm)

    def _encode(self, planes: Tensor) -> Tensor:
        return self.encoder(planes.reshape(-1, 1, self.pixels, self.pixels))

    def _judge(self, features: Tensor) -> tuple[Tensor, Tensor]:
        by_view = features.reshape(-1, self.planes, self.units)
        mean = by_view.mean(dim=1)
        planes = self.plane_logit(mean)
        return self.heads(torch.cat([mean, by_view.amax(dim=1)], dim=1)) + planes, planes


class EunNetwork(Network):
    """Stages of convolution and 2 x 2 pooling, and two full layers (Eun et al., 4.2)."""

    def __init__(self, recipe: Recipe, heads: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        channels, pixels = view_shape(recipe)[0], recipe.view_pixels
        for widths, size in zip(recipe.widths, recipe.kernels, strict=True):
            for width in widths:
                layers += [nn.Conv2d(channels, width, size, padding=size // 2), nn.ReLU(True)]
                channels = width
            layers.append(nn.MaxPool2d(2))
            pixels //= 2
        self.layers = nn.Sequential(
            *layers,
            nn.Flatten(),
            nn.Linear(channels * pixels**2, recipe.hidden_units),
            nn.ReLU(),
            nn.Dropout(recipe.dropout),
            nn.Linear(recipe.hidden_units, 2 * heads),
        )
        for layer in self.layers:
            if isinstance(layer, nn.Conv2d):
                initialise(layer, EUN_CONVOLUTION_STD)
            elif isinstance(layer, nn.Linear):
                initialise(layer, EUN_LINEAR_STD)

    def logits(self, views: Tensor) -> Tensor:
        return log_odds(self.layers(views))


def initialise(layer: nn.Module, deviation: float) -> None:
    """Normal weights and zero biases, as in both papers."""
    nn.init.normal_(layer.get_parameter("weight"), std=deviation)
    nn.init.zeros_(layer.get_parameter("bias"))


def log_odds(outputs: Tensor) -> Tensor:
    """(n, heads) from (n, 2 x heads). A softmax over two is the sigmoid of their difference."""
    return outputs[:, 1::2] - outputs[:, 0::2]
