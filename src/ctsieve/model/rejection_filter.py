"""The rejection filter: it lowers the marks that look like rejected ones, and no others."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ctsieve.core.scan import Floats, Scan
from ctsieve.model.appearance import appearances
from ctsieve.store.arrays import load_arrays, save_arrays

AT_ONCE = 1000


@dataclass(frozen=True, eq=False)
class RejectionFilter:
    """A kernel regression that is near 1 at rejected marks, and 0 at lesions and far from both.

    Up to the likeness `floor`, a mark keeps its probability exactly. Beyond it, the logistic curve
    of `slope` and `intercept` is the chance that the mark is of a rejected kind.
    """

    window_hu: Floats
    scales: Floats
    examples: Floats
    weights: Floats
    floor: float = 0.0
    slope: float = 0.0
    intercept: float = 0.0

    @staticmethod
    def load(path: Path) -> RejectionFilter:
        stored: dict[str, Any] = {name: values[()] for name, values in load_arrays(path).items()}
        return RejectionFilter(**stored)

    def save(self, path: Path) -> None:
        save_arrays(path, vars(self), compressed=True)

    def likeness(self, looks: Floats) -> Floats:
        """Of (N, SIZE) appearances to the rejected marks."""
        parts = np.split(looks, range(AT_ONCE, len(looks), AT_ONCE))
        return np.concatenate([kernel(p, self.examples, self.scales) @ self.weights for p in parts])

    def kept_shares(self, likeness: Floats) -> Floats:
        """What is left of each mark's probability, from 0 to 1."""
        at_floor, beyond = (
            np.logaddexp(0, self.slope * value + self.intercept)
            for value in (self.floor, np.maximum(likeness, self.floor))
        )
        return np.asarray(np.exp(at_floor - beyond))

    def kept_at(self, scan: Scan, centres_mm: Floats) -> Floats:
        low, high = self.window_hu
        return self.kept_shares(self.likeness(appearances(scan, centres_mm, (low, high))))


def kernel(first: Floats, second: Floats, scales: Floats) -> Floats:
    """The Gaussian similarity of each pair of rows."""
    a, b = first * scales, second * scales
    return np.asarray(np.exp(2 * a @ b.T - (a**2).sum(axis=1)[:, None] - (b**2).sum(axis=1)))
