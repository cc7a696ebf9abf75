"""What the shape of the lungs says of large marks.

The networks of both tiers know few masses, and to them a heart can look like one. But a mass takes
the place of lung, and a heart, a liver or a spleen does not.
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from ctsieve.anatomy.airless import SMALLEST_ML, TISSUE_ABOVE_HU, AirlessPart, MissingLung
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
ORGAN_MM, ORGAN_LOGITS = (22.0, 55.0), (0.0, -5.0)
IN_LUNG_SHARE = (0.05, 0.25)  # of a mark's tissue: up to the first it counts as none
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
    for row in np.flatnonzero(diameters_mm > ORGAN_MM[0]):
        points_mm = centres_mm[row] + diameters_mm[row] / 2 * _ball()
        tissue_mm = points_mm[scan.sample(points_mm) > TISSUE_ABOVE_HU]
        # Ground glass and a cavity's air lie in the lung themselves.
        if len(tissue_mm) > len(points_mm) / 2:
            share = np.maximum(missing.chance_at(tissue_mm), region.in_mask(tissue_mm)).mean()
            against = np.interp(diameters_mm[row], ORGAN_MM, ORGAN_LOGITS)
            logits[row] = np.interp(share, IN_LUNG_SHARE, (against, 0))
    return MassEvidence(np.exp(logits), masses)


def _probability(mass: AirlessPart) -> float:
    return float(min(mass.mass_probability, 0.99) * np.interp(mass.volume_ml, MASS_ML, (0, 1)))


@cache
def _ball() -> Floats:
    """Points spread evenly through the unit ball."""
    points = np.linspace(-1, 1, BALL_STEPS)[np.indices((BALL_STEPS,) * 3).reshape(3, -1).T]
    return np.asarray(points[(points**2).sum(axis=1) < 1], np.float64)
