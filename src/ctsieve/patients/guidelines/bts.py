"""BTS 2015, by volume and doubling time. Callister et al., Thorax 2015;70(Suppl 2):ii1-ii54.

The pathway is followed up to the point at which it calls for PET/CT. The Herder model is left out.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from ctsieve.patients.growth import ChangeKind, Step, doubling_days, rounded
from ctsieve.patients.guidelines.brock import brock_bounds
from ctsieve.patients.guidelines.terms import (
    AT_ONE_YEAR,
    INCOMPLETE,
    NO_FOLLOW_UP,
    NO_NODULE,
    NOT_APPLICABLE,
    Assessment,
    Attenuation,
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

DISCHARGE = replace(NO_FOLLOW_UP, name="discharge", next_step="Discharge.")
SOON = Grade("CT at 3 months", Urgency.THREE_MONTHS, "CT at 3 months.", 3)
WORK_UP = Grade("work-up", Urgency.WORK_UP, "Further work-up, and consider treatment.", 0)
PET_CT = replace(WORK_UP, next_step="PET/CT, and then the Herder model.")
SMALLEST_MM, FOLLOWED_MM, BROCK_MM, MASS_MM = 5, 6, 8, 30
FOLLOWED_MM3, BROCK_MM3, NEW_MM3 = 80, 300, 30
BROCK_CUT, FAST_DAYS, SLOW_DAYS = 0.1, 400, 600
BY_VOLUME, BY_DIAMETER, SUBSOLID = (3, 12), (3, 12, 24), (3, 12, 24, 48)  # months to each CT


class BtsNote(Topic):
    BROCK_UNKNOWN = (
        "Its Brock risk may be under 10%, which would mean CT surveillance. Give the age, sex, "
        "family history and emphysema with --patients, and its lobe and spiculation in the review."
    )
    BROCK_COUNT = "Its Brock risk is under 10% only because of the other findings. Check those."
    SLOW_GROWTH = "It doubles in 400 to 600 days, for which a biopsy is acceptable too."
    NEW = "It is new, and the guideline's limits are for nodules of unknown age."


def assess(history: Sequence[Observed], others: Sequence[Observed], person: Person) -> Assessment:
    """What growth has called for stands until the nodule has come to rest."""
    result = _by_last_change(history, others, person)
    is_at_rest = not up_to_growth(history)
    if is_at_rest or not (grown := up_to_growth(history[:-1])):
        return result
    held = assess(grown, others, person)
    rule = f"On {grown[-1].date}: {held.rule} It has not been stable for 3 months since."
    return most_urgent(result, held.grade.because(rule))


def _by_last_change(
    history: Sequence[Observed], others: Sequence[Observed], person: Person
) -> Assessment:
    seen = history[-1]
    size = f"{rounded(seen.mean_mm)} mm"
    size = size if math.isnan(seen.volume_mm3) else f"{seen.volume_mm3:,.0f} mm³ and {size}"
    name = f"A {seen.attenuation} nodule of {size}"
    if seen.attenuation != Attenuation.NON_SOLID and rounded(seen.mean_mm) > MASS_MM:
        return PET_CT.because(f"A {seen.attenuation} mass of {size} (over {MASS_MM} mm).")
    if seen.change.solid_grew:
        return WORK_UP.because(f"{name} with a new or growing solid part.")
    risky = _by_risk(seen, len(others) + 1, person, name)
    if seen.attenuation == Attenuation.SOLID:
        return _solid(history, name, risky)
    return _subsolid(history, name, risky)


def _by_risk(seen: Observed, count: int, person: Person, name: str) -> Assessment:
    """Where an input is unknown, the highest risk that it allows decides."""
    low, high = brock_bounds(person, seen, count)
    risk = f"{high:.1%}" if low == high else f"{low:.1%} to {high:.1%}"
    words = f"{name}, with a Brock risk of {risk}"
    if high >= BROCK_CUT:
        unknown = BtsNote.BROCK_UNKNOWN.note().asking(Urgency.THREE_MONTHS)
        return PET_CT.because(f"{words} (the limit is 10%).", *[unknown] * (low < BROCK_CUT))
    lowered = brock_bounds(person, seen, 1)[1] >= BROCK_CUT
    question = BtsNote.BROCK_COUNT.note().asking(Urgency.WORK_UP)
    return SOON.because(f"{words} (under 10%).", *[question] * lowered)


def _solid(history: Sequence[Observed], name: str, risky: Assessment) -> Assessment:
    seen = history[-1]
    first, change = _solid_at_first(seen, name, risky), seen.change
    schedule = BY_DIAMETER if math.isnan(seen.volume_mm3) else BY_VOLUME
    if change.is_stable and is_complete(history, schedule):
        return DISCHARGE.because(f"{name} that has been stable since {stable_since(history)}.")
    if change.kind in (ChangeKind.BASELINE, ChangeKind.NEW, ChangeKind.NOT_COMPARABLE):
        return first
    rise = change.volume_percent / 100
    days = doubling_days(change.days, 1, 1 + rise) if rise > 0 and change.days else math.inf
    if change.is_stable:
        if first.grade != SOON or not has_lasted(3, stable_since(history), seen.date):
            return first
        stable = AT_ONE_YEAR.because(f"{name} that has been stable since {stable_since(history)}.")
        step = f"CT {'12 and 24' if schedule == BY_DIAMETER else '12'} months after that day."
        return replace(stable, next_step=step, due=next_due(history, schedule))
    if change.kind != ChangeKind.GROWING:
        grade = SOON if days <= FAST_DAYS else AT_ONE_YEAR
        result = grade.because(f"{name} whose growth is not ruled out.")
        return result if first.grade == SOON else first
    words = f"{name} that doubles in {days:,.0f} days"
    if days <= FAST_DAYS:  # of growth below the size for follow-up, the guideline says nothing
        grade = SOON if first.grade == DISCHARGE else WORK_UP
        return grade.because(f"{words} ({FAST_DAYS} or fewer).")
    if first.grade != SOON:
        return first
    if days <= SLOW_DAYS:
        question = BtsNote.SLOW_GROWTH.note().asking(Urgency.WORK_UP)
        return AT_ONE_YEAR.because(f"{words} ({FAST_DAYS} to {SLOW_DAYS}).", question)
    slow = AT_ONE_YEAR.because(f"{words} (over {SLOW_DAYS}).")
    return replace(slow, next_step="CT at 12 months, or consider discharge.")


def _solid_at_first(seen: Observed, name: str, risky: Assessment) -> Assessment:
    """By the volume or by the mean diameter, whichever calls for more."""
    size_mm, volume_mm3 = rounded(seen.mean_mm), seen.volume_mm3
    if size_mm >= BROCK_MM or volume_mm3 >= BROCK_MM3:
        return risky
    if size_mm >= FOLLOWED_MM or volume_mm3 >= FOLLOWED_MM3:
        return SOON.because(f"{name} ({FOLLOWED_MM3} mm³ or {FOLLOWED_MM} mm or more).")
    if math.isnan(volume_mm3) and size_mm >= SMALLEST_MM:
        return AT_ONE_YEAR.because(f"{name} ({SMALLEST_MM} to under {FOLLOWED_MM} mm).")
    limit = f"{SMALLEST_MM} mm" if math.isnan(volume_mm3) else f"{FOLLOWED_MM3} mm³"
    is_new = seen.change.kind == ChangeKind.NEW and volume_mm3 >= NEW_MM3
    question = BtsNote.NEW.note().asking(Urgency.THREE_MONTHS)
    return DISCHARGE.because(f"{name} (under {limit}).", *[question] * is_new)


def _subsolid(history: Sequence[Observed], name: str, risky: Assessment) -> Assessment:
    seen, since = history[-1], stable_since(history)
    if rounded(seen.mean_mm) < SMALLEST_MM:
        return DISCHARGE.because(f"{name} (under {SMALLEST_MM} mm).")
    if seen.change.kind == ChangeKind.GROWING:
        return WORK_UP.because(f"{name} that is growing.")
    first = SOON.because(f"{name} ({SMALLEST_MM} mm or more).")
    if seen.change.is_stable and is_complete(history, SUBSOLID):
        return DISCHARGE.because(f"{name} that has been stable since {since}.")
    if not has_lasted(3, history[0].date, seen.date):
        return first
    if risky.urgency == Urgency.WORK_UP:
        return WORK_UP.because(f"It persists. {risky.rule}", *risky.notes)
    if not has_lasted(3, since, seen.date):
        return most_urgent(first, risky)
    stable = AT_ONE_YEAR.because(f"It has been stable since {since}. {risky.rule}", *risky.notes)
    step = "CT 1, 2 and 4 years after that day."
    return replace(stable, next_step=step, due=next_due(history, SUBSOLID))


BTS = Guideline(
    name="BTS 2015",
    reference="Callister et al., Thorax 2015;70(Suppl 2):ii1",
    step=Step(2.0, "2 mm or more", by_volume=True),
    assess=assess,
    categories=(
        *(WORK_UP, NOT_APPLICABLE, SOON, AT_ONE_YEAR),
        *(INCOMPLETE, DISCHARGE, NO_NODULE),
    ),
    grades=dict(zip(Urgency, (DISCHARGE, AT_ONE_YEAR, SOON, SOON, WORK_UP), strict=True)),
    clear=NO_NODULE,
    incomplete=INCOMPLETE,
    benign=DISCHARGE,
    infection=SOON,
    suspicious=WORK_UP,
    caveat=(
        "BTS 2015 is for adults. It is followed up to the point at which it calls for PET/CT. Only "
        "a reader can recognise benign calcium, fat and typical perifissural nodes."
    ),
    youngest=18,
)
