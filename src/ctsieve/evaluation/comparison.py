"""Whether two detectors differ on the same scans."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ctsieve.evaluation import froc
from ctsieve.evaluation.summary import Evaluation, estimate, without_nan
from ctsieve.store.records import FIGURES

if TYPE_CHECKING:
    import pandas

ROTH_FP_RATE = 3.0


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Detector A against detector B. A positive difference favours A.

    `found_a` and `found_b` count the lesions found within `fp_rate` false positives per scan, and
    Fisher's test compares those two counts.
    """

    a: Evaluation
    b: Evaluation
    cpm_difference: float
    cpm_difference_interval: tuple[float, float]
    p_value: float
    fp_rate: float
    found_a: int
    found_b: int
    fisher_p_value: float

    def __repr__(self) -> str:
        difference = estimate(self.cpm_difference, self.cpm_difference_interval, "+.3f")
        title = f"<Comparison: CPM {self.a.cpm:.3f} - {self.b.cpm:.3f} = {difference}>"
        return "\n  ".join([title, *dict.fromkeys(self.a.notes + self.b.notes)])

    def to_pandas(self) -> pandas.DataFrame:
        """A row for each of the seven rates, with A's and B's columns. This needs pandas."""
        return self.a.to_pandas().merge(self.b.to_pandas(), on="fp_per_scan", suffixes=("_a", "_b"))

    def as_dict(self) -> dict[str, Any]:
        """Everything, ready for JSON."""
        return without_nan(
            {
                "format_version": FIGURES.version,
                "cpm_a": self.a.cpm,
                "cpm_b": self.b.cpm,
                "cpm_difference": self.cpm_difference,
                "cpm_difference_interval": self.cpm_difference_interval,
                "p_value": self.p_value,
                "fp_rate": self.fp_rate,
                "found_a": self.found_a,
                "found_b": self.found_b,
                "nodules": len(self.a.matches.lesions),
                "fisher_p_value": self.fisher_p_value,
                "a": self.a.as_dict(),
                "b": self.b.as_dict(),
            }
        )


def paired(a: Evaluation, b: Evaluation, fp_rate: float = ROTH_FP_RATE) -> Comparison:
    """Compare two evaluations that share their reference, seed and number of resamples.

    References: Roth et al. 2016, section III-E, for Fisher's test.
    """
    differences = a.resampled_cpm - b.resampled_cpm
    lower, upper = froc.interval(differences).tolist()
    found = [int((froc.found_shares(side.matches, [fp_rate]) == 1).sum()) for side in (a, b)]
    return Comparison(
        a,
        b,
        cpm_difference=a.cpm - b.cpm,
        cpm_difference_interval=(lower, upper),
        p_value=_p_value(differences, a.matches.reference.patient_count),
        fp_rate=fp_rate,
        found_a=found[0],
        found_b=found[1],
        fisher_p_value=_fisher_p_value(found[0], found[1], len(a.matches.lesions)),
    )


def _fisher_p_value(found_a: int, found_b: int, lesions: int) -> float:
    from scipy.stats import fisher_exact  # slow to import, and `evaluate` can do without it

    table = [[found, lesions - found] for found in (found_a, found_b)]
    return float(fisher_exact(table).pvalue)


def _p_value(differences: np.ndarray, patients: int) -> float:
    """Twice the share of resamples on the rarer side of zero."""
    if not len(differences):
        return float("nan")
    signs = np.sign(differences.round(12))  # equal CPMs can differ in their last digit
    rarer = min(int((signs <= 0).sum()), int((signs >= 0).sum()))
    # Resamples of a few patients can all agree by chance. Even a coin favours the same side for
    # every one of n patients with probability 2 / 2^n, so no p-value may be smaller.
    floor = 2.0 ** (1 - patients)
    return min(1.0, max(floor, 2 * (rarer + 1) / (len(differences) + 1)))
