"""Draw, render and augment the batches of one network."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ctsieve.recipe import Recipe
from ctsieve.training.experts.examples import Examples, Rows, Urn
from ctsieve.training.variation import cut_sides, sharpen, vary_lung
from ctsieve.views.poses import Poses, copy_poses, random_poses

LESION_SHARES = (0.05, 0.9)  # a natural balance is kept within these, so both classes are seen
CUT_SHARE = 0.12
SHARPENING = 0.6  # the most that a view is sharpened, as a share of what blurring would remove


@dataclass(frozen=True, eq=False)
class Batch:
    """Views with their labels, and the kind of each (-1: every expert learns from it)."""

    views: NDArray[np.float32]
    labels: NDArray[np.bool_]
    kinds: Rows


@dataclass(frozen=True, eq=False)
class Sampler:
    """Batches of all lesions and of some negatives."""

    examples: Examples
    kinds: Rows
    lesions: Urn
    negatives: Urn
    recipe: Recipe

    @staticmethod
    def of(examples: Examples, kinds: Rows, recipe: Recipe, *, kind: int | None = None) -> Sampler:
        """A sampler of the negatives of one `kind`, or of all if it is None or has none."""
        negatives = examples.negatives
        if (kinds[negatives] == kind).any():
            negatives = negatives[kinds[negatives] == kind]
        urns = Urn.of(examples, examples.lesions), Urn.of(examples, negatives)
        return Sampler(examples, kinds, *urns, recipe)

    @property
    def lesion_share(self) -> float:
        """Half, or under a natural balance the copied lesions' share (Eun et al., table 1)."""
        if self.recipe.balance == "even":
            return 0.5
        lesions = len(self.lesions.rows) * self.recipe.lesion_copies
        negatives = len(self.negatives.rows) * self.recipe.negative_weight
        return float(np.clip(lesions / (lesions + negatives), *LESION_SHARES))

    def batch(self, size: int, rng: np.random.Generator, *, augmented: bool = True) -> Batch:
        """`size` views in fresh poses. Without `augmented` they are as a model would see them."""
        lesions = int(size * self.lesion_share + rng.random())
        rows = np.append(self.lesions.draw(lesions, rng), self.negatives.draw(size - lesions, rng))
        labels = self.examples.labels[rows]
        if augmented and self.recipe.lesion_copies > 1:
            poses = self._copies(labels, rng)
        else:
            poses = random_poses(self.recipe, size, rng)
        if augmented and self.recipe.negative_zoom > 1:
            enlarged = self.recipe.negative_zoom ** (rng.random(size) * ~labels)
            poses = poses.zoomed(1 / enlarged)
        views = self.examples.views(rows, poses, self.recipe)
        if augmented and self.recipe.vary_tissue:
            _vary_tissue(views, self.recipe, rng)
        if augmented:
            views = augment(views, self.recipe, rng)
        return Batch(views, labels, self.kinds[rows])

    def _copies(self, labels: NDArray[np.bool_], rng: np.random.Generator) -> Poses:
        copies = rng.integers(self.recipe.lesion_copies, size=len(labels))
        return copy_poses(self.recipe)[copies * (labels | self.recipe.copy_negatives)]


def _vary_tissue(cubes: NDArray[np.float32], recipe: Recipe, rng: np.random.Generator) -> None:
    """What only a cube can show: other lungs, thicker slices and the ends of a scan. In place."""
    low, high = recipe.window_hu
    for (cube,) in cubes:
        hu = cube * np.float32(high - low) + np.float32(low)
        if recipe.region == "lung":
            vary_lung(hu, rng)
        sharpen(hu, (rng.uniform(-0.25, 0.15),))
        if rng.random() < CUT_SHARE:
            cut_sides(hu, rng)
        cube[:] = (hu - low) / (high - low)


def augment(
    views: NDArray[np.float32], recipe: Recipe, rng: np.random.Generator
) -> NDArray[np.float32]:
    """Vary noise, sharpness and contrast, as scanners do, so that none of them marks a lesion."""
    count = len(views)

    def per_view(low: float, high: float) -> NDArray[np.float32]:
        return rng.uniform(low, high, (count, *[1] * (views.ndim - 1))).astype(np.float32)

    if recipe.noise_hu:
        # Squaring the draw leaves most views nearly clean.
        deviation = recipe.noise_hu / (recipe.window_hu[1] - recipe.window_hu[0])
        noise = rng.standard_normal(views.shape, np.float32)
        views = views + noise * (per_view(0, 1) ** 2 * deviation)
    if recipe.blur_pixels:
        steps = np.arange(recipe.view_pixels)
        blur = np.exp(-0.5 * ((steps[:, None] - steps) / recipe.blur_pixels) ** 2)
        blur = (np.where(blur < 1e-6, 0, blur) / blur.sum(axis=1)[:, None]).astype(np.float32)
        amount = per_view(-SHARPENING, 1) * (per_view(0, 1) < 0.6)
        views = views + (blur @ views @ blur.T - views) * amount
    if jitter := recipe.intensity_jitter:
        views = views * per_view(1 - jitter, 1 + jitter) + per_view(-jitter / 3, jitter / 3)
    return views.clip(0, 1)
