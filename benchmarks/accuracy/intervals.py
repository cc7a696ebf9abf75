"""Confidence intervals from resamples."""

from collections.abc import Sequence

import numpy as np


def resampled_auc(labels: np.ndarray, scores: np.ndarray, groups: Sequence[str]) -> np.ndarray:
    """The AUC of 1,000 resamples of the groups. They are the same in every call, so they pair."""
    from ctsieve.evaluation.roc import roc_auc

    names, rows = np.unique(groups, return_inverse=True)
    chances = np.full(len(names), 1 / len(names))
    draws = np.random.default_rng(0).multinomial(len(names), chances, 1000)
    return np.array([roc_auc(labels, scores, draw[rows]) for draw in draws])


def with_interval(value: float, resampled: np.ndarray, form: str = ".3f") -> str:
    low, high = np.nanpercentile(resampled, (2.5, 97.5))
    return f"{value:{form}} ({low:{form}} to {high:{form}})"
