"""Whether a nodule has changed by more than repeat measurement and the guideline allow."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from decimal import ROUND_HALF_UP, Decimal
from enum import StrEnum

from ctsieve.measure.columns import SizeNote
from ctsieve.measure.density import METAL
from ctsieve.measure.measurement import Measurement
from ctsieve.patients.notes import Note, Topic

GROWTH_BY_VOLUME = 0.25  # BTS 2015 and NELSON: a smaller change of volume is no growth
BY_VOLUME_FROM_MM = 6.0  # Lung-RADS and Fleischner follow up nothing smaller

# How far the equivalent diameter of an unchanged nodule may move. The terms add in squares.
REPEAT_MM, REPEAT_PER_MM = 0.4, 0.05
PER_SLICE_MM, PER_CHANGE_OF_SLICE_MM = 0.1, 0.2
OTHER_KERNEL_MM, SUBSOLID_MM, BY_READER_MM = 0.3, 0.6, 1.3

_LESS_THAN_SOLID = {"part-solid": 1, "ground-glass": 2}


class ChangeKind(StrEnum):
    """Each value is the word in the column `change`."""

    BASELINE = "baseline"
    NEW = "new"
    GONE = "gone"
    NOT_COMPARABLE = "not comparable"
    STABLE = "stable"
    POSSIBLY_GROWING = "possibly growing"
    GROWING = "growing"
    SHRINKING = "shrinking"
    REJECTED = "rejected"


class ChangeNote(Topic):
    NO_OUTLINE = "It has no outline in one of the exams."
    CUT_OFF = "The edge of one of the scans cuts it."
    WAS_METAL = "It was only metal in the earlier exam, so its tissue may be new."
    THICK_SLICES = "On slices of {thin:.2g} and {thick:.2g} mm, even a doubling could be missed."
    BY_VOLUME = "It grew by volume; its mean diameter did not rise by {step}."
    SOLID_PART = "Only its solid part grew."
    SOLID_OUTLINE_ONLY = "It has a new or larger solid part, but its images are hardly denser."
    WITHIN_LIMIT = "Its volume rose by 25% or more, but not beyond the repeat limit."
    WAS_REJECTED = "A reader rejected it in the earlier exam, so it is not compared with that."
    VOLUME_ONLY = "Its volume rose beyond the repeat limit, but its diameter not by {step}."
    DIAMETER_ONLY = "Its diameter rose by {step}, but its volume not beyond the repeat limit."
    IMAGES_ONLY = "It looks larger or denser than before."
    OUTLINES_ONLY = "Its outlines differ, but its images hardly do."
    SAME_DAY = "The exams are of one day, so their order is unknown and no true change is possible."
    GRADUAL = "It grew gradually, over several exams."
    BACK = "It is back."


@dataclass(frozen=True)
class Step:
    """A guideline's growth: the mean diameter, to the nearest tenth, rises by at least so much.

    With `by_volume`, any rise in volume beyond the repeat limit is growth too.
    """

    at_least_mm: float
    words: str
    by_volume: bool = False

    def reached(self, before_mm: float, after_mm: float) -> bool:
        return round(rounded(after_mm) - rounded(before_mm), 1) >= self.at_least_mm


USUAL_STEP = Step(1.6, "more than 1.5 mm")  # that of Lung-RADS, and for want of a guideline


@dataclass(frozen=True)
class Conditions:
    """How the two exams were taken and measured."""

    slices_mm: tuple[float, float] = (1.0, 1.0)
    other_kernel: bool = False
    by_reader: bool = False


@dataclass(frozen=True)
class Change:
    """What became of a nodule since the exam `since`, which is an index into the patient's.

    `limit_percent` is the rise in volume that repeat measurement can explain. `uncertain` marks a
    nodule that shows some sign of growth, but is not growing. `denser` says that its type has moved
    towards solid. `may_be_new` is for one that is not comparable and was never seen before.
    `gradual` growth shows only against an exam before the last. `notes` give any reasons.
    """

    kind: ChangeKind
    since: int | None = None
    days: int | None = None
    volume_percent: float = math.nan
    diameter_mm: float = math.nan
    limit_percent: float = math.nan
    doubling_days: float = math.nan
    solid_grew: bool = False
    uncertain: bool = False
    denser: bool = False
    may_be_new: bool = False
    gradual: bool = False
    notes: tuple[Note, ...] = ()

    @property
    def is_stable(self) -> bool:
        """Whether it was compared, and shows no sign of growth."""
        return self.kind in (ChangeKind.STABLE, ChangeKind.SHRINKING) and not self.uncertain

    @property
    def may_have_grown(self) -> bool:
        """For one that is not growing by the rules: whether anything suggests or hides growth."""
        hidden = self.says(ChangeNote.NO_OUTLINE) or self.says(ChangeNote.CUT_OFF)
        return self.uncertain or hidden or self.volume_percent > self.limit_percent

    def says(self, topic: Topic) -> bool:
        return any(note.topic is topic for note in self.notes)

    def with_solid_growth(self) -> Change:
        """The solid part has grown, and the whole has not."""
        return replace(
            self,
            kind=ChangeKind.GROWING,
            doubling_days=math.nan,
            solid_grew=True,
            uncertain=False,
            notes=(ChangeNote.SOLID_PART.note(),),
        )

    @property
    def doubling_range_days(self) -> tuple[float, float]:
        """The doubling time if the ratio of the volumes is off by the repeat limit either way."""
        if math.isnan(self.doubling_days) or not self.days:
            return math.nan, math.nan
        ratio, slack = 1 + self.volume_percent / 100, 1 + self.limit_percent / 100
        return doubling_days(self.days, 1, ratio * slack), doubling_days(self.days, slack, ratio)


def rounded(value_mm: float, decimals: int = 1) -> float:
    """Halves go up, as the tables show the value: 5.95 is 6.0, though the float lies below."""
    if math.isnan(value_mm):
        return value_mm
    return float(Decimal(f"{value_mm:.2f}").quantize(Decimal(10) ** -decimals, ROUND_HALF_UP))


def doubling_days(days: float, before_mm3: float, after_mm3: float) -> float:
    return days * math.log(2) / math.log(after_mm3 / before_mm3)


def repeat_limit(before: Measurement, after: Measurement, conditions: Conditions) -> float:
    """The share by which the larger volume of an unchanged nodule may exceed the smaller."""
    diameter_mm = min(before.diameter_mm, after.diameter_mm)
    thin_mm, thick_mm = sorted(conditions.slices_mm)
    limit_mm = math.hypot(
        REPEAT_MM,
        REPEAT_PER_MM * diameter_mm,
        PER_SLICE_MM * thick_mm,
        PER_CHANGE_OF_SLICE_MM * (thick_mm - thin_mm),
        OTHER_KERNEL_MM * conditions.other_kernel,
        SUBSOLID_MM * (is_subsolid(before) and is_subsolid(after)),
        BY_READER_MM * conditions.by_reader,
    )
    return max(GROWTH_BY_VOLUME, (1 + limit_mm / diameter_mm) ** 3 - 1)


def is_subsolid(size: Measurement) -> bool:
    return size.type in _LESS_THAN_SOLID


def solid_part_mm(size: Measurement) -> float:
    """NaN for a part-solid nodule whose solid part was not measured."""
    if size.type == "part-solid":
        return size.solid_mm
    return 0.0 if size.type == "ground-glass" else size.mean_axis_mm


def change_between(
    before: Measurement,
    after: Measurement,
    days: int,
    step: Step,
    conditions: Conditions,
    *,
    clear: bool = False,
    denser: bool | None = True,
) -> Change:
    """By the sizes, and by what the images show.

    `clear` says that they show a clear rise in volume. `denser` says whether they show more tissue
    where the solid part now lies, and is None if that is unclear. A solid part that grows decides,
    whatever the whole does.
    """
    whole = _whole_change(before, after, days, step, conditions, clear)
    has_gained_tissue = before.type == METAL and after.type not in (METAL, "calcified")
    if has_gained_tissue and whole.kind != ChangeKind.GROWING:
        notes: tuple[Note, ...] = (ChangeNote.WAS_METAL.note(),)
        return Change(ChangeKind.NOT_COMPARABLE, days=days, may_be_new=True, notes=notes)
    thickened = _LESS_THAN_SOLID.get(after.type, 0) < _LESS_THAN_SOLID.get(before.type, 0)
    solid_grew = (before.type == "ground-glass" and thickened) or (
        (is_subsolid(before) or is_subsolid(after))
        and step.reached(solid_part_mm(before), solid_part_mm(after))
    )
    if not solid_grew or SizeNote.CUT_OFF in before.size_notes:
        return replace(whole, denser=bool(denser) and thickened)
    if denser is False:
        return whole
    if denser is None:
        kind = ChangeKind.STABLE if whole.kind == ChangeKind.SHRINKING else whole.kind
        notes = (*whole.notes, ChangeNote.SOLID_OUTLINE_ONLY.note())
        return replace(whole, kind=kind, uncertain=kind != ChangeKind.GROWING, notes=notes)
    if whole.kind == ChangeKind.GROWING:
        return replace(whole, solid_grew=True, denser=thickened, notes=())
    return replace(whole.with_solid_growth(), denser=thickened)


def _whole_change(
    before: Measurement,
    after: Measurement,
    days: int,
    step: Step,
    conditions: Conditions,
    clear: bool,
) -> Change:
    if conditions.by_reader:
        before, after = _as_ball(before), _as_ball(after)
    unknown = Change(ChangeKind.NOT_COMPARABLE, days=days)
    if not (before.volume_mm3 > 0 and after.volume_mm3 > 0):
        return replace(unknown, notes=(ChangeNote.NO_OUTLINE.note(),))
    limit = repeat_limit(before, after, conditions)
    grew = _grew(before, after, step, limit, clear)
    # What is larger although a part of it is missing has grown all the more.
    if SizeNote.CUT_OFF in before.size_notes or (SizeNote.CUT_OFF in after.size_notes and not grew):
        return replace(unknown, notes=(ChangeNote.CUT_OFF.note(),))
    rise = after.volume_mm3 / before.volume_mm3 - 1
    change = Change(
        ChangeKind.STABLE,
        days=days,
        volume_percent=100 * rise,
        diameter_mm=after.mean_axis_mm - before.mean_axis_mm,
        limit_percent=100 * limit,
    )
    by_diameter = step.reached(before.mean_axis_mm, after.mean_axis_mm)
    if grew:
        doubling = doubling_days(days, before.volume_mm3, after.volume_mm3)
        notes = (ChangeNote.BY_VOLUME.note(step=step.words),) * (
            not by_diameter and not step.by_volume
        )
        return replace(change, kind=ChangeKind.GROWING, doubling_days=doubling, notes=notes)
    if _grew(after, before, step, limit):
        return replace(change, kind=ChangeKind.SHRINKING)
    thin_mm, thick_mm = sorted(conditions.slices_mm)
    kind, note = ChangeKind.POSSIBLY_GROWING, None
    if rise > limit:
        note = ChangeNote.VOLUME_ONLY.note(step=step.words)
    elif limit >= 1 and thick_mm > max(1.2 * thin_mm, before.diameter_mm / 2):
        note = ChangeNote.THICK_SLICES.note(thin=thin_mm, thick=thick_mm)
        return replace(change, kind=ChangeKind.NOT_COMPARABLE, notes=(note,))
    elif step.by_volume and rise >= GROWTH_BY_VOLUME:
        note = ChangeNote.WITHIN_LIMIT.note()
    elif by_diameter:
        kind, note = ChangeKind.STABLE, ChangeNote.DIAMETER_ONLY.note(step=step.words)
    return replace(change, kind=kind, uncertain=True, notes=(note,)) if note else change


def _grew(
    small: Measurement, large: Measurement, step: Step, limit: float, clear: bool = False
) -> bool:
    """A 6 mm nodule that doubles gains only 1.56 mm, so a clear rise in volume counts as well."""
    rise = large.volume_mm3 / small.volume_mm3 - 1
    followed = max(large.diameter_mm, large.mean_axis_mm) >= BY_VOLUME_FROM_MM
    by_volume = step.by_volume or (followed and (clear or rise > limit + GROWTH_BY_VOLUME))
    return rise > limit and (by_volume or step.reached(small.mean_axis_mm, large.mean_axis_mm))


def _as_ball(size: Measurement) -> Measurement:
    """A reader's axes can be compared only with axes."""
    diameter_mm = size.mean_axis_mm
    return replace(size, diameter_mm=diameter_mm, volume_mm3=math.pi / 6 * diameter_mm**3)
