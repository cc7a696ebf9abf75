"""What a guideline is given, and what it answers."""

from __future__ import annotations

import datetime
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from ctsieve.measure.measurement import Measurement
from ctsieve.patients.growth import Change, Step
from ctsieve.patients.notes import Note
from ctsieve.patients.person import Person


class Attenuation(StrEnum):
    """The types of nodule that the guidelines know."""

    SOLID = "solid"
    PART_SOLID = "part-solid"
    NON_SOLID = "non-solid"


@dataclass(frozen=True)
class Observed:
    """A nodule in one exam."""

    date: datetime.date | None
    size: Measurement
    change: Change

    @property
    def attenuation(self) -> Attenuation:
        """Only some patterns of calcium are benign, so a calcified nodule is taken as solid."""
        return {"part-solid": Attenuation.PART_SOLID, "ground-glass": Attenuation.NON_SOLID}.get(
            self.size.type, Attenuation.SOLID
        )

    @property
    def mean_mm(self) -> float:
        """The mean of the axes or, without an outline, the detector's estimate."""
        mean_mm = self.size.mean_axis_mm
        return self.size.diameter_mm if math.isnan(mean_mm) else mean_mm

    @property
    def solid_mm(self) -> float:
        """If the solid part was not measured, it may be all of the nodule."""
        return self.mean_mm if math.isnan(self.size.solid_mm) else self.size.solid_mm


@dataclass(frozen=True)
class Assessment:
    """A category, the rule that gave it in words, and what a human must check.

    Of several nodules, the one with the highest `rank` leads. Rank 0 is an exam without a nodule,
    and 1 a nodule that needs nothing more than that exam would.
    """

    category: str
    rank: float
    rule: str
    next_step: str = ""
    for_human: tuple[Note, ...] = ()


# A nodule's observations up to an exam, the others that count in that exam, and the patient.
Assess = Callable[[Sequence[Observed], Sequence[Observed], Person], Assessment]


@dataclass(frozen=True)
class Guideline:
    """`excludes` may refuse a patient. `exam_notes` gets all nodules that count in an exam.

    `by_urgency` lists all categories. `caveat` names what no category takes into account.
    """

    name: str
    step: Step
    assess: Assess
    clear: Assessment
    incomplete: Assessment
    by_urgency: tuple[str, ...]
    caveat: str
    exam_notes: Callable[[Sequence[Observed]], list[Note]] = lambda nodules: []
    excludes: Callable[[Person], Assessment | None] = lambda person: None


@dataclass(frozen=True)
class Band:
    """Sizes from `low_mm` up to, but not including, `high_mm`."""

    low_mm: float = 0
    high_mm: float = math.inf

    def __contains__(self, size_mm: float) -> bool:
        return self.low_mm <= size_mm < self.high_mm

    def __str__(self) -> str:
        if math.isinf(self.high_mm):
            return f"{self.low_mm:g} mm or more" if self.low_mm else "any size"
        return f"{self.low_mm:g} to " * bool(self.low_mm) + f"under {self.high_mm:g} mm"


ANY = Band()
