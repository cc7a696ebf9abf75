"""Logistic regression with a prior and bounds, for the few numbers that a card holds."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import minimize

from ctsieve.core.scan import Floats


def fit_logistic(
    evidence: Floats,
    positive: NDArray[np.bool_],
    weights: Floats,
    prior: ArrayLike,
    firmness: ArrayLike,
    bounds: Sequence[tuple[float | None, float | None]],
) -> tuple[list[float], float]:
    """A factor for each column of (N, K) `evidence`, and the loss that is left, in nats.

    Each factor's squared distance from its `prior` costs its `firmness`.
    """
    signs, start = np.where(positive, 1.0, -1.0), np.array(prior, float)

    def loss(values: Floats) -> float:
        misfit = weights @ np.logaddexp(0, -signs * (evidence @ values))
        return float(misfit + (values - start) ** 2 @ np.asarray(firmness))

    best = minimize(loss, start, bounds=bounds)
    return best.x.round(6).tolist(), float(best.fun)
