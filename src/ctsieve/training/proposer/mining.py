"""Hard negatives: the false peaks of the proposer as it is so far."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from itertools import zip_longest

import numpy as np

from ctsieve.core.marks import Marks
from ctsieve.core.scan import Floats
from ctsieve.training.budget import Budget
from ctsieve.training.data.cache import StoredScan
from ctsieve.training.proposer.batches import CropSampler

STEPS_PER_SCAN = 250
ROUNDS_PER_TURN = 4  # every scan is searched at least once in so many rounds
KEPT, KEPT_PER_SCAN = 1000, 20  # hard negatives on each level; whichever is more
SUB_VOLUMES_PER_SCAN = 80  # that take about as long to search


def scans_per_round(scans: int, steps: int) -> int:
    """Of so many whole scans, in a round of so many steps."""
    return min(scans, max(1, steps // STEPS_PER_SCAN, math.ceil(scans / ROUNDS_PER_TURN)))


def rows_to_mine(sampler: CropSampler, steps: int, number: int) -> list[int]:
    """The scans of round `number`: whole ones in their turn, and about as much in sub-volumes."""
    rows = np.random.default_rng(sampler.seed).permutation(sampler.healthy_rows).tolist()
    whole = [[row] for row in rows if not sampler.scans[row].case.sub_volume]
    small = [row for row in rows if sampler.scans[row].case.sub_volume]
    starts = range(0, len(small), SUB_VOLUMES_PER_SCAN)
    groups = [small[start : start + SUB_VOLUMES_PER_SCAN] for start in starts]

    def in_turn(kind: list[list[int]]) -> list[list[int]]:
        count = scans_per_round(len(kind), steps)
        return [kind[(number * count + n) % len(kind)] for n in range(count)]

    nothing: list[int] = []
    pairs = zip_longest(in_turn(whole), in_turn(groups), fillvalue=nothing)
    return [row for one, group in pairs for row in one + group]


def mined(
    sampler: CropSampler,
    rows: Sequence[int],
    search: Callable[[Sequence[StoredScan]], Generator[Marks, None, None]],
    budget: Budget,
    rng: np.random.Generator,
) -> Floats:
    """The sampler's hard negatives, renewed for as many of these scans as the time allows."""
    found: dict[int, Floats] = {}
    with closing(search([sampler.scans[sampler.random_copy(row, rng)] for row in rows])) as peaks:
        for row, false in zip(rows, peaks, strict=True):
            levels, logits = false.columns["level"], false.columns["logit"]
            found[row] = np.column_stack([[row] * len(false), levels, false.centres_mm, logits])
            if budget.is_spent:
                break
    hard = sampler.hard_negatives
    hard = np.concatenate([hard[~np.isin(hard[:, 0], list(found))], *found.values()])
    hard = hard[np.argsort(-hard[:, 5], kind="stable")]
    whole = sum(not sampler.scans[row].case.sub_volume for row in sampler.healthy_rows)
    kept, count = max(KEPT, KEPT_PER_SCAN * whole), len(sampler.recipe.proposer_spacings_mm)
    return np.concatenate([hard[hard[:, 1] == level][:kept] for level in range(count)])
