"""Lung-RADS v2022, for screening. Christensen et al., Chest 2024;165:738-753."""

from __future__ import annotations

import datetime
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ctsieve.patients.growth import USUAL_STEP, ChangeKind, rounded
from ctsieve.patients.guidelines.terms import (
    ANY,
    Assessment,
    Attenuation,
    Band,
    Grade,
    Guideline,
    Observed,
    has_lasted,
    most_urgent,
    stable_since,
)
from ctsieve.patients.notes import Topic, Urgency
from ctsieve.patients.person import Person

_SCREEN = "Screening CT in 12 months."
_WORK_UP = "Diagnostic CT, PET/CT if 8 mm or more is solid, tissue sampling or referral."
_SOON = "Low-dose CT in 3 months. PET/CT is an option if 8 mm or more is solid."
_MORE = "Further images, or comparison with an earlier exam, are needed."
INCOMPLETE = Grade("0", Urgency.ROUTINE, _MORE, 0, tier=9)
INFECTION = Grade("0", Urgency.THREE_MONTHS, "Low-dose CT in 1 to 3 months.", 1, tier=-1)
GRADES = {
    grade.name: grade
    for grade in (
        Grade("1", Urgency.ROUTINE, _SCREEN, 12),
        Grade("2", Urgency.ROUTINE, _SCREEN, 12, tier=1),
        Grade("3", Urgency.SIX_MONTHS, "Low-dose CT in 6 months.", 6),
        Grade("4A", Urgency.THREE_MONTHS, _SOON, 3),
        Grade("4B", Urgency.WORK_UP, _WORK_UP, 0),
        Grade("4X", Urgency.WORK_UP, _WORK_UP, 0, tier=1),
    )
}
STEPS_DOWN = {"3": (6, "2"), "4A": (3, "3")}  # after so many months without growth
YEAR_DAYS = 400  # the longest that a yearly screen's interval is taken to be
SLOW_MM_A_YEAR = 1.5
VOLUME_LIMITS_MM3 = {4: 34, 6: 113, 8: 268, 15: 1767, 30: 14137}  # by diameter


class LungRadsNote(Topic):
    NO_ROW = "Lung-RADS has no row for this growth, so the size has decided."
    SLOW_GROWTH = "It grew over more than 12 months. Slow growth over several screens may be 4B."
    PROOF = "Only a work-up that proves it benign lowers category 4B."


class LungRadsRule(NamedTuple):
    """`whole` and `solid` hold the mean diameters of the nodule and of its solid part."""

    whole: Band
    solid: Band
    category: str


def _rows(*rows: tuple[Band, Band, str]) -> tuple[LungRadsRule, ...]:
    return tuple(LungRadsRule(*row) for row in rows)


_NON_SOLID = _rows((Band(0, 30), ANY, "2"), (Band(30), ANY, "3"))
RULES = {
    (Attenuation.SOLID, ChangeKind.BASELINE): _rows(
        (Band(0, 6), ANY, "2"),
        (Band(6, 8), ANY, "3"),
        (Band(8, 15), ANY, "4A"),
        (Band(15), ANY, "4B"),
    ),
    (Attenuation.SOLID, ChangeKind.NEW): _rows(
        (Band(0, 4), ANY, "2"),
        (Band(4, 6), ANY, "3"),
        (Band(6, 8), ANY, "4A"),
        (Band(8), ANY, "4B"),
    ),
    (Attenuation.SOLID, ChangeKind.GROWING): _rows((Band(0, 8), ANY, "4A"), (Band(8), ANY, "4B")),
    (Attenuation.PART_SOLID, ChangeKind.BASELINE): _rows(
        (Band(0, 6), ANY, "2"),
        (Band(6), Band(0, 6), "3"),
        (Band(6), Band(6, 8), "4A"),
        (Band(6), Band(8), "4B"),
    ),
    (Attenuation.PART_SOLID, ChangeKind.NEW): _rows(
        (Band(0, 6), ANY, "3"), (Band(6), Band(0, 4), "4A"), (Band(6), Band(4), "4B")
    ),
    (Attenuation.NON_SOLID, ChangeKind.BASELINE): _NON_SOLID,
    (Attenuation.NON_SOLID, ChangeKind.NEW): _NON_SOLID,
}
# For a new or growing solid part, whatever the whole nodule does.
SOLID_PART_RULES = _rows((ANY, Band(0, 4), "4A"), (ANY, Band(4), "4B"))


