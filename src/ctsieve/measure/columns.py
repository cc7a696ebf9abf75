"""The columns of findings and scans. A run's main process reads this, so it imports little."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

POSITION_DECIMALS = 3
SCORE_DECIMALS = 6

# Each is a field of `Measurement`. A finding that was not measured has NaN and "" in them.
MEASURED_NUMBERS = (
    "long_axis_mm",
    "short_axis_mm",
    "volume_mm3",
    "mean_hu",
    "mean_axis_mm",
    "solid_mm",
    "spiculation",
    "pleura_mm",
    "cavity_mm",
    "max_axis_mm",
    "core_hu",
    "mass_mg",
)
MEASURED_WORDS = ("side", "type", "image_number", "lobe", "size_note")


class SizeNote(StrEnum):
    """Why a size is less certain than usual. Each value is its wording in `size_note`."""

    CUT_OFF = "cut by the scan's edge"
    LEAKED = "may have leaked"
    THICK_SLICES = "thick slices"

    @staticmethod
    def cell(notes: Iterable[SizeNote]) -> str:
        return "; ".join(notes)

    @staticmethod
    def of_cell(cell: str) -> frozenset[SizeNote]:
        return frozenset(note for note in SizeNote if note in cell.split("; "))


# The columns of findings.csv after the position, each with its decimals if it is a number.
FINDING_COLUMNS = {
    "diameter_mm": 2,
    "probability": SCORE_DECIMALS,
    "flagged": 0,
    "spread_views": SCORE_DECIMALS,
    "spread_experts": SCORE_DECIMALS,
    "views": 0,
    "long_axis_mm": 2,
    "short_axis_mm": 2,
    "volume_mm3": 1,
    "mean_hu": 1,
    "side": 0,
    "type": 0,
    "mean_axis_mm": 2,
    "solid_mm": 2,
    "image_number": 0,
    "lobe": 0,
    "size_note": 0,
    "spiculation": 3,
    "pleura_mm": 1,
    "cavity_mm": 1,
    "max_axis_mm": 2,
    "core_hu": 1,
    "mass_mg": 1,
}


class LungNote(StrEnum):
    """Why the lungs' figures are unreliable. Each value is its wording in `lung_note`."""

    LIMITED = "limited scan"
    THICK_SLICES = "thick slices"
    NOISY = "noise or a sharp kernel"


@dataclass(frozen=True)
class LungMeasures:
    """Each lung's aerated volume, and the percentage of that which is below -950 HU.

    A lung without air has no percentage.
    """

    right_lung_ml: float
    left_lung_ml: float
    right_laa950_percent: float | None
    left_laa950_percent: float | None
    lung_note: str

    @staticmethod
    def of(stored: Mapping[str, Any] | None) -> LungMeasures | None:
        return LungMeasures(**stored) if stored else None
