"""Roth et al.'s network (II-A and the released configuration), in two or three dimensions."""

from __future__ import annotations

from itertools import product
from math import prod

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ctsieve.networks.experts import Network, initialise, log_odds
from ctsieve.recipe import Recipe
from ctsieve.views.grids import view_shape

GREY_LEVELS = 255  # the first layer's tiny initial weights assume this range
FIRST_STD, SECOND_STD, LOCAL_STD, FULL_STD = 0.0001, 0.01, 0.04, 0.01
LRN_SIZE, LRN_ALPHA = 9, 0.001
OUTPUT_DECAY_FACTOR = 2.5  # 0.01 on the last layer, where the others have 0.004
BIAS_RATE_FACTOR = 2


class ResponseNorm(nn.Module):
    """Local response normalisation across channels, with exponent 0.75.

    The sum over neighbouring channels is a convolution and the power is two square roots, which
    is many times as quick as the runtimes' own operator.
    """

    band: Tensor
    ones: Tensor

    def __init__(self, channels: int, dimensions: int) -> None:
        super().__init__()
        steps = torch.arange(channels)
        band = ((steps[:, None] - steps).abs() <= LRN_SIZE // 2) * (LRN_ALPHA / LRN_SIZE)
        self.register_buffer("band", band.reshape(channels, channels, *[1] * dimensions), False)
        self.register_buffer("ones", torch.ones(channels), False)

    def forward(self, maps: Tensor) -> Tensor:
        convolve = functional.conv2d if maps.ndim == 4 else functional.conv3d
        with torch.autocast(maps.device.type, enabled=False):  # the squares overflow 16 bits
            maps = maps.float()
            root = convolve(maps * maps, self.band, self.ones).sqrt()
            return maps / (root * root.sqrt())


class LocallyConnected(nn.Module):
    """A padded convolution with its own weights and bias at each position, on (positions, n, C)."""

    neighbours: Tensor

    def __init__(self, shape: tuple[int, ...], inputs: int, outputs: int, size: int) -> None:
        super().__init__()
        count = prod(shape)
        numbers = np.pad(np.arange(count).reshape(shape), size // 2, constant_values=count)
        windows = np.lib.stride_tricks.sliding_window_view(numbers, (size,) * len(shape))
        self.register_buffer("neighbours", torch.tensor(windows.flatten()), False)
        self.weight = nn.Parameter(torch.empty(count, size ** len(shape) * inputs, outputs))
        self.bias = nn.Parameter(torch.empty(count, 1, outputs))
        self.positions, self.fan_in = self.weight.shape[:2]

    def forward(self, maps: Tensor) -> Tensor:
        padded = torch.cat([maps, maps[:1] * 0]).transpose(0, 1)
        windows = padded.index_select(1, self.neighbours).reshape(-1, self.positions, self.fan_in)
        return windows.transpose(0, 1) @ self.weight + self.bias


class DropConnect(nn.Linear):
    """A full layer whose weights and biases are dropped at random, anew for each example.

    Each sum is drawn from the normal distribution with the masked sum's mean and variance.
    """

    def __init__(self, inputs: int, outputs: int, rate: float) -> None:
        super().__init__(inputs, outputs)
        self.rate = rate

    def forward(self, input: Tensor) -> Tensor:
        mean = super().forward(input) * (1 - self.rate)
        if not self.training:
            return mean
        with torch.autocast(input.device.type, enabled=False):
            squares = functional.linear(input.float() ** 2, self.weight**2, self.bias**2)
            deviation = (squares * (self.rate * (1 - self.rate)) + 1e-12).sqrt()
            return mean + deviation * torch.randn_like(deviation)


class RothNetwork(Network):
    """Two convolutions, two locally connected layers, DropConnect and a softmax.

    It crops its input and subtracts the mean image itself. A single plane fills three channels.
    """

    mean_image: Tensor

    def __init__(self, recipe: Recipe, heads: int) -> None:
        super().__init__()
        channels, *sides = view_shape(recipe)
        self.dimensions, self.crop = len(sides), recipe.crop_pixels
        self.slack, self.ten_crop = recipe.view_pixels - self.crop, recipe.ten_crop
        flat = self.dimensions == 2
        channels = max(channels, 3) if flat else channels
        convolution, pooling = (nn.Conv2d, nn.MaxPool2d) if flat else (nn.Conv3d, nn.MaxPool3d)
        (first,), (second,), local_widths = recipe.widths
        sizes = recipe.kernels
        self.convolutions = nn.Sequential(
            convolution(channels, first, sizes[0], padding=sizes[0] // 2),
            nn.ReLU(inplace=True),
            pooling(3, 2, ceil_mode=True),
            ResponseNorm(first, self.dimensions),
            convolution(first, second, sizes[1], padding=sizes[1] // 2),
            nn.ReLU(inplace=True),
            ResponseNorm(second, self.dimensions),
            pooling(3, 2, ceil_mode=True),
        )
        shape = (self.crop // 4,) * self.dimensions
        self.local = nn.ModuleList(
            LocallyConnected(shape, inputs, outputs, sizes[2])
            for inputs, outputs in zip((second, *local_widths), local_widths, strict=False)
        )
        self.full = DropConnect(prod(shape) * local_widths[-1], recipe.hidden_units, recipe.dropout)
        self.output = nn.Linear(recipe.hidden_units, 2 * heads)
        self.register_buffer("mean_image", torch.zeros(channels, *[self.crop] * self.dimensions))
        initialise(self.convolutions[0], FIRST_STD)
        initialise(self.convolutions[4], SECOND_STD)
        for layer in self.local:
            initialise(layer, LOCAL_STD)
        for layer in (self.full, self.output):
            initialise(layer, FULL_STD)

    def set_mean_image(self, mean_view: Tensor) -> None:
        """Keep the centre of the training views' (C, [D,] H, W) mean."""
        self.mean_image[:] = self._cut(mean_view, [self.slack // 2] * self.dimensions) * GREY_LEVELS

    def logits(self, views: Tensor) -> Tensor:
        """Of a random crop, flipped half the time, in training; otherwise of the centre crop."""
        if not self.training:
            return self.crop_logits(self._cut(views, [self.slack // 2] * self.dimensions))
        corners = torch.randint(self.slack + 1, (len(views), self.dimensions)).tolist()
        crops = torch.stack([self._cut(*pair) for pair in zip(views, corners, strict=True)])
        flipped = torch.rand(len(views), *[1] * (views.ndim - 1)).to(views.device) < 0.5
        return self.crop_logits(torch.where(flipped, crops.flip(-1), crops))

    def forward(self, views: Tensor) -> Tensor:
        """With `ten_crop`, the mean over four corners and the centre, each also mirrored."""
        if not self.ten_crop:
            return super().forward(views)
        middle = [self.slack // 2] * self.dimensions
        corners = [[*middle[2:], *corner] for corner in product((0, self.slack), repeat=2)]
        crops = [self._cut(views, corner) for corner in (middle, *corners)]
        # One crop at a time keeps the maps small enough for the processor's cache.
        both = [self.crop_logits(torch.cat([crop, crop.flip(-1)])) for crop in crops]
        heads = self.output.out_features // 2
        return torch.sigmoid(torch.cat(both)).reshape(10, -1, heads).mean(dim=0)

    def crop_logits(self, crops: Tensor) -> Tensor:
        maps = self.convolutions(crops * GREY_LEVELS - self.mean_image).flatten(2).permute(2, 0, 1)
        for layer in self.local:
            maps = torch.relu(layer(maps))
        return log_odds(self.output(torch.relu(self.full(maps.transpose(0, 1).flatten(1)))))

    def parameter_groups(self, recipe: Recipe) -> list[dict[str, object]]:
        """No decay on convolutions or biases, more on the last layer; biases learn faster."""

        def named(ending: str, *modules: nn.Module) -> list[nn.Parameter]:
            return [p for m in modules for name, p in m.named_parameters() if name.endswith(ending)]

        rate, decay = recipe.learning_rate, recipe.weight_decay
        return [
            {"params": named("weight", self.convolutions), "weight_decay": 0.0},
            {"params": named("weight", self.local, self.full)},
            {"params": named("weight", self.output), "weight_decay": decay * OUTPUT_DECAY_FACTOR},
            {"params": named("bias", self), "weight_decay": 0.0, "lr": rate * BIAS_RATE_FACTOR},
        ]

    def _cut(self, views: Tensor, corner: list[int]) -> Tensor:
        for axis, start in enumerate(corner, views.ndim - len(corner)):
            views = views.narrow(axis, start, self.crop)
        return views
