"""Fit the K experts of a recipe and export them as one graph."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from ctsieve.core.errors import InputError
from ctsieve.networks.building import build_members, load_weights, placed
from ctsieve.networks.devices import torch_device
from ctsieve.networks.experts import Ensemble
from ctsieve.recipe import Recipe
from ctsieve.store.keys import content_key, sha256
from ctsieve.training.budget import Budget
from ctsieve.training.experts.batches import Sampler
from ctsieve.training.experts.categories import categorise, sampler_of
from ctsieve.training.experts.ensemble import (
    count_flops,
    expert_count,
    export_experts,
    set_mean_view,
)
from ctsieve.training.experts.examples import EVERY_EXPERT, Examples
from ctsieve.training.experts.member import fit_member, make_schedule
from ctsieve.training.extending import folder_for
from ctsieve.training.schedule import Progress, Schedule

log = logging.getLogger(__name__)

SORTING_TIME_SHARE = 0.2  # at most, for the autoencoder and the scout
STEP_FIELDS = {"steps", "proposer_steps", "outliner_steps"}
EXPORT_SECONDS = 2.0
MIN_VALIDATION_LESIONS = 8  # with fewer, the best check is chosen by chance
VALIDATION_SHARE = 0.02  # of all the views that training shows, at each check
VALIDATION_VIEWS = (128, 4096)
TRAINING_FLOPS_PER_SECOND = 1e10  # roughly, in forward passes; it only sizes the validation


@dataclass(frozen=True)
class Fitted:
    """The exported experts. `flops_per_view` counts all of them, and all ten crops if any."""

    graph: Path
    parameters: int
    flops_per_view: int
    experts: int
    category_sizes: tuple[int, ...]
    steps: int
    data_wait_share: float
    categories: Path | None


def fit_experts(
    training: Examples,
    validation: Examples | None,
    recipe: Recipe,
    *,
    work: Path,
    budget: Budget | None = None,
    seed: int = 0,
    device: str | torch.device = "auto",
    patches: Examples | None = None,
    start_from: Path | None = None,
    data_key: str | None = None,
    extends: bool = False,
) -> Fitted:
    """Sort the negatives, train the experts and export them, all within the budget.

    The graph takes `views` (n, C, [D,] H, W) and gives `probability` (n, K). `patches` are single
    axial slices that train the default network's encoder as well. `start_from` is such a graph,
    to fine-tune. A second call with the same examples goes on from the checkpoints in `work`.
    So does one with the same `data_key`, which names the patients and annotations behind them.
    With `extends`, so does one with more steps.
    """
    budget = budget or Budget()
    where = torch_device(device) if isinstance(device, str) else device
    _require_both_classes(training, "training candidates")
    if not (recipe.early_stopping and _can_validate(validation)):
        validation = None
    slices = _patch_sampler(patches, recipe)
    data_key = data_key or _fingerprint(start_from, training, validation, patches)
    home = work / content_key(recipe.model_dump(mode="json", exclude=STEP_FIELDS), seed, data_key)
    work = folder_for(home, (recipe.proposer_steps, recipe.steps), extends=extends)

    if start_from is not None:
        recipe = recipe.changed(experts=expert_count(start_from))
    categories = categorise(
        training,
        validation or Examples.none(),
        recipe,
        work=work,
        budget=budget.part(SORTING_TIME_SHARE),
        seed=seed,
        device=where,
    )
    experts = categories.count if start_from is None else int(recipe.experts)
    torch.manual_seed(seed)
    members = build_members(recipe, experts)
    ensemble = Ensemble(members, pool_odds=recipe.pool_odds)
    if start_from is not None:
        load_weights(ensemble, start_from)
    flops = count_flops(ensemble, recipe)
    kinds = categories.training[training.negatives]
    sizes = [
        int(np.isin(kinds, (k % categories.count, EVERY_EXPERT)).sum()) for k in range(experts)
    ]
    log.info("experts: %d lesions; negatives for each: %s", len(training.lesions), sizes)

    done: list[Progress] = []
    for number, network in enumerate(members):
        kind = None if recipe.shared_trunk else number % categories.count
        sampler = sampler_of(training, categories.training, recipe, kind)
        held = sampler_of(validation, categories.validation, recipe, kind) if validation else None
        if start_from is None:
            set_mean_view(network, sampler, seed)
        own = budget.part_of_rest(1 / (len(members) - number), reserve_seconds=EXPORT_SECONDS)
        candidates = len(sampler.lesions.rows) + len(sampler.negatives.rows)
        schedule = make_schedule(recipe, candidates, own)
        torch.manual_seed(seed + number)
        progress = fit_member(
            "experts" if len(members) == 1 else f"expert {number + 1} of {len(members)}",
            placed(network, where),
            sampler,
            schedule,
            validation=held,
            validation_views=_validation_views(schedule, recipe, flops / len(members)),
            patches=slices,
            kind_count=categories.count if recipe.shared_trunk else 1,
            checkpoint=work / f"network-{number}-of-{experts}.npz",
            seed=seed * len(members) + number,
        )
        done.append(progress)
        budget = budget.charged(max(0.0, progress.seconds - own.spent_seconds))  # before a restart

    graph = work / "experts.onnx"
    export_experts(ensemble, sampler.batch(2, np.random.default_rng(seed)).views, graph)
    return Fitted(
        graph,
        sum(parameter.numel() for parameter in ensemble.parameters()),
        flops,
        experts,
        tuple(sizes),
        sum(progress.steps for progress in done),
        sum(p.waited_seconds for p in done) / max(1e-9, sum(p.seconds for p in done)),
        categories.gallery,
    )


def _require_both_classes(examples: Examples, name: str) -> None:
    if not len(examples.lesions):
        raise InputError(f"none of the {name} is a lesion. Add annotated lesions.")
    if not len(examples.negatives):
        raise InputError(f"none of the {name} is false. Add fully annotated or healthy scans.")


def _can_validate(validation: Examples | None) -> bool:
    if validation is None:
        return False
    enough = len(validation.lesions) >= MIN_VALIDATION_LESIONS and len(validation.negatives) > 0
    if not enough:
        log.info("experts: too few validation examples to stop early, so the whole schedule runs")
    return enough


def _patch_sampler(patches: Examples | None, recipe: Recipe) -> Sampler | None:
    if patches is None or not len(patches) or not recipe.patch_share:
        return None
    if not recipe.takes_patches:
        raise InputError("single-slice patches can train only the networks planes and volume.")
    _require_both_classes(patches, "patches")
    axial = recipe.changed(layout="axial", network="planes", vary_tissue=False)
    return Sampler.of(patches, np.full(len(patches), EVERY_EXPERT), axial)


def _fingerprint(start: Path | None, *sets: Examples | None) -> str:
    """Names the checkpoints' folder, so that those of other data are never resumed."""
    examples = [replace(each, scans=()) for each in sets if each]
    return content_key(start and sha256(start), examples)


def _validation_views(schedule: Schedule, recipe: Recipe, flops_per_view: float) -> int:
    shown = float(schedule.steps * recipe.batch_size)
    if schedule.budget.is_limited:
        shown = schedule.budget.seconds * TRAINING_FLOPS_PER_SECOND / flops_per_view
    return int(np.clip(shown * VALIDATION_SHARE, *VALIDATION_VIEWS))
