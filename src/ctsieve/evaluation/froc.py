"""Sensitivity against false positives, and its spread when patients are resampled."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ctsieve.evaluation.matching import Floats, Matches, Rows

FP_RATES = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
CONFIDENCE = 0.95

Unit = Literal["scan", "patient"]


def found_shares(
    matches: Matches, fp_rates: ArrayLike, *, per: Unit = "scan", draws: Floats | None = None
) -> Floats:
    """How far each lesion is found at each rate, as a (rates, lesions) table.

    A share is 1 once the rate allows every false positive that scores at least as high as the
    lesion. It rises linearly across those that tie with it, which makes the curve's diagonals.
    `draws` says how often each patient counts, and must leave a fully annotated scan.
    Where the reference has no such scan, there is no rate, and the shares are NaN.
    """
    reference = matches.reference
    if not reference.fully_annotated.any():
        return np.full((np.size(fp_rates), len(matches.lesions)), np.nan)
    if draws is None:
        draws = np.ones(reference.patient_count)
    judged = reference.patient_rows[reference.fully_annotated]
    units = draws[judged if per == "scan" else np.unique(judged)].sum()
    false_weights = draws[reference.patient_rows][matches.false_scans]
    spent = _running(false_weights) / units

    rising = -matches.false_scores
    first = spent[np.searchsorted(rising, -matches.lesion_scores, side="left")]
    last = spent[np.searchsorted(rising, -matches.lesion_scores, side="right")]
    rates = np.asarray(fp_rates, np.float64)[:, None]
    shares = (rates >= last).astype(np.float64)
    tied = last > first
    shares[:, tied] = np.clip((rates - first[tied]) / (last - first)[tied], 0, 1)
    return shares * matches.reached


def sensitivity_at(matches: Matches, fp_rates: ArrayLike, *, per: Unit = "scan") -> Floats:
    """The share of all lesions found at each number of false positives per scan or patient."""
    return found_shares(matches, fp_rates, per=per).mean(axis=1)


def thresholds_at(matches: Matches, fp_rates: ArrayLike) -> Floats:
    """The lowest score that can be flagged within each rate. It is NaN if no mark can."""
    scans = matches.reference.fully_annotated.sum()
    scores = np.unique(np.concatenate([matches.false_scores, matches.hit_scores]))
    allowed = np.floor(np.asarray(fp_rates) * scans + 1e-9).astype(int)
    first_too_many = np.append(matches.false_scores, -np.inf)[
        allowed.clip(max=len(matches.false_scores))
    ]
    lowest = np.append(scores, np.nan)[np.searchsorted(scores, first_too_many, side="right")]
    return lowest if scans else np.full(len(lowest), np.nan)


def patient_sensitivity_at(matches: Matches, fp_rates: ArrayLike) -> Floats:
    """Among patients with a lesion, the share in whom at least one is found, at each rate."""
    shares = found_shares(matches, fp_rates)
    patients = matches.reference.patient_rows[matches.lesion_scans]
    order = np.argsort(patients, kind="stable")
    firsts = np.unique(patients[order], return_index=True)[1]
    return np.maximum.reduceat(shares.T[order], firsts).mean(axis=0)


def froc_curve(matches: Matches) -> tuple[Floats, Floats]:
    """The corners of the curve: false positives per scan, and sensitivity. It starts at (0, 0)."""
    _, false, found = _corners(matches)
    return false / matches.reference.fully_annotated.sum(), found / len(matches.lesions)


def _corners(matches: Matches) -> tuple[Rows, Rows, Rows]:
    """The reached lesions, best first; and how many false positives and lesions each corner has."""
    ranking = np.argsort(-matches.lesion_scores, kind="stable")[: matches.reached.sum()]
    found = -matches.lesion_scores[ranking]
    levels = np.unique(found)

    def counts(rising: Floats) -> Rows:
        sides = [np.searchsorted(rising, levels, "left"), np.searchsorted(rising, levels, "right")]
        return np.concatenate([[0], np.ravel(sides, order="F"), [len(rising)]])

    return ranking, counts(-matches.false_scores), counts(found)


def resampled_sensitivity(
    matches: Matches, fp_rates: ArrayLike, resamples: int, seed: int
) -> Floats:
    """Sensitivity as a (resamples, rates) table, with patients drawn with replacement.

    The draws depend only on the reference and the seed, so two detectors' rows are paired.
    """
    reference, rates = matches.reference, np.ravel(fp_rates)
    ranking, false, found = _corners(matches)
    patients, judged = reference.patient_rows, reference.patient_rows[reference.fully_annotated]
    of_lesions, of_false = patients[matches.lesion_scans], patients[matches.false_scans]
    # Most false positives lie far beyond the highest rate, and a draw seldom needs those.
    usual = false[min(np.searchsorted(false, 1.5 * rates.max() * len(judged)), len(false) - 1)]
    rows = np.full((resamples, len(rates)), np.nan)
    for row, draws in enumerate(_patient_draws(matches, resamples if len(judged) else 0, seed)):
        scans, weights = draws[judged].sum(), draws[of_lesions]
        spent = _running(draws[of_false[:usual]])
        if spent[-1] / scans <= rates.max():
            spent = _running(draws[of_false])
        corners = np.searchsorted(false, len(spent))
        heights = _running(weights[ranking])[found[:corners]] / weights.sum()
        rows[row] = _height_at(rates, spent[false[:corners]] / scans, heights)
    return rows


def _running(weights: Floats) -> Floats:
    return np.concatenate([[0.0], np.cumsum(weights)])


def _height_at(rates: Floats, spent: Floats, heights: Floats) -> Floats:
    """On the line through some corners. It is flat after the last, and a step counts in full."""
    before = np.searchsorted(spent, rates, side="right") - 1
    after = np.minimum(before + 1, len(spent) - 1)
    width = np.where(after > before, spent[after] - spent[before], np.inf)
    return heights[before] + (rates - spent[before]) / width * (heights[after] - heights[before])


def resampled_reach(matches: Matches, resamples: int, seed: int) -> Floats:
    """The share of lesions that any mark reaches, with patients drawn with replacement."""
    patients = matches.reference.patient_rows[matches.lesion_scans]
    draws = (weights[patients] for weights in _patient_draws(matches, resamples, seed))
    return np.array([np.average(matches.reached, weights=weights) for weights in draws])


def interval(samples: Floats) -> Floats:
    """The lower and upper percentile along the first axis; NaN if there are no samples."""
    if not len(samples):
        return np.full((2, *samples.shape[1:]), np.nan)
    return np.quantile(samples, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0)


def _patient_draws(matches: Matches, resamples: int, seed: int) -> Iterator[Floats]:
    """A draw with no lesion or no fully annotated scan has no curve, and is drawn again."""
    reference, random = matches.reference, np.random.default_rng(seed)
    count = reference.patient_count
    needed = [reference.patient_rows[r] for r in (matches.lesion_scans, reference.fully_annotated)]
    needed = [patients for patients in needed if len(patients)]
    while resamples:
        draws = np.bincount(random.integers(count, size=count), minlength=count).astype(np.float64)
        if all(draws[patients].any() for patients in needed):
            resamples -= 1
            yield draws
