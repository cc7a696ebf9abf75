"""Train the proposer, mining its own false peaks as it goes."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import smooth_l1_loss, softplus

from ctsieve.candidates.proposer import DEPTH_MULTIPLE, by_level, unpacked
from ctsieve.core.marks import Marks
from ctsieve.model.sessions import Graph
from ctsieve.networks.building import load_weights, placed
from ctsieve.networks.devices import half_precision, is_gpu
from ctsieve.networks.layers import decay_groups
from ctsieve.networks.proposer import Proposer, build_proposer
from ctsieve.networks.runners import BlockRunner
from ctsieve.recipe import Recipe
from ctsieve.training.budget import Budget
from ctsieve.training.checkpoint import checkpoint_of
from ctsieve.training.data.cache import StoredScan
from ctsieve.training.data.labels import PRESUMED_BELOW
from ctsieve.training.export import export_graph
from ctsieve.training.loop import optimise
from ctsieve.training.muon import Muon
from ctsieve.training.proposer.batches import CropSampler, ProposerBatch
from ctsieve.training.proposer.mining import mined, rows_to_mine
from ctsieve.training.proposer.searching import Search, false_peaks, searched
from ctsieve.training.proposer.targets import CROP
from ctsieve.training.schedule import Progress, Schedule
from ctsieve.training.workers import JobRunner

NEGATIVE_WEIGHT, SHAPE_WEIGHT = 0.5, 1.0
LABEL_SMOOTHING = (
    0.01  # the share of a lesion's target that says "healthy", which keeps its logit finite
)
WEIGHT_DECAY = 0.05
CHECKS = 12
VALIDATION_BATCHES = 12
FEW_SCANS = 8  # in a round of mining; to search more, the network is exported for the workers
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
    runner: JobRunner | None = None,
) -> Progress:
    """Write the proposer to `graph`, trained for the budget's time or else for `steps`.

    Checkpoints lie beside the graph.
    """
    schedule = Schedule.filling(budget, steps)
    torch.manual_seed(seed)
    network = build_proposer(recipe)
    if start_from:
        load_weights(network, start_from)
    placed(network, device)
    sampler = CropSampler(training, recipe, seed)

    def export(path: Path) -> Path:
        export_proposer(network, sampler.batch(0).voxels[:1, :, :DEPTH_MULTIPLE], path)
        return path

    def search(scans: Sequence[StoredScan]) -> Generator[Marks, None, None]:
        proposer: Path | Graph = partial(_infer, network)
        shared = JobRunner()
        if is_gpu(device):
            proposer = BlockRunner(network)
        elif sum(not scan.case.sub_volume for scan in scans) > FEW_SCANS:
            proposer, shared = export(graph.with_name("mining.onnx")), runner or shared
        searches = [Search(scan, recipe, proposer) for scan in scans]
        return searched(false_peaks, searches, shared, on_gpu=is_gpu(device))

    def mine(check: int) -> None:
        rows = rows_to_mine(sampler, schedule.steps // CHECKS, check)
        allowed, rng = budget.part(MINING_SHARE / checks), np.random.default_rng([seed, check])
        sampler.state["hard_negatives"] = mined(sampler, rows, search, allowed, rng)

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
    export(graph)
    return progress


def export_proposer(network: Proposer, voxels: NDArray[np.float32], graph: Path) -> None:
    """Write the graph from `voxels` to `cells`, checked against PyTorch on `voxels`."""
    export_graph(
        network,
        torch.from_numpy(voxels),
        graph,
        input_name="voxels",
        output_name="cells",
        dynamic_axes={2: "slices", 3: "rows", 4: "columns"},
    )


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
    """Each lesion's best central cell against all negative cells, plus place and size.

    Cells are picked by their numbers, since a GPU would have to stop and count those of a mask.
    """
    count, targets = len(batch.targets), batch.targets
    output = by_level(_forward(network, batch.voxels), CROP)
    output = output[_on_device(network, np.arange(count)), _on_device(network, batch.levels)]
    cells = unpacked(output).movedim(1, -1).flatten(0, 3)
    logits = cells[:, 0]

    firsts = np.cumsum([0, *(each.lesions for each in targets)])
    numbers = [np.where(t.core < 0, -1, t.core + n) for t, n in zip(targets, firsts, strict=False)]
    lesions = np.ravel(numbers)
    core = np.flatnonzero(lesions >= 0)
    best = logits.new_zeros(int(firsts[-1])).scatter_reduce(
        0,
        _on_device(network, lesions[core]),
        logits[_on_device(network, core)],
        "amax",
        include_self=False,
    )
    negative = _on_device(network, np.ravel([each.negative for each in targets]))
    # What looks like a lesion in a scan that nobody has read in full may well be one.
    presumed = _on_device(network, batch.presumed.repeat(len(cells) // count))
    negative &= (logits < PRESUMED_BELOW) | ~presumed
    score = (softplus(-best) + LABEL_SMOOTHING * softplus(best)).sum()
    score = score + NEGATIVE_WEIGHT * (softplus(logits) * negative).sum()

    weights = np.ravel([each.shape_weight for each in targets])
    body = np.flatnonzero(weights)
    wanted = _on_device(network, np.reshape([each.shape for each in targets], (-1, 4))[body])
    found = cells[_on_device(network, body), 1:]
    errors = smooth_l1_loss(found, wanted, reduction="none", beta=0.15).sum(dim=1)
    return (score + SHAPE_WEIGHT * (errors * _on_device(network, weights[body])).sum()) / count
