"""What the shape of the lungs says of large marks.

The networks of both tiers know few masses, and to them a heart can look like one. But a mass takes
the place of lung, and a heart, a liver or a spleen does not.
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from ctsieve.anatomy.airless import (
    SMALLEST_ML,
    TISSUE_ABOVE_HU,
    AirlessPart,
    MissingLung,
    is_unlike_lung,
)
from ctsieve.anatomy.region import Region
from ctsieve.candidates.proposer import marks_of_rows
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Floats, Scan

MASS_ML = (
    SMALLEST_ML,
    16.0,
)  # a piece counts as nothing at the first, and fully at the second
MASS_LEVEL = -1  # in the peaks' column `level`
# The larger a mass, the more surely it leaves a trace in the shape, and the more its absence says.
AGAINST_MM = (22.0, 50.0)
TRACES, AGAINST_LOGITS = (1e-5, 3e-3, 3e-2), (-7.0, -3.5, 0.0)  # by the mean chance of missing lung
FOR_MM, FOR_LOGIT = (22.0, 28.0), 4.5  # about 1 in 100 large marks of a sound chest would earn it
# Each pair runs from where a share of a mark's tissue counts as none to where it counts in full.
MISSING_SHARE, IN_LUNG_SHARE = (0.3, 0.5), (0.08, 0.25)
LEAST_TISSUE, SOLID_TISSUE = 0.25, 0.5  # of a mark; ground glass and cavities have less than half
BALL_STEPS = 9


class MassEvidence(NamedTuple):
    """For each mark, a factor on its odds, and the probability that it lies in a mass."""

    odds: Floats
    masses: Floats

    def applied(self, probabilities: Floats, rows: Any) -> Floats:
        """Either the shape or the networks can find a mass, whatever the other says."""
        odds = self.odds[rows] * probabilities
        own = odds / (odds + (1 - probabilities))
        return np.asarray(own + (1 - own) * self.masses[rows])


def with_masses(peaks: Marks, scan_id: str, missing: MissingLung | None) -> Marks:
    """The ranked peaks, with one more for each piece of missing lung that is like a mass."""
    rows = [
        (*mass.centre_mm, mass.diameter_mm, logit(probability))
        for mass in (missing.masses if missing else ())
        if (probability := _probability(mass))
    ]
    if not rows:
        return peaks
    return Marks.concatenate([peaks, marks_of_rows(scan_id, np.array(rows), MASS_LEVEL)]).ranked()


def mass_evidence(
    scan: Scan, region: Region, centres_mm: Floats, diameters_mm: Floats
) -> MassEvidence | None:
    """None if the lungs' shape is unknown. A diameter may be NaN."""
    if (missing := region.missing) is None:
        return None
    masses, logits = np.zeros((2, len(centres_mm)))
    for mass in missing.masses:
        inside = mass.outline.contains(centres_mm)
        masses[inside] = np.maximum(masses[inside], _probability(mass))
    for row in np.flatnonzero(diameters_mm > min(AGAINST_MM + FOR_MM)):
        logits[row] = _logit_at(scan, region, missing, centres_mm[row], diameters_mm[row])
    return MassEvidence(np.exp(logits), masses)


def _logit_at(
    scan: Scan, region: Region, missing: MissingLung, centre_mm: Floats, diameter_mm: float
) -> float:
    """For a mark whose tissue is missing lung, and against one with no trace of that."""
    points_mm = centre_mm + diameter_mm / 2 * _ball()
    hu = scan.sample(points_mm)
    is_tissue = hu > TISSUE_ABOVE_HU
    if is_tissue.mean() < LEAST_TISSUE:
        return 0.0
    chances = missing.chance_at(points_mm[is_tissue])
    lung_like = chances * ~is_unlike_lung(hu[is_tissue], may_be_artery=True)
    if support := _ramp(lung_like.mean(), MISSING_SHARE):
        return FOR_LOGIT * _ramp(diameter_mm, FOR_MM) * support
    if is_tissue.mean() < SOLID_TISSUE:
        return 0.0
    outside = 1 - _ramp(region.in_mask(points_mm[is_tissue]).mean(), IN_LUNG_SHARE)
    trace = np.log(max(chances.mean(), TRACES[0]))
    against = float(np.interp(trace, np.log(TRACES), AGAINST_LOGITS))
    return against * _ramp(diameter_mm, AGAINST_MM) * outside


def _ramp(value: float, ends: tuple[float, float]) -> float:
    return float(np.interp(value, ends, (0, 1)))


def _probability(mass: AirlessPart) -> float:
    return min(mass.mass_probability, 0.99) * _ramp(mass.volume_ml, MASS_ML)


@cache
def _ball() -> Floats:
    """Points spread evenly through the unit ball."""
    points = np.linspace(-1, 1, BALL_STEPS)[np.indices((BALL_STEPS,) * 3).reshape(3, -1).T]
    return np.asarray(points[(points**2).sum(axis=1) < 1], np.float64)