def assess(history: Sequence[Observed], others: Sequence[Observed], person: Person) -> Assessment:
    """Hindsight never lets a nodule step down further than if it had counted all along."""
    first = next(number for number, seen in enumerate(history) if seen.counted)
    result = _by_counted(history)
    if not first or history[first].change.kind == ChangeKind.NEW:
        return result
    known = [_as_if_counted(seen, history[first]) for seen in history[:first]]
    return most_urgent(result, _by_counted([*known, *history[first:]]))


def _as_if_counted(seen: Observed, first: Observed) -> Observed:
    """Nobody has checked its outline or its type, so those of its `first` count limit it."""
    whole = seen.size if seen.mean_mm < first.mean_mm else first.size
    volume_mm3 = min(first.size.volume_mm3, seen.size.volume_mm3)
    solid_mm = min(first.solid_mm, seen.solid_mm)
    size = replace(whole, type=first.size.type, solid_mm=solid_mm, volume_mm3=volume_mm3)
    change = replace(seen.change, solid_grew=False)
    return replace(seen, size=size, change=change, counted=change.kind != ChangeKind.REJECTED)


def _by_counted(history: Sequence[Observed]) -> Assessment:
    """The category of the last observation, which steps down from those before that counted."""
    held: Assessment | None = None
    since: datetime.date | None = None  # from when it has had that category
    largest = Urgency.ROUTINE  # the most that its size alone has ever called for
    for number, seen in enumerate(history, 1):
        if not seen.counted:
            continue
        by_size, change = _by_table(seen, ChangeKind.BASELINE), seen.change
        result, restarts = by_size, True
        if change.kind == ChangeKind.NEW:
            result, largest = _by_table(seen, ChangeKind.NEW), Urgency.ROUTINE
        elif held is None and change.is_stable:
            since = stable_since(history[:number])
            result, restarts = _stable_in_hindsight(by_size, since, seen), False
        elif held and _is_slow_ground_glass(seen):
            result = _stepped(held, since, seen)
            restarts = result.grade != held.grade
        elif change.kind == ChangeKind.GROWING:
            result = _growing(seen, by_size, held)
        elif held and by_size.urgency > largest and by_size.rank >= held.rank:
            result = replace(by_size, rule=f"It has crossed a size limit. {by_size.rule}")
        elif held and change.is_stable:
            result = _stepped(held, since, seen)
            restarts = result.grade != held.grade
        elif held and change.uncertain:
            stays = f"Category {held.category} stays, since growth is not ruled out."
            result, restarts = held.grade.because(stays), False
        elif held:
            keeps = held.grade.because("It could not be compared, and keeps its category.")
            result = most_urgent(by_size, keeps)
        restarts |= held is None and result.grade != by_size.grade
        held, largest = result, max(largest, by_size.urgency)
        since = seen.date if restarts else since
    assert held is not None, "the last observation counts"
    return held


def _by_table(seen: Observed, state: ChangeKind) -> Assessment:
    """By the mean diameter or by the volume, whichever gives the higher category."""
    mean_mm, solid_mm = rounded(seen.mean_mm), rounded(seen.solid_mm)
    reached = (mm for mm, mm3 in VOLUME_LIMITS_MM3.items() if seen.volume_mm3 >= mm3)
    by_diameter, rule = (
        next(r for r in RULES[seen.attenuation, state] if mm in r.whole and solid_mm in r.solid)
        for mm in (mean_mm, max(mean_mm, max(reached, default=0)))
    )
    name = "A" if state == ChangeKind.BASELINE else f"A {state}"
    words = f"{name} {seen.attenuation} nodule of {mean_mm} mm"
    if rule == by_diameter:
        words += f" ({rule.whole})"
    else:
        limit_mm3 = VOLUME_LIMITS_MM3[int(rule.whole.low_mm)]
        words += f", which goes by its volume of {seen.volume_mm3:,.0f} mm³"
        words += f" ({limit_mm3:,} mm³ or more),"
    if rule.solid != ANY:
        words += f" with a solid part of {solid_mm} mm ({rule.solid})"
    first = seen.change.kind == ChangeKind.BASELINE
    return GRADES[rule.category].because((words + " at baseline" * first).rstrip(",") + ".")


