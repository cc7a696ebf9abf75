"""Train the shape network."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from ctsieve.anatomy.shape_grid import SHAPE
from ctsieve.networks.layers import decay_groups
from ctsieve.networks.lung_shape import LungShapeNetwork
from ctsieve.training.export import export_graph
from ctsieve.training.loop import optimise
from ctsieve.training.lung_shape.examples import example
from ctsieve.training.lung_shape.hosts import Labels
from ctsieve.training.muon import Muon
from ctsieve.training.schedule import Schedule, warm_cosine

Batch = tuple[Tensor, Tensor, Tensor, Tensor]

UPRIGHT, MIRRORED = 8, 3  # examples in a batch; the mirrored ones are copies of the first
LEARNING_RATE, WEIGHT_DECAY = 5e-3, 0.05
PLAIN_SHARE, SECOND_RATE = 0.75, 0.4  # of the steps have plain losses; the rate of the others
VALIDATION_BATCHES = 24
DICE_SMOOTHING = 8.0  # voxels of the maps, of about 0.5 mL each
MIRRORINGS = ((0,), (1,), (2,), (2,), (2,), (0, 1), (0, 2), (1, 2), (0, 1, 2))


def batch_of(hosts: Sequence[Labels], rng: np.random.Generator, *, irregular: bool) -> Batch:
    picked = rng.integers(len(hosts), size=UPRIGHT)
    examples = [example(hosts[n], rng, irregular=irregular) for n in picked]
    air, maps, weights = (list(each) for each in zip(*examples, strict=True))
    mirrored = np.zeros((UPRIGHT + MIRRORED, 3), np.float32)
    for n in range(MIRRORED):
        axes = MIRRORINGS[rng.integers(len(MIRRORINGS))]
        air.append(np.flip(air[n], axes))
        mirrored[UPRIGHT + n, list(axes)] = 1
    inputs, targets, counts = (torch.from_numpy(np.stack(each)) for each in (air, maps, weights))
    return inputs, targets, counts, torch.from_numpy(mirrored)


def shape_loss(network: LungShapeNetwork, batch: Batch) -> Tensor:
    """Dice makes a small piece count as much as a large one."""
    air, targets, weights, mirrored = batch
    maps, mirrorings = network.logits(air, UPRIGHT)
    maps = maps.contiguous()
    errors = cross_entropy(maps, targets, weights, reduction="none").mean((0, 2, 3, 4))
    found, truth = maps[:, :2].sigmoid() * weights[:, :2], targets[:, :2] * weights[:, :2]
    overlap, total = (found * truth).sum((2, 3, 4)), (found + truth).sum((2, 3, 4))
    dice = 1 - ((2 * overlap + DICE_SMOOTHING) / (total + DICE_SMOOTHING)).mean(0)
    voxels = errors @ torch.tensor([30.0, 15.0, 2.0])
    return voxels + dice[0] + 0.3 * dice[1] + cross_entropy(mirrorings, mirrored)


def _rate(step: int, share: float) -> float:
    """The rate has fallen to about a twentieth when the irregular losses begin, and rises again."""
    if share < PLAIN_SHARE:
        return warm_cosine(step, 0.87 * share / PLAIN_SHARE)
    return SECOND_RATE * warm_cosine(step, (share - PLAIN_SHARE) / (1 - PLAIN_SHARE))


def fit_lung_shape(
    hosts: Sequence[Labels], validation: Sequence[Labels], graph: Path, *, steps: int, seed: int
) -> None:
    """Write `graph`. A second call goes on from the checkpoint beside it."""
    torch.manual_seed(seed)
    network = LungShapeNetwork().to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    rngs = map(np.random.default_rng, range(VALIDATION_BATCHES))
    checks = [batch_of(validation, rng, irregular=True) for rng in rngs]
    optimise(
        "lung shape",
        network,
        Muon(decay_groups(network), LEARNING_RATE, WEIGHT_DECAY, head=network.head.weight),
        Schedule(steps, checks=20, patience=20),
        batch=lambda step, share: batch_of(
            hosts, np.random.default_rng([seed, step]), irregular=share >= PLAIN_SHARE
        ),
        rate=_rate,
        loss=lambda batch: shape_loss(network, batch),
        validate=lambda: float(np.mean([float(shape_loss(network, each)) for each in checks])),
        checkpoint=graph.with_suffix(".checkpoint"),
        clip_norm=5.0,
    )
    export_graph(
        network,
        torch.zeros(1, *SHAPE),
        graph,
        input_name="air",
        output_name="logits",
        dynamic_axes={},
        planar=False,
    )
