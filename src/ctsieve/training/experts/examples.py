"""Labelled places in scans, from which views are rendered as training needs them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.scan import Floats, Scan
from ctsieve.recipe import Recipe
from ctsieve.views.grids import view_shape
from ctsieve.views.poses import Poses
from ctsieve.views.render import render_each

Rows = NDArray[np.intp]

EVERY_EXPERT = -1  # the kind of a row that belongs to no category


@dataclass(frozen=True, eq=False)
class Examples:
    """N candidates, each in the scan `scans[scan_rows[n]]`.

    No scan is kept between batches, so `scans` may open them lazily. `labels` is True for a
    lesion, `zooms` multiply the scales and shifts, and `weights` are relative chances of being
    drawn within the class.
    """

    scans: Sequence[Scan]
    scan_rows: Rows
    centres_mm: Floats
    labels: NDArray[np.bool_]
    zooms: Floats
    weights: Floats

    def __post_init__(self) -> None:
        kinds = {"scan_rows": np.intp, "labels": np.bool_}
        for name in ("scan_rows", "centres_mm", "labels", "zooms", "weights"):
            object.__setattr__(self, name, np.asarray(getattr(self, name), kinds.get(name, float)))

    @staticmethod
    def none() -> Examples:
        nothing: Any = []
        return Examples((), nothing, nothing, nothing, nothing, nothing)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def lesions(self) -> Rows:
        """The rows of the lesions that can be drawn."""
        return np.flatnonzero(self.labels & (self.weights > 0))

    @property
    def negatives(self) -> Rows:
        """The rows of the false candidates that can be drawn."""
        return np.flatnonzero(~self.labels & (self.weights > 0))

    def views(self, rows: Rows, poses: Poses, recipe: Recipe) -> NDArray[np.float32]:
        """One view of each row in its own pose, as (rows, C, [D,] H, W)."""
        views = np.empty((len(rows), *view_shape(recipe)), np.float32)
        homes = self.scan_rows[rows]
        for home in np.unique(homes).tolist():
            here = np.flatnonzero(homes == home)
            centres_mm, zooms = self.centres_mm[rows[here]], self.zooms[rows[here]]
            views[here] = render_each(
                self.scans[home], centres_mm, poses[here], recipe, zooms=zooms
            )
        return views


@dataclass(frozen=True, eq=False)
class WeightedRows:
    """Rows to draw from with replacement, each with its own chance."""

    rows: Rows
    cumulative: Floats

    @staticmethod
    def of(examples: Examples, rows: Rows) -> WeightedRows:
        return WeightedRows(rows, np.cumsum(examples.weights[rows], dtype=np.float64))

    def draw(self, count: int, rng: np.random.Generator) -> Rows:
        return self.rows[np.searchsorted(self.cumulative, rng.random(count) * self.cumulative[-1])]
