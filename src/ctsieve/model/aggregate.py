"""A candidate's score: the mean over views and experts (Roth et al. eq. 1, Eun et al. eq. 6)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.scan import Floats

# Rows of candidates and a span of views give (rows, views, experts) probabilities.
Scorer = Callable[[NDArray[np.intp], slice], NDArray[np.float32]]
# Rows of candidates and a mean for each give calibrated probabilities.
Calibrate = Callable[[NDArray[np.intp], Floats], Floats]
Flags = NDArray[np.bool_]

ROUNDS = (1, 2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 80)
STANDARD_ERRORS = 1.75
STRICT_ERRORS = 3.0  # between a score and the default threshold
LEAST_VIEWS = 8  # for a score that some threshold flags
PRECISE_WITHIN = 0.02  # of the calibrated probability


class SeenViews:
    """What the experts have said so far of some candidates, each in its first so many views."""

    def __init__(self, count: int, view_count: int) -> None:
        self._counts = np.zeros(count, int)
        self._table = np.zeros((count, view_count, 0), np.float32)

    def caching(self, scorer: Scorer) -> Scorer:
        """A scorer that asks `scorer` only for the views that are new."""

        def score(rows: NDArray[np.intp], span: slice) -> NDArray[np.float32]:
            counts = self._counts[rows]
            for seen in np.unique(counts[counts < span.stop]).tolist():
                part = rows[counts == seen]
                new = scorer(part, slice(seen, span.stop))
                if not self._table.size:
                    self._table = np.zeros((*self._table.shape[:2], new.shape[2]), np.float32)
                self._table[part, seen : span.stop] = new
                self._counts[part] = span.stop
            return self._table[rows, span]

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
    """The calibration, and the lowest and the default one of the stored thresholds."""

    calibrate: Calibrate
    least: float
    default: float

    def settles(self, rows: NDArray[np.intp], means: Floats, errors: Floats, seen: int) -> Flags:
        """Whether an interval lies below every threshold, or is narrow. Near the default one,
        which decides what is flagged, a candidate gets all views.
        """

        def interval(width: float) -> tuple[Floats, ...]:
            return tuple(self.calibrate(rows, means + side * width * errors) for side in (-1, 1))

        (low, high), (lowest, highest) = interval(STANDARD_ERRORS), interval(STRICT_ERRORS)
        precise = (high - low < 2 * PRECISE_WITHIN) & (seen >= LEAST_VIEWS)
        clear_of_default = (highest < self.default) | (lowest > self.default)
        return np.asarray(clear_of_default & (precise | (high < self.least)))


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
    deviations = np.sqrt(((squares - seen * means**2) / max(1, seen - 1)).clip(0))
    # A few views can agree by chance, so the deviation has a floor that shrinks with more of them.
    deviations = np.maximum(deviations, means * (1 - means) * 2 / np.sqrt(seen))
    # The target is the mean of all the fixed views, so the error vanishes as they run out.
    return np.asarray(deviations * np.sqrt(1 / seen - 1 / view_count))
