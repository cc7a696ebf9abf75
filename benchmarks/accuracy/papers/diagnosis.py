"""What the categories are made of, and what other ways of joining the experts would give."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

import ctsieve
from ctsieve.evaluation.matching import match
from ctsieve.evaluation.summary import Evaluation, summarise
from ctsieve.store.arrays import load_arrays
from ctsieve.study import Outcome

Rule = Callable[[np.ndarray], np.ndarray]  # from (candidates, experts) probabilities to scores


def _logits(probabilities: np.ndarray) -> np.ndarray:
    return logit(probabilities.clip(1e-9, 1 - 1e-9))


RULES: dict[str, Rule] = {
    "Mean": lambda p: p.mean(axis=1),
    "Mean of logits": lambda p: expit(_logits(p).mean(axis=1)),
    "Pooled odds": lambda p: 1 / (1 + np.exp(-_logits(p)).sum(axis=1)),
}


def rejudged(outcome: Outcome, rule: Rule) -> Evaluation:
    """The same networks' held-out scores, joined by `rule` and not calibrated."""
    marks = ctsieve.Marks.concatenate(
        replace(fold.scored, probabilities=rule(fold.by_expert)) for fold in outcome.folds
    )
    matches = match(marks, outcome.test.matches.reference)
    return summarise(matches, resamples=len(outcome.test.resampled))


def accepted_alone(outcome: Outcome) -> np.ndarray:
    """For each expert, the share of all false candidates to which it gives over 0.5."""
    matches = (fold.judged_by(column) for fold in outcome.folds for column in fold.by_expert.T)
    return np.array([(one.false_scores > 0.5).mean() for one in matches])


def explained(outcome: Outcome) -> dict[str, float]:
    """How much of each property's variance lies between the categories, as a mean over folds."""
    shares: dict[str, list[float]] = {}
    for fold in outcome.folds:
        gallery = load_arrays(fold.fit.gallery)
        for name, values in _properties(gallery["patches"]).items():
            shares.setdefault(name, []).append(_between(values, gallery["kinds"]))
    return {name: float(np.mean(values)) for name, values in shares.items()}


def _properties(patches: np.ndarray) -> dict[str, np.ndarray]:
    """Of (n, H, W) pictures. The last two are the candidate's own, and no turn changes them."""
    steps = np.arange(patches.shape[1]) - patches.shape[1] // 2
    points = np.stack(np.meshgrid(steps, steps), axis=-1)
    radii = np.linalg.norm(points, axis=-1)
    near, places = patches[:, radii <= 5], points[radii <= 5]
    masses = near - near.min(axis=1, keepdims=True) + 1e-6
    moments = np.linalg.eigvalsh(np.einsum("np,pi,pj->nij", masses, places, places))
    return {
        "Brightness of the patch": patches.mean(axis=(1, 2)),
        "Which side is bright": np.tensordot(patches, points, 2),
        "Density of the candidate": patches[:, radii <= 1].mean(axis=1),
        "Its elongation": 1 - moments[:, 0] / moments[:, 1],
    }


def _between(values: np.ndarray, kinds: np.ndarray) -> float:
    within = sum(values[kinds == k].var(axis=0).sum() * (kinds == k).mean() for k in set(kinds))
    return 1 - within / values.var(axis=0).sum()