def _by_solid_part(seen: Observed) -> Assessment:
    solid_mm = rounded(seen.solid_mm)
    rule = next(rule for rule in SOLID_PART_RULES if solid_mm in rule.solid)
    return GRADES[rule.category].because(
        f"A {seen.attenuation} nodule of {rounded(seen.mean_mm)} mm with a new or growing solid "
        f"part of {solid_mm} mm ({rule.solid})."
    )


def _growing(seen: Observed, by_size: Assessment, held: Assessment | None) -> Assessment:
    results = [_by_solid_part(seen)] if seen.change.solid_grew else []
    if seen.attenuation == Attenuation.SOLID:
        results.append(_by_table(seen, ChangeKind.GROWING))
    notes = []
    if results and (seen.change.days or 0) > YEAR_DAYS:
        notes.append(LungRadsNote.SLOW_GROWTH.note().asking(Urgency.WORK_UP))
    elif not results and by_size.urgency > Urgency.ROUTINE:
        notes.append(LungRadsNote.NO_ROW.note().asking(Urgency.WORK_UP))
    results.append(replace(by_size, rule=f"It is growing. {by_size.rule}"))
    if held:
        results.append(held.grade.because("It is growing, and keeps its category."))
    result = most_urgent(*results)
    return result if result.urgency == Urgency.WORK_UP else replace(result, notes=tuple(notes))


def _is_slow_ground_glass(seen: Observed) -> bool:
    """Whether it is non-solid, and either stable or gaining at most 1.5 mm in 12 months."""
    change = seen.change
    if seen.attenuation != Attenuation.NON_SOLID or change.kind == ChangeKind.NOT_COMPARABLE:
        return False
    if change.is_stable or not change.days:
        return change.is_stable
    by_volume_mm = seen.size.diameter_mm * (1 - (1 + change.volume_percent / 100) ** (-1 / 3))
    gain_mm = rounded(max(change.diameter_mm, by_volume_mm))
    years = 1 if 365 <= change.days <= YEAR_DAYS else change.days / 365.25
    return not math.isnan(gain_mm) and gain_mm <= SLOW_MM_A_YEAR * years


def _stable_in_hindsight(
    by_size: Assessment, since: datetime.date | None, seen: Observed
) -> Assessment:
    """The earlier exams show for how long it has been stable. What they measured gives nothing."""
    stepped = _stepped(by_size, since, seen)
    if stepped.grade == by_size.grade:
        return by_size
    return replace(stepped, rule=f"{by_size.rule} In hindsight, it has been stable since {since}.")


def _stepped(held: Assessment, since: datetime.date | None, seen: Observed) -> Assessment:
    category, state = held.category, "stable" if seen.change.is_stable else "growing slowly"
    state = "smaller" if seen.change.kind == ChangeKind.SHRINKING else state
    if category not in STEPS_DOWN:
        proof = [LungRadsNote.PROOF.note()] * (held.urgency == Urgency.WORK_UP)
        return held.grade.because(f"A category {category} nodule that is {state}.", *proof)
    months, lower = STEPS_DOWN[category]
    if not has_lasted(months, since, seen.date):
        return held.grade.because(f"Category {category} stays until {state} for {months} months.")
    return GRADES[lower].because(
        f"A category {category} nodule that is {state} at {months} months."
    )


LUNG_RADS = Guideline(
    name="Lung-RADS 2022",
    reference="Christensen et al., Chest 2024;165:738",
    step=USUAL_STEP,
    assess=assess,
    categories=tuple(
        GRADES.get(name, INCOMPLETE) for name in ("4X", "4B", "4A", "3", "0", "2", "1")
    ),
    grades=dict(zip(Urgency, (GRADES[name] for name in ("2", "2", "3", "4A", "4B")), strict=True)),
    clear=GRADES["1"],
    incomplete=INCOMPLETE,
    benign=GRADES["1"],
    infection=INFECTION,
    suspicious=GRADES["4X"],
    caveat=(
        "Lung-RADS is for screening. Only a reader can give 4X and the modifier S, and recognise "
        "infection, airway nodules, cysts, and benign shapes and calcium."
    ),
    partial_from=Urgency.THREE_MONTHS,
)
