"""What every export says of a scan: its flagged findings, and where they came from."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ctsieve.core.findings import Findings, Outline
from ctsieve.core.model_id import ModelId
from ctsieve.core.scan import Floats

PRODUCT = "ctsieve"
REVIEWS = {
    "accept": "accepted by a reader",
    "unsure": "a reader was unsure",
    "disputed": "readers disagree",
}


@dataclass(frozen=True)
class Origin:
    """The model that made the findings, with the names of its task and its search region.

    `is_reviewed` says that a reader's verdicts on this scan have been applied to them.
    """

    model: ModelId
    task: str
    region: str
    is_reviewed: bool = False


@dataclass(frozen=True)
class Tracking:
    """A lesion's name, and its DICOM UID. Both stay the same in all of a patient's exams."""

    identifier: str
    uid: str


@dataclass(frozen=True)
class Category:
    """What a guideline says, such as `Category("Lung-RADS 2022", "4A", "solid, 8 to 15 mm")`."""

    guideline: str
    value: str
    rule: str = ""


@dataclass(frozen=True, eq=False)
class FlaggedFinding:
    """One finding. `number` is its rank in the scan, and `row` its place in the `Findings`.

    `measures` has those numbers that are known. `review` says in words what readers made of it.
    """

    number: int
    row: int
    centre_mm: Floats
    probability: float
    measures: Mapping[str, float]
    side: str
    lobe: str
    density: str
    size_note: str
    review: str
    outline: Outline | None

    @property
    def label(self) -> str:
        return f"Finding {self.number}"

    @property
    def is_added(self) -> bool:
        """A lesion that a reader added has no probability."""
        return math.isnan(self.probability)


def flagged_findings(findings: Findings) -> list[FlaggedFinding]:
    """Most probable first, so that every format gives a finding the same number."""

    def one(number: int, row: int) -> FlaggedFinding:
        cells = {name: values[row] for name, values in findings.columns.items()}
        sizes = {name: value for name, value in cells.items() if isinstance(value, np.floating)}
        sizes["diameter_mm"] = findings.diameters_mm[row]
        return FlaggedFinding(
            number,
            row,
            findings.centres_mm[row],
            float(findings.probabilities[row]),
            {name: float(value) for name, value in sizes.items() if math.isfinite(value)},
            str(cells.get("side", "")),
            str(cells.get("lobe", "")),
            str(cells.get("type", "")),
            str(cells.get("size_note", "")),
            _review(cells),
            findings.outlines.get(row),
        )

    ranked = np.argsort(-findings.probabilities, kind="stable").tolist()
    return [one(rank + 1, row) for rank, row in enumerate(ranked) if findings.flagged[row]]


def _review(cells: Mapping[str, Any]) -> str:
    verdict = cells.get("verdict", "")
    if cells.get("added"):
        parts = ["added by a reader", "" if verdict == "accept" else REVIEWS.get(verdict)]
    else:
        parts = [REVIEWS.get(verdict), "corrected by a reader" if cells.get("corrected") else ""]
    return ", ".join(filter(None, parts))
