"""Train the proposer, mining its own false peaks as it goes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import smooth_l1_loss, softplus

from ctsieve.candidates.proposer import DEPTH_MULTIPLE, by_level, unpacked
from ctsieve.networks.layers import decay_groups
from ctsieve.networks.proposer import Proposer, build_proposer
from ctsieve.recipe import Recipe
from ctsieve.training.budget import Budget
from ctsieve.training.checkpoint import Progress, checkpoint_of
from ctsieve.training.data.cache import StoredScan
from ctsieve.training.data.labels import PRESUMED_BELOW
from ctsieve.training.export import export_graph, load_weights
from ctsieve.training.loop import Schedule, half_precision, optimise
from ctsieve.training.muon import Muon
from ctsieve.training.proposer.batches import CropSampler, ProposerBatch
from ctsieve.training.proposer.mining import mined
from ctsieve.training.proposer.targets import CROP

NEGATIVE_WEIGHT, SHAPE_WEIGHT = 0.5, 1.0
LABEL_SMOOTHING = (
    0.01  # the share of a lesion's target that says "healthy", which keeps its logit finite
)
WEIGHT_DECAY = 0.05
CHECKS = 12
VALIDATION_BATCHES = 12
STEPS_PER_MINED_SCAN = 250
MINING_SHARE = 0.12  # of a timed budget, at most


def fit_proposer(
    name: str,
    training: Sequence[StoredScan],
    validation: Sequence[StoredScan],
    recipe: Recipe,
    *,
    graph: Path,
    steps: int,
    budget: Budget,
    seed: int,
    device: torch.device,
    start_from: Path | None = None,
) -> Progress:
    """Write the proposer to `graph`, trained for the budget's time or else for `steps`.

    Checkpoints lie beside the graph.
    """
    schedule = Schedule.filling(budget, steps)
    torch.manual_seed(seed)
    network = build_proposer(recipe)
    if start_from:
        load_weights(network, start_from)
    network.to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    sampler = CropSampler(training, recipe, seed)

    def mine(check: int) -> None:
        count = max(1, schedule.steps // CHECKS // STEPS_PER_MINED_SCAN)
        allowed = budget.part(MINING_SHARE / checks)
        rng = np.random.default_rng([seed, check])
        found = mined(sampler, partial(_infer, network), count, allowed, rng)
        sampler.state["hard_negatives"] = found

    short = schedule.steps < 50 * CHECKS or budget.seconds < 120
    checks = 3 if short else CHECKS
    held: list[ProposerBatch] = []
    if any(scan.case.fully_annotated for scan in validation):
        checker = CropSampler(validation, recipe, seed)
        held = [checker.batch(n) for n in range(1 if short else VALIDATION_BATCHES)]

    def validate() -> float:
        return float(np.mean([float(_loss(network, batch)) for batch in held]))

    progress = optimise(
        name,
        network,
        Muon(decay_groups(network), recipe.proposer_rate, WEIGHT_DECAY, network.head.weight),
        replace(schedule, checks=checks, patience=CHECKS // 2),
        batch=sampler.batch,
        loss=partial(_loss, network),
        checkpoint=checkpoint_of(graph),
        validate=validate if held else None,
        between=mine,
        sampling=sampler.state,
        clip_norm=5.0,
    )
    example = torch.from_numpy(sampler.batch(0).voxels[:1, :, :DEPTH_MULTIPLE])
    axes = {2: "slices", 3: "rows", 4: "columns"}
    export_graph(
        network, example, graph, input_name="voxels", output_name="cells", dynamic_axes=axes
    )
    return progress


def _on_device(network: Proposer, values: NDArray[np.generic]) -> Tensor:
    return torch.from_numpy(values).to(network.head.weight.device)


def _forward(network: Proposer, voxels: NDArray[np.float32]) -> Tensor:
    return network(_on_device(network, voxels).to(memory_format=torch.channels_last_3d)).float()


def _infer(network: Proposer, voxels: NDArray[np.float32]) -> NDArray[np.float32]:
    device = network.head.weight.device
    half = half_precision(device)
    with torch.no_grad(), torch.autocast(device.type, half, enabled=half is not None):
        return _forward(network, voxels).cpu().numpy()


def _loss(network: Proposer, batch: ProposerBatch) -> Tensor:
    """Each lesion's best central cell against all negative cells, plus place and size."""
    count, targets = len(batch.targets), batch.targets
    output = by_level(_forward(network, batch.voxels), CROP)
    output = output[torch.arange(count), torch.from_numpy(batch.levels)]
    output = unpacked(output).permute(0, 2, 3, 4, 1)
    logits = output[..., 0]

    firsts = np.cumsum([0, *(each.lesions for each in targets)])
    numbers = [np.where(t.core < 0, -1, t.core + n) for t, n in zip(targets, firsts, strict=False)]
    core = _on_device(network, np.stack(numbers))
    best = logits.new_zeros(int(firsts[-1])).scatter_reduce(
        0, core[core >= 0], logits[core >= 0], "amax", include_self=False
    )
    negative = _on_device(network, np.stack([each.negative for each in targets]))
    # What looks like a lesion in a scan that nobody has read in full may well be one.
    negative &= (logits < PRESUMED_BELOW) | ~_on_device(network, batch.presumed)[
        :, None, None, None
    ]
    score = (softplus(-best) + LABEL_SMOOTHING * softplus(best)).sum()
    score = score + NEGATIVE_WEIGHT * softplus(logits[negative]).sum()

    weight = _on_device(network, np.stack([each.shape_weight for each in targets]))
    wanted = _on_device(network, np.stack([each.shape for each in targets]))[weight > 0]
    errors = smooth_l1_loss(output[weight > 0][:, 1:], wanted, reduction="none", beta=0.15)
    shape = (errors.sum(dim=1) * weight[weight > 0]).sum()
    return (score + SHAPE_WEIGHT * shape) / count
