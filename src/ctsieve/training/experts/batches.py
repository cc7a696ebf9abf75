"""Draw, render and augment the batches of one network."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.scan import Floats
from ctsieve.recipe import Recipe
from ctsieve.training.experts.examples import Examples, Rows, WeightedRows
from ctsieve.training.variation import cut_sides, noise_like, sharpen, thicken, vary_lung
from ctsieve.views.grids import grid
from ctsieve.views.poses import Poses, copy_poses, random_poses

LESION_SHARES = (0.05, 0.9)  # a natural balance is kept within these, so both classes are seen
CUT_SHARE, BLURRED_SHARE = 0.12, 0.6
SHARPENING = 0.6  # the most that a view is sharpened, as a share of what blurring would remove


@dataclass(frozen=True, eq=False)
class ExpertBatch:
    """Views with their labels, and the kind of each (-1: every expert learns from it)."""

    views: NDArray[np.float32]
    labels: NDArray[np.bool_]
    kinds: Rows


@dataclass(frozen=True, eq=False)
class Sampler:
    """Batches of all lesions and of some negatives."""

    examples: Examples
    kinds: Rows
    lesions: WeightedRows
    negatives: WeightedRows
    recipe: Recipe

    @staticmethod
    def of(examples: Examples, kinds: Rows, recipe: Recipe, *, kind: int | None = None) -> Sampler:
        """A sampler of the negatives of one `kind`, or of all if it is None or has none."""
        negatives = examples.negatives
        if (kinds[negatives] == kind).any():
            negatives = negatives[kinds[negatives] == kind]
        classes = WeightedRows.of(examples, examples.lesions), WeightedRows.of(examples, negatives)
        return Sampler(examples, kinds, *classes, recipe)

    @property
    def lesion_share(self) -> float:
        """Half, or under a natural balance the copied lesions' share (Eun et al., table 1)."""
        if self.recipe.balance == "even":
            return 0.5
        lesions = len(self.lesions.rows) * self.recipe.lesion_copies
        negatives = len(self.negatives.rows) * self.recipe.negative_weight
        return float(np.clip(lesions / (lesions + negatives), *LESION_SHARES))

    def batch(self, size: int, rng: np.random.Generator, *, augmented: bool = True) -> ExpertBatch:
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
            _vary_tissue(views, self.examples.zooms[rows], self.recipe, rng)
        if augmented:
            views = augment(views, self.recipe, rng)
        return ExpertBatch(views, labels, self.kinds[rows])

    def _copies(self, labels: NDArray[np.bool_], rng: np.random.Generator) -> Poses:
        copies = rng.integers(self.recipe.lesion_copies, size=len(labels))
        return copy_poses(self.recipe)[copies * (labels | self.recipe.copy_negatives)]


def _vary_tissue(
    cubes: NDArray[np.float32], zooms: Floats, recipe: Recipe, rng: np.random.Generator
) -> None:
    """What only a cube can show: other lungs, thicker slices and the ends of a scan. In place."""
    low, high = recipe.window_hu
    heights = grid("3d", recipe.view_pixels, fovea=recipe.fovea)[0, :, 0, 0, 2] / recipe.view_pixels
    for (cube,), zoom in zip(cubes, zooms, strict=True):
        hu = cube * np.float32(high - low) + np.float32(low)
        if recipe.region == "lung":
            vary_lung(hu, rng)
        if recipe.thick_slice_share and zoom < 2 and rng.random() < recipe.thick_slice_share:
            thicken(hu, heights * recipe.scales_mm[0] * zoom, rng)
        else:
            sharpen(hu, (rng.uniform(-0.25, 0.15),))
        if rng.random() < CUT_SHARE:
            cut_sides(hu, rng)
        cube[:] = (hu - low) / (high - low)


def augment(
    views: NDArray[np.float32], recipe: Recipe, rng: np.random.Generator
) -> NDArray[np.float32]:
    """Vary noise, sharpness and contrast, as scanners do, so that none of them marks a lesion."""
    deviation = recipe.noise_hu / (recipe.window_hu[1] - recipe.window_hu[0])
    # Squaring the draw leaves most views nearly clean.
    noises = rng.random(len(views)) ** 2 * deviation
    blurs = rng.uniform(-SHARPENING, 1, len(views)) * (rng.random(len(views)) < BLURRED_SHARE)
    gains, offsets = rng.uniform(-1, 1, (2, len(views))) * recipe.intensity_jitter
    varied = views.copy()
    # One view at a time stays in the cache.
    for view, *amounts in zip(varied, noises, blurs, gains, offsets, strict=True):
        noise, blurring, gain, offset = map(float, amounts)
        if noise:
            view += noise_like(view, rng) * noise
        if blurring and recipe.blur_pixels:
            blur = _blur(recipe.view_pixels, recipe.blur_pixels)
            view += (blur @ view @ blur.T - view) * blurring
        view *= 1 + gain
        view += offset / 3
    return varied.clip(0, 1, out=varied)


@cache
def _blur(pixels: int, width: float) -> NDArray[np.float32]:
    steps = np.arange(pixels)
    blur = np.exp(-0.5 * ((steps[:, None] - steps) / width) ** 2)
    return (np.where(blur < 1e-6, 0, blur) / blur.sum(axis=1)[:, None]).astype(np.float32)
