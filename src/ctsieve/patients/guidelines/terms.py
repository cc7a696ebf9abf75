"""What a guideline is given, and what it answers."""

from __future__ import annotations

import datetime
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from dateutil.relativedelta import relativedelta

from ctsieve.measure.measurement import Measurement
from ctsieve.patients.growth import Change, ChangeKind, Step, rounded
from ctsieve.patients.notes import Note, Urgency
from ctsieve.patients.person import Person
from ctsieve.verdicts.answers import NoduleAnswers

MONTH_DAYS, SLACK_DAYS = 30.44, 15  # no appointment falls on the very day
FEWEST_STABLE_MONTHS = 3  # no guideline takes a shorter interval to show stability


class Attenuation(StrEnum):
    """The types of nodule that the guidelines know."""

    SOLID = "solid"
    PART_SOLID = "part-solid"
    NON_SOLID = "non-solid"


_SUBSOLID = {"part-solid": Attenuation.PART_SOLID, "ground-glass": Attenuation.NON_SOLID}


@dataclass(frozen=True)
class Observed:
    """A nodule in one exam. One that is not `counted` was seen only in hindsight, or rejected.

    `cleared` says that a reader gave its exam a final category that needs no follow-up.
    `solid_long_mm` is the long axis of a part-solid nodule's solid part, where that is known.
    """

    date: datetime.date | None
    size: Measurement
    change: Change
    counted: bool = True
    answers: NoduleAnswers = field(default_factory=NoduleAnswers)
    cleared: bool = False
    solid_long_mm: float = 0.0

    @property
    def attenuation(self) -> Attenuation:
        """Only some patterns of calcium are benign, so a calcified nodule is taken as solid."""
        return _SUBSOLID.get(self.size.type, Attenuation.SOLID)

    @property
    def mean_mm(self) -> float:
        """The mean of the axes or, without an outline, the detector's estimate."""
        mean_mm = self.size.mean_axis_mm
        return self.size.diameter_mm if math.isnan(mean_mm) else mean_mm

    @property
    def solid_mm(self) -> float:
        """If the solid part was not measured, it may be all of the nodule."""
        return self.mean_mm if math.isnan(self.size.solid_mm) else self.size.solid_mm

    @property
    def volume_mm3(self) -> float:
        """In whole cubic millimetres, or NaN."""
        return rounded(self.size.volume_mm3, 0)


@dataclass(frozen=True)
class Grade:
    """One of a guideline's categories. `tier` orders those of one urgency.

    `months` run from the exam to the next step. They are 0 if that is due at once, and None if
    there is none.
    """

    name: str
    urgency: Urgency
    next_step: str
    months: int | None
    tier: int = 0

    @property
    def rank(self) -> tuple[Urgency, int]:
        return self.urgency, self.tier

    @property
    def recall(self) -> bool:
        """Whether the patient needs more than an exam without a nodule would lead to."""
        return self.urgency > Urgency.ROUTINE or self.months == 0

    def because(self, rule: str, *notes: Note) -> Assessment:
        return Assessment(self, rule, self.next_step, notes)


@dataclass(frozen=True)
class Assessment:
    """A category, and in words the rule that gave it and the next step.

    `for_human` are the questions whose answers could change the exam's next step, and `notes` all
    else that is worth saying. `due` is the day of the next step. `by_reader` says that a reader's
    answer decided.
    """

    grade: Grade
    rule: str
    next_step: str = ""
    notes: tuple[Note, ...] = ()
    for_human: tuple[Note, ...] = ()
    due: datetime.date | None = None
    by_reader: bool = False

    @property
    def category(self) -> str:
        return self.grade.name

    @property
    def urgency(self) -> Urgency:
        return self.grade.urgency

    @property
    def rank(self) -> tuple[Urgency, int]:
        return self.grade.rank

    @property
    def recall(self) -> bool:
        return self.grade.recall


# A nodule's observations up to an exam, the others that count in that exam, and the patient.
Assess = Callable[[Sequence[Observed], Sequence[Observed], Person], Assessment]


@dataclass(frozen=True)
class Guideline:
    """`assess` has the rules for what can be measured, and is given only nodules with a size.

    `categories` lists all, the most urgent first, and `grades` has one for each urgency.
    `benign`, `infection` and `suspicious` are those that a reader's answers lead to. An exam that
    shows little of the lungs is `incomplete` unless it reaches `partial_from`. Nobody under the
    age `youngest` gets a category. `caveat` names what no rule takes into account.
    """

    name: str
    reference: str
    step: Step
    assess: Assess
    categories: tuple[Grade, ...]
    grades: Mapping[Urgency, Grade]
    clear: Grade
    incomplete: Grade
    benign: Grade
    infection: Grade
    suspicious: Grade
    caveat: str
    partial_from: Urgency = Urgency.ONE_YEAR
    youngest: int = 0

    @property
    def by_urgency(self) -> tuple[str, ...]:
        return tuple(grade.name for grade in self.categories)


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
NOT_APPLICABLE = Grade("not applicable", Urgency.ROUTINE, "", None)
# For the guidelines whose categories are their next steps.
NO_NODULE = Grade("no nodule", Urgency.ROUTINE, "No follow-up.", None)
NO_FOLLOW_UP = Grade("no follow-up", Urgency.ROUTINE, "No follow-up.", None, tier=1)
AT_ONE_YEAR = Grade("CT at 12 months", Urgency.ONE_YEAR, "CT at 12 months.", 12)
INCOMPLETE = Grade("incomplete", Urgency.ROUTINE, "A human must read it.", 0, tier=9)


def most_urgent(*results: Assessment) -> Assessment:
    """The first of those with the highest rank."""
    return max(results, key=lambda result: result.rank)


def months_after(date: datetime.date, months: int) -> datetime.date:
    return date + relativedelta(months=months)


def has_lasted(months: int, since: datetime.date | None, until: datetime.date | None) -> bool:
    return bool(since and until and (until - since).days >= months * MONTH_DAYS - SLACK_DAYS)


def stable_since(history: Sequence[Observed]) -> datetime.date | None:
    """The day from which it has shown no sign of growth. That is the last one's if it just has."""
    start = next((seen for seen in reversed(history) if not seen.change.is_stable), history[0])
    return start.date


def up_to_growth(history: Sequence[Observed]) -> Sequence[Observed]:
    """The history up to its last growth. It is empty if the nodule has since come to rest.

    A scan that follows within weeks, as for a PET or a biopsy, cannot show that.
    """
    for count in range(len(history), 0, -1):
        seen = history[count - 1]
        if seen.change.kind == ChangeKind.GROWING:
            return history[:count] if seen.counted or not seen.change.solid_grew else ()
        has_rested = has_lasted(FEWEST_STABLE_MONTHS, stable_since(history[:count]), seen.date)
        if has_rested or seen.change.kind in (ChangeKind.SHRINKING, ChangeKind.NEW):
            break
    return ()


def next_due(history: Sequence[Observed], schedule: Sequence[int]) -> datetime.date | None:
    """The first day that is still to come, if any, of a schedule in months of stability."""
    since, now = stable_since(history), history[-1].date
    waiting = (months for months in schedule if not has_lasted(months, since, now))
    return next((months_after(since, months) for months in waiting if since), None)


def is_complete(history: Sequence[Observed], schedule: Sequence[int]) -> bool:
    return bool(schedule) and has_lasted(schedule[-1], stable_since(history), history[-1].date)
