"""The scores that come with a user's candidates, on whatever scale, as log odds."""

from __future__ import annotations

import logging
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.errors import InputError
from ctsieve.core.findings import INCOMING, OWN
from ctsieve.core.marks import Marks

log = logging.getLogger(__name__)

Floats = NDArray[np.float64]
Scale = Literal["probability", "percent", "logit", "order", "reversed", "ignore"]
SCALES: tuple[Scale, ...] = get_args(Scale)

LARGEST_LOGIT = 40.0
NEAREST_TO_CERTAIN = 1e-12
TELLING_SCANS = 5  # a list of so many all but surely holds both lesions and false marks
NARROW_LOGITS, FAINT_PROBABILITY = 1.0, 0.1
# By order, a mark has even odds if so many marks per scan are better, as with a typical detector.
EVEN_AT_PER_SCAN, LOGITS_PER_E_FOLD = 5.0, 1.5
LEAST_RANKS = 5
LEAST_AGREEMENT, STANDARD_ERRORS = 0.15, 2.5  # of the correlation between two useful scores


def scale_of(marks: Marks, asked: str = "auto") -> Scale:
    """The scale that was asked for, or else the one that the scores' range shows."""
    if asked != "auto":
        if asked not in SCALES:
            raise InputError(f"input scores {asked!r}: choose auto, {', '.join(SCALES)}.")
        return asked
    marks = marks.take(np.isfinite(marks.probabilities))
    scores = marks.probabilities
    if not len(scores) or (len(scores) > 1 and scores.min() == scores.max()):
        return "ignore"
    low, high = scores.min(), scores.max()
    telling = len(set(marks.scan_ids.tolist())) >= TELLING_SCANS
    if low >= 0 and high <= 1:
        narrow = np.ptp(log_odds(scores)) < NARROW_LOGITS or high < FAINT_PROBABILITY
        return "order" if telling and narrow else "probability"
    if _are_ranks(marks):
        return "order"
    if low >= 0:
        return "percent" if 50 < high <= 100 else "order"
    return "logit" if max(high, -low) <= LARGEST_LOGIT and (high > 0 or not telling) else "order"


def incoming_logits(marks: Marks, scale: Scale) -> Floats:
    """NaN where a mark has no score. Only by order does a mark's value depend on the others."""
    scores = np.where(np.isfinite(marks.probabilities), marks.probabilities, np.nan)
    if scale == "ignore":
        return np.full(len(marks), np.nan)
    if scale == "logit":
        return scores
    if scale in ("order", "reversed"):
        badness = -scores if scale == "order" else scores
        ranked = np.sort(badness)
        better = (np.searchsorted(ranked, badness) + np.searchsorted(ranked, badness, "right")) / 2
        per_scan = better / max(1, len(set(marks.scan_ids[~np.isnan(scores)].tolist())))
        logits = LOGITS_PER_E_FOLD * np.log(EVEN_AT_PER_SCAN / per_scan)
        return np.where(np.isnan(scores), np.nan, logits)
    whole = 100 if scale == "percent" else 1
    if (wrong := (scores < 0) | (scores > whole)).any():
        raise InputError(
            f"the score {scores[wrong][0]:g} is no {scale}, which lies between 0 and {whole}. "
            "Choose another scale for the input scores."
        )
    return log_odds(scores / whole)


def read_incoming(marks: Marks, asked: str = "auto") -> tuple[Scale, Floats]:
    """The scale and the log odds, with a warning where the other marks then matter unasked."""
    scale = scale_of(marks, asked)
    if scale == "order" and asked == "auto":
        log.warning(
            "warning: the candidates' scores are no probabilities, percentages or logits, so only "
            "their order is used, highest first. Each result then depends on the whole list: keep "
            "all scans in one list, or name the scale with --input-scores."
        )
    return scale, incoming_logits(marks, scale)


def warn_of_disagreement(scored: Marks) -> None:
    """Say so if the incoming scores clearly do not rise with the model's. No result changes."""
    if not {INCOMING, OWN} <= scored.columns.keys():
        return
    pair = np.array([scored.columns[INCOMING], log_odds(scored.columns[OWN])])
    pair = pair[:, np.isfinite(pair[0]) & (scored.columns["views"] > 0)]
    if not pair.size or not np.ptp(pair, axis=1).all():
        return
    agreement, margin = np.corrcoef(pair)[0, 1], STANDARD_ERRORS / np.sqrt(pair.shape[1])
    if agreement < -margin:
        log.warning(
            "warning: the candidates' scores run against the model's (correlation %.2f), but the "
            "highest were taken as the most suspicious. If the lowest are, pass --input-scores "
            "reversed.",
            agreement,
        )
    elif agreement + margin < LEAST_AGREEMENT:
        log.warning(
            "warning: the candidates' scores are unrelated to the model's (correlation %.2f), so "
            "one of the two is of no use here. Check the frame, and let `train` weigh them on "
            "annotated scans. --input-scores ignore leaves the candidates' scores out.",
            agreement,
        )


def log_odds(probabilities: Floats) -> Floats:
    """Finite even at 0 and 1."""
    shares = probabilities.clip(NEAREST_TO_CERTAIN, 1 - NEAREST_TO_CERTAIN)
    return np.asarray(np.log(shares) - np.log1p(-shares))


def _are_ranks(marks: Marks) -> bool:
    """Whether the scores count up by one, through the whole list or in each scan."""

    def count_up(scores: Floats) -> bool:
        return bool((np.diff(np.sort(scores)) == 1).all())

    by_scan = (marks.probabilities[rows] for rows in marks.rows_by_scan().values())
    enough = np.ptp(marks.probabilities) >= LEAST_RANKS - 1
    return bool(enough and (count_up(marks.probabilities) or all(map(count_up, by_scan))))
