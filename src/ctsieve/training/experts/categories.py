"""Share the false candidates among the experts (Eun et al., 4.1 and figure 12)."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from ctsieve.recipe import Recipe
from ctsieve.store.arrays import save_arrays
from ctsieve.store.records import TRAINING
from ctsieve.training.budget import Budget
from ctsieve.training.experts.autoencoder import axial_patches, fit_autoencoder
from ctsieve.training.experts.clustering import Codes, cluster
from ctsieve.training.experts.examples import Examples, Rows

log = logging.getLogger(__name__)

EVERY_EXPERT = -1
CLUSTERED_SAMPLE = 20_000
GALLERY_SAMPLE = 1500
CHUNK = 1024
FALLBACK_EXPERTS = 5  # for "auto", when there is nothing to choose by


@dataclass(frozen=True, eq=False)
class Categories:
    """The kind of each training and validation row; -1 for a row that every expert sees.

    `gallery` is a file with a sample's `codes`, `kinds`, `patches` and `reconstructions`.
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
    if recipe.split == "all" or count == 1:
        return Categories(count, _unsorted(training), _unsorted(validation))
    if recipe.split == "random":
        return _at_random(training, validation, count, rng)
    network = fit_autoencoder(
        training,
        recipe,
        checkpoint=work / "autoencoder.npz",
        budget=budget,
        seed=seed,
        device=device,
    )

    def encode(examples: Examples, rows: Rows) -> Codes:
        patches = torch.from_numpy(axial_patches(examples, rows, recipe))
        with torch.no_grad():
            return network.encode(patches.to(device)).cpu().numpy()

    sample = rng.permutation(training.negatives)[:CLUSTERED_SAMPLE]
    codes = np.concatenate([encode(training, rows) for rows in _chunks(sample)])
    clusters = cluster(codes, recipe, seed)
    if clusters is None:
        log.warning("categories: the code is the same for every negative; splitting at random")
        return _at_random(training, validation, count, rng)
    known, held_out = _unsorted(training), _unsorted(validation)
    known[sample] = clusters.kinds(codes)
    for examples, kinds in ((training, known), (validation, held_out)):
        for rows in _chunks(examples.negatives[kinds[examples.negatives] == EVERY_EXPERT]):
            kinds[rows] = clusters.kinds(encode(examples, rows))

    patches = axial_patches(training, sample[:GALLERY_SAMPLE], recipe)
    with torch.no_grad():
        rebuilt = network(torch.from_numpy(patches).to(device)).cpu().numpy()
    gallery = work / "categories.npz"
    arrays = {
        "format_version": TRAINING.version,
        "codes": codes[:GALLERY_SAMPLE, clusters.alive],
        "kinds": known[sample[:GALLERY_SAMPLE]],
        "patches": _coarse(patches),
        "reconstructions": _coarse(rebuilt),
    }
    save_arrays(gallery, arrays, compressed=True)
    return Categories(len(clusters.centres), known, held_out, gallery)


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
