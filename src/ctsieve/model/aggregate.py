"""A candidate's score: the mean over views and experts (Roth et al. eq. 1, Eun et al. eq. 6)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.errors import CtsieveError
from ctsieve.core.scan import Floats, Scan
from ctsieve.model.sessions import Graph
from ctsieve.recipe import Recipe
from ctsieve.views.poses import Poses
from ctsieve.views.render import render_views

# Rows of candidates and a span of views give (rows, views, experts) probabilities.
Scorer = Callable[[NDArray[np.intp], slice], NDArray[np.float32]]
# Rows of candidates and a mean for each give calibrated probabilities.
Calibrate = Callable[[NDArray[np.intp], Floats], Floats]
Flags = NDArray[np.bool_]

PIXELS_PER_PASS = 100_000  # small enough for a network's maps to stay in the cache
PIXELS_PER_RENDER = 8_000_000
ROUNDS = (2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 80)
STANDARD_ERRORS = 1.75
STRICT_ERRORS = 3.0  # between a score and the default threshold
LEAST_VIEWS = 8  # for a score that some threshold flags
PRECISE_WITHIN = 0.02  # of the calibrated probability


def zooms_for(diameters_mm: Floats, recipe: Recipe) -> Floats:
    """How much wider than usual the views have to be to hold each candidate."""
    if recipe.zoom_above_mm is None:
        return np.ones(len(diameters_mm))
    return np.fmax(1.0, diameters_mm / recipe.zoom_above_mm)


def view_scorer(
    scan: Scan, centres_mm: Floats, zooms: Floats, poses: Poses, experts: Graph, recipe: Recipe
) -> Scorer:
    def score(rows: NDArray[np.intp], span: slice) -> NDArray[np.float32]:
        some = poses[span]
        pixels = recipe.view_pixels ** (3 if recipe.layout == "3d" else 2) * 3
        at_once = max(1, PIXELS_PER_RENDER // (pixels * len(some)))
        per_pass = max(4, PIXELS_PER_PASS // pixels)
        results = []
        for first in range(0, len(rows), at_once):
            part = rows[first : first + at_once]
            views = render_views(scan, centres_mm[part], some, recipe, zooms=zooms[part])
            views = views.reshape(-1, *views.shape[2:])
            results += [experts(views[n : n + per_pass]) for n in range(0, len(views), per_pass)]
        probabilities = np.concatenate(results).reshape(len(rows), len(some), -1)
        if not np.isfinite(probabilities).all():
            raise CtsieveError("the model gave scores that are not finite. Train it again.")
        return probabilities

    return score


@dataclass(frozen=True, eq=False)
class Scores:
    """Per candidate: the mean, its standard deviations over views and experts, the views used."""

    means: Floats
    spread_views: Floats
    spread_experts: Floats
    views: NDArray[np.int_]


@dataclass(frozen=True)
class StoppingRule:
    """The calibration and the stored thresholds, of which `default` is one."""

    calibrate: Calibrate
    thresholds: Sequence[float]
    default: float

    def settles(self, rows: NDArray[np.intp], means: Floats, errors: Floats, seen: int) -> Flags:
        """Whether an interval lies below every threshold, or is narrow and holds none."""

        def interval(width: float) -> tuple[Floats, ...]:
            return tuple(self.calibrate(rows, means + side * width * errors) for side in (-1, 1))

        (low, high), (lowest, highest) = interval(STANDARD_ERRORS), interval(STRICT_ERRORS)
        holds_one = (low[:, None] <= self.thresholds) & (self.thresholds <= high[:, None])
        precise = ~holds_one.any(axis=1) & (high - low < 2 * PRECISE_WITHIN) & (seen >= LEAST_VIEWS)
        clear_of_default = (highest < self.default) | (lowest > self.default)
        return np.asarray(clear_of_default & (precise | (high < min(self.thresholds))))


def aggregate(
    scorer: Scorer,
    count: int,
    view_count: int,
    *,
    settle: StoppingRule | None = None,
) -> Scores:
    """The mean over all views or, with `settle`, over as many as each candidate needs.

    When a candidate stops depends on that candidate alone, and the views come in a fixed order.
    """
    total, squares, used = np.zeros(count), np.zeros(count), np.zeros(count, int)
    by_expert = np.zeros((count, 0))
    rows, done = np.arange(count), 0
    for end in (*(n for n in ROUNDS if settle and n < view_count), view_count):
        if not len(rows):
            break
        probabilities = scorer(rows, slice(done, end)).astype(np.float64)
        if not done:
            by_expert = np.zeros((count, probabilities.shape[2]))
        by_view = probabilities.mean(axis=2)
        total[rows] += by_view.sum(axis=1)
        squares[rows] += (by_view**2).sum(axis=1)
        by_expert[rows] += probabilities.sum(axis=1)
        used[rows] = done = end
        if settle and end < view_count:
            errors = _standard_errors(total[rows], squares[rows], end, view_count)
            rows = rows[~settle.settles(rows, total[rows] / end, errors, end)]
    means = total / used.clip(1)
    return Scores(
        means,
        np.sqrt((squares / used.clip(1) - means**2).clip(0)),
        (by_expert / used[:, None]).std(axis=1) if count else np.zeros(0),
        used,
    )


def _standard_errors(total: Floats, squares: Floats, seen: int, view_count: int) -> Floats:
    means = total / seen
    deviations = np.sqrt(((squares - seen * means**2) / (seen - 1)).clip(0))
    # A few views can agree by chance, so the deviation has a floor that shrinks with more of them.
    deviations = np.maximum(deviations, means * (1 - means) * 2 / np.sqrt(seen))
    # The target is the mean of all the fixed views, so the error vanishes as they run out.
    return np.asarray(deviations * np.sqrt(1 / seen - 1 / view_count))
