"""Train the outliner on crops with masks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ctsieve.core.scan import Scan
from ctsieve.datasets.crops import Crop
from ctsieve.networks.building import load_weights, placed
from ctsieve.networks.outliner import Outliner
from ctsieve.training.budget import Budget
from ctsieve.training.checkpoint import checkpoint_of
from ctsieve.training.export import export_graph
from ctsieve.training.loop import optimise
from ctsieve.training.outliner.batches import BATCH, OutlinerBatch, WindowSampler
from ctsieve.training.outliner.examples import Example, example_of
from ctsieve.training.outliner.painting import PaintedChest, painted
from ctsieve.training.schedule import Progress, Schedule

RATE, FINE_TUNING_RATE = 5e-3, 2e-3
VOLUME_WEIGHT, SOLID_WEIGHT, TYPE_WEIGHT = 0.3, 0.4, 0.25
MOST_PAINTED, WINDOWS_PER_PAINTED = 1600, 100
PAINTING_SHARE = 0.1  # of a timed budget, at most
DONOR_SHARE = 0.25  # the largest nodules have the most detailed shapes


def fit_outliner(
    name: str,
    crops: Sequence[Crop],
    *,
    graph: Path,
    steps: int,
    budget: Budget,
    seed: int,
    device: torch.device,
    start_from: Path | None = None,
    chests: Iterable[Scan] = (),
) -> Progress:
    """Write the outliner to `graph`, trained for the budget's time or else for `steps`.

    Masses are painted into the lungs of `chests`, which are whole scans; without any, the outliner
    knows only lesions of the crops' sizes. Checkpoints lie beside the graph.
    """
    real = [example_of(crop) for crop in crops]
    count = MOST_PAINTED if budget.is_limited else steps * BATCH // WINDOWS_PER_PAINTED
    made = _painted(real, chests, min(count, MOST_PAINTED), budget.part(PAINTING_SHARE), seed)
    sampler = WindowSampler(real, made, seed)
    torch.manual_seed(seed)
    network = Outliner()
    if start_from:
        load_weights(network, start_from)
    placed(network, device)
    rate = FINE_TUNING_RATE if start_from else RATE
    progress = optimise(
        name,
        network,
        torch.optim.AdamW(network.parameters(), rate, weight_decay=0.05, fused=True),
        Schedule.filling(budget.part_of_rest(1.0), steps),
        batch=sampler.batch,
        loss=partial(_loss, network),
        checkpoint=checkpoint_of(graph),
        clip_norm=2.0,
    )
    example = torch.from_numpy(sampler.batch(0).windows[:2])
    export_graph(
        network,
        example,
        graph,
        input_name="windows",
        output_name="shares",
        dynamic_axes={0: "windows"},
        planar=False,  # a scan has too few windows to make up for opening a larger graph
    )
    return progress


def _painted(
    real: Sequence[Example], chests: Iterable[Scan], count: int, budget: Budget, seed: int
) -> list[Example]:
    hosts = [host for host in map(PaintedChest.of, chests) if len(host.points_mm)]
    donors = sorted(real, key=lambda each: -each.centre_and_size[1])
    donors = donors[: 1 + int(DONOR_SHARE * len(real))]
    rng = np.random.default_rng(seed)
    made: list[Example] = []
    while hosts and len(made) < count and not budget.is_spent:
        made.append(painted(hosts, donors, rng))
    return made


def _loss(network: Outliner, batch: OutlinerBatch) -> Tensor:
    """Cross-entropy and overlap of the shares, the error of the volume, and the type."""
    device = network.head.weight.device
    windows, wanted, types = (torch.from_numpy(each).to(device) for each in vars(batch).values())
    logits, type_logits = network.logits(windows.to(memory_format=torch.channels_last_3d))
    logits, wanted = logits.flatten(2).contiguous(), wanted.flatten(2)
    shares, volumes = logits.sigmoid(), wanted.sum(2)
    # Each lesion counts alike, however much of its window it fills.
    entropy = binary_cross_entropy_with_logits(logits, wanted, reduction="none").sum(2)
    entropy = entropy / (volumes[:, :1] + 200)
    misfit = (shares - wanted).square().sum(2) / ((shares.square() + wanted.square()).sum(2) + 20)
    volume = ((shares[:, 0].sum(1) + 5) / (volumes[:, 0] + 5)).log().abs()
    outline, solid = (entropy / 2 + misfit).mean(0)
    type_entropy = -(types * type_logits.log_softmax(1)).sum(1).mean()
    return (
        outline + SOLID_WEIGHT * solid + VOLUME_WEIGHT * volume.mean() + TYPE_WEIGHT * type_entropy
    )
