"""Share the false candidates among the experts (Eun et al., 4.1 and figure 12)."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from ctsieve.recipe import Recipe
from ctsieve.store.arrays import save_arrays
from ctsieve.store.records import TRAINING
from ctsieve.training.budget import Budget
from ctsieve.training.experts.autoencoder import Autoencoder, fit_autoencoder
from ctsieve.training.experts.batches import Sampler
from ctsieve.training.experts.clustering import Codes, cluster
from ctsieve.training.experts.examples import EVERY_EXPERT, Examples, Rows
from ctsieve.training.experts.scout import Scout, fit_scout
from ctsieve.training.experts.steps import axial_patches

log = logging.getLogger(__name__)
Describe = Callable[[Examples, Rows], Codes]

CLUSTERED_SAMPLE = 20_000
GALLERY_SAMPLE = 1500
CHUNK = 256
FALLBACK_EXPERTS = 5  # for "auto", when there is nothing to choose by


@dataclass(frozen=True, eq=False)
class Categories:
    """The kind of each training and validation row; -1 for a row that every expert sees.

    `gallery` is a file with a sample's `codes`, `kinds`, `patches` and `reconstructions`. Only an
    autoencoder gives any of the last.
    """

    count: int
    training: Rows
    validation: Rows
    gallery: Path | None = None


def categorise(
    training: Examples,
    validation: Examples,
    recipe: Recipe,
    *,
    work: Path,
    budget: Budget,
    seed: int,
    device: torch.device,
) -> Categories:
    """Split the negatives as the recipe says. Nothing is fitted on `validation`."""
    rng = np.random.default_rng(seed)
    count = FALLBACK_EXPERTS if recipe.experts == "auto" else recipe.experts
    if recipe.split == "all" or (count == 1 and recipe.hard_share == 1):
        return Categories(count, _unsorted(training), _unsorted(validation))
    scout, autoencoder = None, None
    if recipe.split == "features" or recipe.hard_share < 1:
        own = budget.part(0.5 if recipe.split in ("autoencoder", "denoising") else 1)
        path = work / "scout.npz"
        scout = fit_scout(training, recipe, checkpoint=path, budget=own, seed=seed, device=device)
        training, validation = _hardest(training, validation, scout)
    if recipe.split == "random" or count == 1:
        return _at_random(training, validation, count, rng)
    describe: Describe
    if scout and recipe.split == "features":
        describe = scout.features
    else:
        path, own = work / "autoencoder.npz", budget.part(0.5 if scout else 1)
        autoencoder = fit_autoencoder(
            training, recipe, checkpoint=path, budget=own, seed=seed, device=device
        )
        describe = partial(_encoded, autoencoder, recipe)

    sample = rng.permutation(training.negatives)[:CLUSTERED_SAMPLE]
    codes = np.concatenate([describe(training, rows) for rows in _chunks(sample)])
    clusters = cluster(codes, recipe, seed)
    if clusters is None:
        log.warning("categories: the code is the same for every negative; splitting at random")
        return _at_random(training, validation, count, rng)
    known, held_out = _unsorted(training), _unsorted(validation)
    known[sample] = clusters.kinds(codes)
    for examples, kinds in ((training, known), (validation, held_out)):
        for rows in _chunks(examples.negatives[kinds[examples.negatives] == EVERY_EXPERT]):
            kinds[rows] = clusters.kinds(describe(examples, rows))

    patches = axial_patches(training, sample[:GALLERY_SAMPLE], recipe)
    gallery = work / "categories.npz"
    arrays = {
        "format_version": TRAINING.version,
        "codes": codes[:GALLERY_SAMPLE, clusters.alive],
        "kinds": known[sample[:GALLERY_SAMPLE]],
        "patches": _coarse(patches),
        "reconstructions": _coarse(_through(autoencoder, patches) if autoencoder else patches[:0]),
    }
    save_arrays(gallery, arrays, compressed=True)
    return Categories(len(clusters.centres), known, held_out, gallery)


def sampler_of(examples: Examples, kinds: Rows, recipe: Recipe, kind: int | None) -> Sampler:
    """For the network of one `kind`, or with None for that of all.

    Where only the hard negatives have a kind, its own are half of those that it draws.
    """
    common = ~examples.labels & (kinds == EVERY_EXPERT)
    own = (kinds != EVERY_EXPERT) if kind is None else (kinds == kind)
    common_weight, own_weight = examples.weights[common].sum(), examples.weights[own].sum()
    if not (common_weight and own_weight):
        return Sampler.of(examples, kinds, recipe, kind=kind)
    factors = np.where(own, common_weight / own_weight, common | examples.labels)
    return Sampler.of(replace(examples, weights=examples.weights * factors), kinds, recipe)


def _hardest(training: Examples, validation: Examples, scout: Scout) -> tuple[Examples, Examples]:
    """Both, with only those negatives that the scout scores in the top `hard_share` of training."""
    if scout.recipe.hard_share == 1:
        return training, validation
    known, held_out = np.full(len(training), np.inf), np.full(len(validation), np.inf)
    for examples, logits in ((training, known), (validation, held_out)):
        for rows in _chunks(examples.negatives):
            logits[rows] = scout.logits(examples, rows)
    least = np.quantile(known[training.negatives], 1 - scout.recipe.hard_share)
    return (
        replace(training, weights=training.weights * (known >= least)),
        replace(validation, weights=validation.weights * (held_out >= least)),
    )


def _encoded(network: Autoencoder, recipe: Recipe, examples: Examples, rows: Rows) -> Codes:
    return _through(network.encoder, axial_patches(examples, rows, recipe).reshape(len(rows), -1))


def _through(network: torch.nn.Module, values: Codes) -> Codes:
    with torch.no_grad():
        return network(torch.from_numpy(values).to(next(network.parameters()).device)).cpu().numpy()


def _unsorted(examples: Examples) -> Rows:
    return np.full(len(examples), EVERY_EXPERT, np.intp)


def _at_random(
    training: Examples, validation: Examples, count: int, rng: np.random.Generator
) -> Categories:
    """Equal parts: the control that shows whether the categories themselves help."""
    kinds, count = _unsorted(training), min(count, len(training.negatives))
    kinds[training.negatives] = rng.permutation(len(training.negatives)) % count
    held_out = _unsorted(validation)
    held_out[validation.negatives] = rng.permutation(len(validation.negatives)) % count
    return Categories(count, kinds, held_out)


def _chunks(rows: Rows) -> list[Rows]:
    return [rows[start : start + CHUNK] for start in range(0, len(rows), CHUNK)]


def _coarse(pictures: Codes) -> Codes:
    """Values in 0..1 with 256 levels, which compress well."""
    return np.rint(pictures.clip(0, 1) * 255) / np.float32(255)
