"""k-means on the autoencoder's codes, with no tiny category (Eun et al., 4.1.2)."""

from __future__ import annotations

import logging
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from ctsieve.recipe import Recipe

log = logging.getLogger(__name__)
Codes = NDArray[np.float32]

AUTO_COUNTS = range(2, 11)
MIN_CATEGORY_SIZE = 5
SILHOUETTE_SAMPLE = 2000
RESTARTS = 4


@dataclass(frozen=True, eq=False)
class Clusters:
    """Category centres, largest category first, over the features that are `alive`."""

    alive: NDArray[np.bool_]
    centres: Codes

    def kinds(self, codes: Codes) -> NDArray[np.intp]:
        return _nearest(codes[:, self.alive], self.centres)


def cluster(codes: Codes, recipe: Recipe, seed: int) -> Clusters | None:
    """Sort (n, d) codes into the recipe's number of categories; None if they are all alike.

    A tiny category is dissolved into its neighbours, so there may be fewer. With "auto", the
    number is the one from 2 to 10 whose categories have the best silhouette.
    """
    alive = np.ptp(codes, axis=0) > 0
    if not alive.any():
        return None
    features = codes[:, alive]
    distinct = len(np.unique(features, axis=0))
    counts = AUTO_COUNTS if recipe.experts == "auto" else [recipe.experts]
    tried = [
        _centres(features, count, recipe.min_category_share, seed)
        for count in sorted({min(count, distinct) for count in counts})
    ]
    best = tried[0] if len(tried) == 1 else max(tried, key=lambda c: _silhouette(features, c))
    log.info("categories: %d of %d features are alive", alive.sum(), len(alive))
    if recipe.experts != "auto" and len(best) < recipe.experts:
        log.warning(
            "categories: only %d of the %d asked for are large enough to train an expert",
            len(best),
            recipe.experts,
        )
    return Clusters(alive, best)


def _centres(features: Codes, count: int, min_share: float, seed: int) -> Codes:
    """A category is tiny below `min_share` of an even share."""
    from sklearn.cluster import KMeans  # slow to import, and most recipes have no categories

    smallest = max(MIN_CATEGORY_SIZE, min_share * len(features) / count)
    centres = KMeans(count, n_init=RESTARTS, random_state=seed).fit(features).cluster_centers_
    while True:
        sizes = np.bincount(_nearest(features, centres), minlength=len(centres))
        centres = centres[np.argsort(-sizes, kind="stable")]
        if len(centres) == 1 or sizes.min() >= smallest:
            return centres
        centres = centres[:-1]


def _nearest(features: Codes, centres: Codes) -> NDArray[np.intp]:
    return cdist(features, centres, "sqeuclidean").argmin(axis=1)


def _silhouette(features: Codes, centres: Codes) -> float:
    from sklearn.metrics import silhouette_score

    sample = features[:: 1 + len(features) // SILHOUETTE_SAMPLE]
    kinds = _nearest(sample, centres)
    return float(silhouette_score(sample, kinds)) if len(np.unique(kinds)) > 1 else -1.0
