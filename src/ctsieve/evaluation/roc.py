"""The area under the ROC curve of scored candidates."""

import numpy as np
from numpy.typing import ArrayLike

from ctsieve.core.errors import InputError
from ctsieve.evaluation.matching import Matches


def roc_auc(labels: ArrayLike, scores: ArrayLike, weights: ArrayLike = 1.0) -> float:
    """The chance that a positive outscores a negative, with a tie as half. NaN if either is absent.

    `weights` says how many cases each row stands for, as when the negatives are a sample.
    """
    positive, values = np.asarray(labels, bool), np.asarray(scores, np.float64)
    counts = np.asarray(weights, np.float64)
    if values.ndim != 1 or positive.shape != values.shape or counts.shape not in ((), values.shape):
        raise InputError("expected one label, one score and at most one weight per row.")
    if np.isnan(values).any() or not (counts >= 0).all():
        raise InputError("expected a score in every row, and no negative or missing weight.")
    levels = np.unique(values, return_inverse=True)[1]
    true, false = np.bincount(levels, counts * positive), np.bincount(levels, counts * ~positive)
    pairs = true.sum() * false.sum()
    return float(true @ (np.cumsum(false) - false / 2) / pairs) if pairs else float("nan")


def marks_auc(matches: Matches) -> float:
    """How well scores tell marks on lesions from false positives. A miss does not lower it."""
    scores = np.concatenate([matches.hit_scores, matches.false_scores])
    return roc_auc(np.arange(len(scores)) < len(matches.hit_scores), scores)
