"""Fleischner 2017, for incidental nodules. MacMahon et al., Radiology 2017;284:228-243."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ctsieve.patients.growth import Step, rounded
from ctsieve.patients.guidelines.terms import (
    AT_ONE_YEAR,
    INCOMPLETE,
    NO_FOLLOW_UP,
    NO_NODULE,
    NOT_APPLICABLE,
    Assessment,
    Attenuation,
    Band,
    Grade,
    Guideline,
    Observed,
    has_lasted,
    is_complete,
    most_urgent,
    next_due,
    stable_since,
    up_to_growth,
)
from ctsieve.patients.notes import Topic, Urgency
from ctsieve.patients.person import Person


def _grade(name: str, urgency: Urgency, months: int, tier: int = 0) -> Grade:
    return Grade(name, urgency, f"{name[0].upper()}{name[1:]}.", months, tier)


OPTIONAL = _grade("optional CT at 12 months", Urgency.ROUTINE, 12, tier=2)
LATER = _grade("CT at 6-12 months", Urgency.SIX_MONTHS, 6)
SOON = _grade("CT at 3-6 months", Urgency.THREE_MONTHS, 3)
WORK_UP = _grade("CT at 3 months, PET/CT or tissue", Urgency.WORK_UP, 0)
GREW = Grade("growing: needs a decision", Urgency.WORK_UP, "Decide on a work-up.", 0, tier=1)
ESCALATION = "PET/CT, biopsy or resection."
SUSPICIOUS_SOLID_MM, ESCALATING_SOLID_MM = 6, 9
VOLUME_LIMITS_MM3 = {6: 100, 9: 251}  # by the least whole diameter of a band


class FleischnerNote(Topic):
    RISK_ASSUMED = "High risk is assumed. At low risk: {advice}"
    SOLID_PART = "Its solid part persists at 6 mm or more, so PET/CT or tissue may be needed."


class Advice(NamedTuple):
    """`months` has the earliest time of each CT."""

    grade: Grade
    months: tuple[int, ...] = ()
    then: str = ""

    def __str__(self) -> str:
        return f"{self.grade.next_step[:-1]}; {self.then}." if self.then else self.grade.next_step


class FleischnerRule(NamedTuple):
    """Sizes are whole millimetres. Without `high_risk`, the risk makes no difference."""

    sizes: Band
    words: str
    low_risk: Advice
    high_risk: Advice | None = None


def _two_scans(grade: Grade) -> tuple[Advice, Advice]:
    months = (grade.months or 0, 18)
    low_risk = Advice(grade, months, "then consider CT at 18-24 months")
    return low_risk, Advice(grade, months, "then CT at 18-24 months")


SMALL, NOT_SMALL = (Band(0, 6), "under 6"), (Band(6), "6 or more")
SMALL_SOLID = FleischnerRule(*SMALL, Advice(NO_FOLLOW_UP), Advice(OPTIONAL, (12,)))
BIENNIAL = Advice(LATER, (6, 30, 54, 60), "if it persists, every 2 years to year 5")
YEARLY = Advice(
    SOON, (3, 12, 24, 36, 48, 60), "if it persists with a solid part under 6 mm, yearly to year 5"
)
SINGLE = {
    Attenuation.SOLID: (
        SMALL_SOLID,
        FleischnerRule(Band(6, 9), "6 to 8", *_two_scans(LATER)),
        FleischnerRule(Band(9), "over 8", Advice(WORK_UP)),
    ),
    Attenuation.NON_SOLID: (
        FleischnerRule(*SMALL, Advice(NO_FOLLOW_UP)),
        FleischnerRule(*NOT_SMALL, BIENNIAL),
    ),
    Attenuation.PART_SOLID: (
        FleischnerRule(*SMALL, Advice(NO_FOLLOW_UP)),
        FleischnerRule(*NOT_SMALL, YEARLY),
    ),
}
SEVERAL_SOLID = (SMALL_SOLID, FleischnerRule(*NOT_SMALL, *_two_scans(SOON)))
SEVERAL_MONTHS = (3, 24, 48)  # the larger ones are followed for at least as long as the smaller
SEVERAL_SUBSOLID = (
    FleischnerRule(*SMALL, Advice(SOON, SEVERAL_MONTHS, "if stable, consider CT at 2 and 4 years")),
    FleischnerRule(*NOT_SMALL, Advice(SOON, SEVERAL_MONTHS, "then by the most suspicious nodule")),
)


def assess(history: Sequence[Observed], others: Sequence[Observed], person: Person) -> Assessment:
    """Solid nodules count as multiple among themselves, and so do subsolid ones.

    Calcified ones do not count, and no nodule gets less among others than it would alone.
    """
    seen = history[-1]
    is_solid = seen.attenuation == Attenuation.SOLID
    alike = (each for each in others if (each.attenuation == Attenuation.SOLID) == is_solid)
    several = seen.size.type != "calcified" and any(e.size.type != "calcified" for e in alike)
    name = f"A {'single ' * (not several)}{seen.attenuation} nodule"
    result = _by_table(history, SINGLE[seen.attenuation], name, person)
    if several:
        name = f"One of several {'solid' if is_solid else 'subsolid'} nodules,"
        rules = SEVERAL_SOLID if is_solid else SEVERAL_SUBSOLID
        both = _by_table(history, rules, name, person), result
        due = min((each.due for each in both if each.due), default=None)
        result = replace(most_urgent(*both), due=due)
    if seen.attenuation == Attenuation.PART_SOLID:
        result = _by_solid_part(history, result)
    return _with_growth(history, result)


def _by_table(
    history: Sequence[Observed], rules: Sequence[FleischnerRule], name: str, person: Person
) -> Assessment:
    """By the mean diameter or by the volume, whichever is in the higher band."""
    seen = history[-1]
    size_mm = rounded(seen.mean_mm, 0)
    reached = (mm for mm, mm3 in VOLUME_LIMITS_MM3.items() if seen.volume_mm3 >= mm3)
    taken_mm = max(size_mm, max(reached, default=0))
    rule = next(rule for rule in rules if taken_mm in rule.sizes)
    words = f"{name} of {size_mm:g} mm"
    if size_mm in rule.sizes:
        words += f" ({rule.words})"
    else:
        words += f", which by its volume of {seen.volume_mm3:,.0f} mm³ counts as {rule.words} mm"
    advice, notes = rule.low_risk, []
    if rule.high_risk and person.high_risk is None:
        advice = rule.high_risk
        notes.append(FleischnerNote.RISK_ASSUMED.note(advice=rule.low_risk))
    elif rule.high_risk:
        advice = rule.high_risk if person.high_risk else rule.low_risk
        words += f", at {'high' if person.high_risk else 'low'} risk"
    since, next_step = stable_since(history), str(advice)
    if is_complete(history, advice.months):
        return NO_FOLLOW_UP.because(f"{words}. It has been stable since {since}, which is enough.")
    if advice.months and since != seen.date:
        next_step += f" The times count from {since}, since when it has been stable."
    due = next_due(history, advice.months)
    return Assessment(advice.grade, f"{words}.", next_step, tuple(notes), due=due)


def _by_solid_part(history: Sequence[Observed], result: Assessment) -> Assessment:
    """The Fleischner Society measures a solid part by its long axis."""
    seen = history[-1]
    solid_mm = rounded(max(seen.solid_mm, seen.solid_long_mm), 0)
    if solid_mm >= ESCALATING_SOLID_MM:
        words = f"A part-solid nodule of {rounded(seen.mean_mm, 0):g} mm with a solid part of "
        return Assessment(WORK_UP, f"{words}{solid_mm:g} mm (over 8).", ESCALATION)
    if solid_mm >= SUSPICIOUS_SOLID_MM and has_lasted(3, history[0].date, seen.date):
        question = FleischnerNote.SOLID_PART.note().asking(Urgency.WORK_UP)
        return replace(result, notes=(*result.notes, question))
    return result


def _with_growth(history: Sequence[Observed], by_size: Assessment) -> Assessment:
    """The table's intervals are for nodules that do not grow. Only stability ends that state."""
    if not (grown := up_to_growth(history)):
        return by_size
    state = "It is growing" if len(grown) == len(history) else "It grew, and may still be growing"
    if grown[-1].change.solid_grew:
        return Assessment(GREW, f"{by_size.rule} {state}, in its solid part.", ESCALATION)
    more = f" By its size alone: {by_size.next_step}" * (by_size.urgency == Urgency.WORK_UP)
    return Assessment(GREW, f"{by_size.rule} {state}.", GREW.next_step + more)


_GRADES = (NO_FOLLOW_UP, AT_ONE_YEAR, LATER, SOON, WORK_UP)
FLEISCHNER = Guideline(
    name="Fleischner 2017",
    reference="MacMahon et al., Radiology 2017;284:228",
    step=Step(2.0, "2 mm or more"),
    assess=assess,
    categories=(
        *(GREW, WORK_UP, NOT_APPLICABLE, SOON, LATER, AT_ONE_YEAR),
        *(INCOMPLETE, OPTIONAL, NO_FOLLOW_UP, NO_NODULE),
    ),
    grades=dict(zip(Urgency, _GRADES, strict=True)),
    clear=NO_NODULE,
    incomplete=INCOMPLETE,
    benign=NO_FOLLOW_UP,
    infection=SOON,
    suspicious=WORK_UP,
    caveat=(
        "Fleischner 2017 is for incidental nodules. It is not for screening, ages under 35, or "
        "patients with a known cancer or immunosuppression. The risk is taken as high unless it "
        "is given. Only a reader can recognise suspicious or benign shapes."
    ),
    youngest=35,
)
