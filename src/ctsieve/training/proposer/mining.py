"""Search the training scans for the proposer's own false peaks, to teach it those next."""

from __future__ import annotations

from itertools import zip_longest

import numpy as np

from ctsieve.candidates.proposer import Network, propose
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Floats
from ctsieve.recipe import Recipe
from ctsieve.training.budget import Budget
from ctsieve.training.data.cache import StoredScan
from ctsieve.training.data.labels import FALSE, training_labels
from ctsieve.training.proposer.batches import CropSampler

HARD_NEGATIVES_PER_SCAN = 60
MOST_HARD_NEGATIVES = 1000  # on each level
SUB_VOLUMES_PER_SCAN = 80  # that take about as long to search


def proposals_for(scan: StoredScan, network: Network, recipe: Recipe, limit: int) -> Marks:
    levels = [scan.level(number) for number in range(len(recipe.proposer_spacings_mm))]
    peaks = propose(levels, scan.region(), network, recipe, limit=limit)
    return peaks.take(scan.is_clear_of_edges(peaks.centres_mm))


def mined(
    sampler: CropSampler, network: Network, scans: int, budget: Budget, rng: np.random.Generator
) -> Floats:
    """The sampler's hard negatives, renewed for so many whole scans and as much in sub-volumes."""
    rows = rng.permutation(sampler.healthy_rows).tolist()
    whole = [[row] for row in rows if not sampler.scans[row].case.sub_volume]
    small = [row for row in rows if sampler.scans[row].case.sub_volume]
    starts = range(0, len(small), SUB_VOLUMES_PER_SCAN)
    groups = [small[start : start + SUB_VOLUMES_PER_SCAN] for start in starts]
    hard = sampler.hard_negatives
    nothing: list[int] = []
    for one, group in zip_longest(whole[:scans], groups[:scans], fillvalue=nothing):
        found = [_false_peaks(sampler, row, network, rng) for row in one + group]
        hard = np.concatenate([hard[~np.isin(hard[:, 0], one + group)], *found])
        if budget.is_spent:
            break
    hard = hard[np.argsort(-hard[:, 5], kind="stable")]
    levels = range(len(sampler.recipe.proposer_spacings_mm))
    return np.concatenate([hard[hard[:, 1] == level][:MOST_HARD_NEGATIVES] for level in levels])


def _false_peaks(
    sampler: CropSampler, row: int, network: Network, rng: np.random.Generator
) -> Floats:
    scan, recipe = sampler.scans[sampler.random_copy(row, rng)], sampler.recipe
    marks = proposals_for(
        scan, network, recipe, 3 * (HARD_NEGATIVES_PER_SCAN + len(scan.case.lesions))
    )
    false = marks.take(training_labels(marks, scan.case, recipe) == FALSE)
    false = false.take(slice(HARD_NEGATIVES_PER_SCAN))
    rows = np.full(len(false), row)
    return np.column_stack([rows, false.columns["level"], false.centres_mm, false.columns["logit"]])
