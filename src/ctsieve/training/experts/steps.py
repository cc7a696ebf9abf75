"""What each step of tier two's training is shown. Making it needs no PyTorch."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ctsieve.recipe import Recipe
from ctsieve.recipe.tier_two import Stage
from ctsieve.training.experts.batches import ExpertBatch, Sampler
from ctsieve.training.experts.examples import Examples, Rows, WeightedRows
from ctsieve.training.schedule import Schedule
from ctsieve.views.grids import view_shape
from ctsieve.views.poses import centre_pose

AUTOENCODER_BATCH = 64


def step_batch(
    views: Sampler, patches: Sampler | None, schedule: Schedule, seed: int, step: int, share: float
) -> tuple[ExpertBatch, ExpertBatch | None]:
    rng, size = np.random.default_rng([seed, step]), batch_size(views.recipe, schedule, share)
    drawn = views.batch(size, rng)
    return drawn, patches.batch(_patch_count(views.recipe, size), rng) if patches else None


def batch_size(recipe: Recipe, schedule: Schedule, share: float) -> int:
    return (
        stage_at(recipe, schedule, share)[1] if recipe.schedule == "stages" else recipe.batch_size
    )


def stage_at(recipe: Recipe, schedule: Schedule, share: float) -> Stage:
    """The stages keep their shares of the epochs, whether the schedule counts steps or seconds."""
    timed = schedule.budget.is_limited
    ends = np.cumsum([epochs if timed else epochs / size for epochs, size, _ in recipe.stages])
    return recipe.stages[int(np.searchsorted(ends[:-1], share * ends[-1], side="right"))]


def _patch_count(recipe: Recipe, views: int) -> int:
    """Enough patches to be `patch_share` of the planes in a batch."""
    planes = views * (3 if recipe.network == "volume" else view_shape(recipe)[0])
    return max(2, round(planes * recipe.patch_share / (1 - recipe.patch_share)))


def autoencoder_batch(
    examples: Examples, negatives: WeightedRows, recipe: Recipe, seed: int, step: int, _share: float
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Patches as the autoencoder sees them, and as it is to rebuild them."""
    rng = np.random.default_rng([seed, step])
    clean = axial_patches(examples, negatives.draw(AUTOENCODER_BATCH, rng), recipe)
    if recipe.split != "denoising" or not recipe.denoising_share:
        return clean, clean
    return clean * (rng.random(clean.shape, np.float32) >= recipe.denoising_share), clean


def axial_patches(examples: Examples, rows: Rows, recipe: Recipe) -> NDArray[np.float32]:
    """The axial plane of each row's centre view, as (rows, H, W)."""
    axial = recipe.model_copy(update={"layout": "axial", "interpolation": "linear"})
    return examples.views(rows, centre_pose(recipe)[np.zeros(len(rows), np.intp)], axial)[:, 0]
