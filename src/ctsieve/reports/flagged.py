"""What every export says of a scan: its flagged findings, and where they came from."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ctsieve.core.findings import Findings, Outline
from ctsieve.core.scan import Floats
from ctsieve.measure.columns import MEASURED_NUMBERS

PRODUCT = "ctsieve"


@dataclass(frozen=True)
class Origin:
    """The model that made the findings, with the names of its task and its search region."""

    model_hash: str
    task: str
    region: str


@dataclass(frozen=True, eq=False)
class Flagged:
    """One finding. `number` is its rank in the scan; `measures` has only those that are known."""

    number: int
    centre_mm: Floats
    probability: float
    measures: Mapping[str, float]
    side: str
    density: str
    outline: Outline | None

    @property
    def label(self) -> str:
        return f"Finding {self.number}"


def flagged_findings(findings: Findings) -> list[Flagged]:
    """Most probable first, so that every format gives a finding the same number."""

    def one(number: int, row: int) -> Flagged:
        cells = {name: values[row] for name, values in findings.columns.items()}
        sizes = {"diameter_mm": findings.diameters_mm[row]}
        sizes |= {name: cells.get(name, math.nan) for name in MEASURED_NUMBERS}
        return Flagged(
            number,
            findings.centres_mm[row],
            float(findings.probabilities[row]),
            {name: float(value) for name, value in sizes.items() if math.isfinite(value)},
            str(cells.get("side", "")),
            str(cells.get("type", "")),
            findings.outlines.get(row),
        )

    ranked = np.argsort(-findings.probabilities, kind="stable").tolist()
    return [one(rank + 1, row) for rank, row in enumerate(ranked) if findings.flagged[row]]
