"""Lung-RADS v2022, for screening. Christensen et al., Chest 2024;165:738-753."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ctsieve.patients.growth import ChangeKind, Step, rounded
from ctsieve.patients.guidelines.terms import (
    ANY,
    Assessment,
    Attenuation,
    Band,
    Guideline,
    Observed,
)
from ctsieve.patients.notes import Note, Topic
from ctsieve.patients.person import Person


class LungRadsNote(Topic):
    NO_SIZE = "Measure the nodule."
    NO_ROW = "Lung-RADS has no row for this growth, so the size has decided."
    SLOW_GROWTH = "It grew over more than 12 months. Slow growth over several screens may be 4B."
    PROOF = "Only a work-up that proves it benign lowers category 4B."
    CALCIUM = "With fat, or complete, central, popcorn or ring calcium, it is category 1."
    JUXTAPLEURAL = (
        "If it lies on the pleura and is smooth and oval or triangular, it is category 2."
    )
    INFECTION = "It appeared within a short interval. If that is infection, the category is 0."
    SUSPICIOUS = "Spiculation, enlarged nodes or other suspicious signs make it 4X."
    MANY_NEW = "{count} nodules are new. If that is infection, the category is 0."


class LungRadsRule(NamedTuple):
    """`whole` and `solid` hold the mean diameters of the nodule and of its solid part."""

    attenuation: Attenuation
    state: ChangeKind
    whole: Band
    solid: Band
    category: str


RULES = (
    LungRadsRule(Attenuation.SOLID, ChangeKind.BASELINE, Band(0, 6), ANY, "2"),
    LungRadsRule(Attenuation.SOLID, ChangeKind.BASELINE, Band(6, 8), ANY, "3"),
    LungRadsRule(Attenuation.SOLID, ChangeKind.BASELINE, Band(8, 15), ANY, "4A"),
    LungRadsRule(Attenuation.SOLID, ChangeKind.BASELINE, Band(15), ANY, "4B"),
    LungRadsRule(Attenuation.SOLID, ChangeKind.NEW, Band(0, 4), ANY, "2"),
    LungRadsRule(Attenuation.SOLID, ChangeKind.NEW, Band(4, 6), ANY, "3"),
    LungRadsRule(Attenuation.SOLID, ChangeKind.NEW, Band(6, 8), ANY, "4A"),
    LungRadsRule(Attenuation.SOLID, ChangeKind.NEW, Band(8), ANY, "4B"),
    LungRadsRule(Attenuation.SOLID, ChangeKind.GROWING, Band(0, 8), ANY, "4A"),
    LungRadsRule(Attenuation.SOLID, ChangeKind.GROWING, Band(8), ANY, "4B"),
    LungRadsRule(Attenuation.PART_SOLID, ChangeKind.BASELINE, Band(0, 6), ANY, "2"),
    LungRadsRule(Attenuation.PART_SOLID, ChangeKind.BASELINE, Band(6), Band(0, 6), "3"),
    LungRadsRule(Attenuation.PART_SOLID, ChangeKind.BASELINE, Band(6), Band(6, 8), "4A"),
    LungRadsRule(Attenuation.PART_SOLID, ChangeKind.BASELINE, Band(6), Band(8), "4B"),
    LungRadsRule(Attenuation.PART_SOLID, ChangeKind.NEW, Band(0, 6), ANY, "3"),
    LungRadsRule(Attenuation.PART_SOLID, ChangeKind.NEW, Band(6), Band(0, 4), "4A"),
    LungRadsRule(Attenuation.PART_SOLID, ChangeKind.NEW, Band(6), Band(4), "4B"),
    LungRadsRule(
        Attenuation.PART_SOLID, ChangeKind.GROWING, ANY, Band(0, 4), "4A"
    ),  # it is the solid part that grows
    LungRadsRule(Attenuation.PART_SOLID, ChangeKind.GROWING, ANY, Band(4), "4B"),
    LungRadsRule(Attenuation.NON_SOLID, ChangeKind.BASELINE, Band(0, 30), ANY, "2"),
    LungRadsRule(Attenuation.NON_SOLID, ChangeKind.BASELINE, Band(30), ANY, "3"),
    LungRadsRule(Attenuation.NON_SOLID, ChangeKind.NEW, Band(0, 30), ANY, "2"),
    LungRadsRule(Attenuation.NON_SOLID, ChangeKind.NEW, Band(30), ANY, "3"),
    LungRadsRule(Attenuation.NON_SOLID, ChangeKind.GROWING, Band(0, 30), ANY, "2"),
)
NEXT_STEPS = {
    "0": "Further images, or comparison with an earlier exam, are needed.",
    "1": "Screening CT in 12 months.",
    "2": "Screening CT in 12 months.",
    "3": "Low-dose CT in 6 months.",
    "4A": "Low-dose CT in 3 months. PET/CT is an option if 8 mm or more is solid.",
    "4B": "Diagnostic CT, PET/CT if 8 mm or more is solid, tissue sampling or referral.",
}
RANKS = {"0": -1, "1": 0, "2": 1, "3": 2, "4A": 3, "4B": 4}
STEPS_DOWN = {"3": (6, "2"), "4A": (3, "3")}  # after so many months without growth
MONTH_DAYS, SLACK_DAYS = 30.44, 15  # no appointment falls on the very day
YEAR_DAYS = 400  # the longest that a yearly screen's interval is taken to be
JUXTAPLEURAL_BELOW_MM, MANY_NEW, LARGE_NEW_MM, SHORT_DAYS = 10, 6, 8, 200


def assess(history: Sequence[Observed], others: Sequence[Observed], person: Person) -> Assessment:
    """The category of the last observation, which steps down from those before."""
    held: Assessment | None = None
    held_since, largest = history[0].date, 0.0  # the highest rank that its size has ever had
    for seen in history:
        if math.isnan(seen.mean_mm):
            result = _assessment("0", "The nodule has no size.", LungRadsNote.NO_SIZE.note())
            continue
        by_size = _by_rule(seen, ChangeKind.BASELINE)
        result, restarts = by_size, True
        if seen.change.kind == ChangeKind.NEW:
            result, largest = _by_rule(seen, ChangeKind.NEW), 0
        elif seen.change.kind == ChangeKind.GROWING:
            result = _growing(seen, by_size, held)
        elif held and by_size.rank > max(largest, held.rank - 1):
            result = replace(by_size, rule=f"It has crossed a size limit. {by_size.rule}")
        elif (
            held
            and seen.change.kind in (ChangeKind.STABLE, ChangeKind.SHRINKING)
            and seen.date
            and held_since
        ):
            result = _stepped(held, seen, (seen.date - held_since).days)
            restarts = result.category != held.category
        elif held and held.rank > by_size.rank:
            result = _assessment(held.category, "It could not be compared, and keeps its category.")
        held, largest = result, max(largest, by_size.rank)
        held_since = seen.date if restarts else held_since
    return replace(result, for_human=(*result.for_human, *_for_human(history[-1], result)))


def exam_notes(nodules: Sequence[Observed]) -> list[Note]:
    count = sum(nodule.change.kind == ChangeKind.NEW for nodule in nodules)
    return [LungRadsNote.MANY_NEW.note(count=count)] * (count > MANY_NEW)


def _assessment(category: str, rule: str, *for_human: Note) -> Assessment:
    return Assessment(category, RANKS[category], rule, NEXT_STEPS[category], for_human)


def _rule(seen: Observed, state: ChangeKind) -> LungRadsRule | None:
    whole_mm, solid_mm = rounded(seen.mean_mm), rounded(seen.solid_mm)
    rows = (rule for rule in RULES if (rule.attenuation, rule.state) == (seen.attenuation, state))
    return next((rule for rule in rows if whole_mm in rule.whole and solid_mm in rule.solid), None)


def _by_rule(seen: Observed, state: ChangeKind) -> Assessment:
    rule = _rule(seen, state)
    assert rule is not None, "the bands of a state leave no gap"
    name = {ChangeKind.BASELINE: "A", ChangeKind.NEW: "A new", ChangeKind.GROWING: "A growing"}[
        state
    ]
    words = f"{name} {seen.attenuation} nodule of {rounded(seen.mean_mm)} mm"
    words += f" ({rule.whole})" * (rule.whole != ANY)
    if rule.solid != ANY:
        words += f" with a {'growing ' * (state == ChangeKind.GROWING)}solid part of "
        words += f"{rounded(seen.solid_mm)} mm ({rule.solid})"
    first = state == ChangeKind.BASELINE and seen.change.kind == ChangeKind.BASELINE
    return _assessment(rule.category, words + " at baseline" * first + ".")


def _growing(seen: Observed, by_size: Assessment, held: Assessment | None) -> Assessment:
    change = seen.change
    if _rule(seen, ChangeKind.GROWING) is None or (
        seen.attenuation == Attenuation.PART_SOLID and not change.solid_grew
    ):
        note = LungRadsNote.NO_ROW.note()
        if held and held.rank > by_size.rank:
            return _assessment(held.category, "It is growing, and keeps its category.", note)
        return replace(by_size, for_human=(note,))
    result = _by_rule(seen, ChangeKind.GROWING)
    if held and held.rank > result.rank:
        return _assessment(held.category, "It is growing, and keeps its category.")
    if seen.attenuation != Attenuation.NON_SOLID and (change.days or 0) > YEAR_DAYS:
        note = LungRadsNote.SLOW_GROWTH.note()
        return replace(result, for_human=(note,))
    return result


def _stepped(held: Assessment, seen: Observed, days: int) -> Assessment:
    category, state = (
        held.category,
        "smaller" if seen.change.kind == ChangeKind.SHRINKING else "stable",
    )
    if category not in STEPS_DOWN:
        proof = [LungRadsNote.PROOF.note()] * (category == "4B")
        return _assessment(category, f"A category {category} nodule that is {state}.", *proof)
    months, lower = STEPS_DOWN[category]
    if seen.change.uncertain:
        return _assessment(category, f"Category {category} stays, since growth is not ruled out.")
    if days < months * MONTH_DAYS - SLACK_DAYS:
        return _assessment(
            category, f"Category {category} stays until {state} for {months} months."
        )
    return _assessment(lower, f"A category {category} nodule that is {state} at {months} months.")


def _for_human(seen: Observed, result: Assessment) -> list[Note]:
    size_mm, change = rounded(seen.mean_mm), seen.change
    solid_first = (
        seen.attenuation == Attenuation.SOLID
        and change.kind in (ChangeKind.BASELINE, ChangeKind.NEW)
        and result.rank > 1
    )
    notes = {
        LungRadsNote.CALCIUM.note(): (seen.size.type == "calcified"),
        LungRadsNote.JUXTAPLEURAL.note(): (solid_first and size_mm < JUXTAPLEURAL_BELOW_MM),
        LungRadsNote.INFECTION.note(): (
            solid_first and size_mm >= LARGE_NEW_MM and (change.days or math.inf) < SHORT_DAYS
        ),
        LungRadsNote.SUSPICIOUS.note(): result.rank > 1,
    }
    return [note for note, holds in notes.items() if holds]


LUNG_RADS = Guideline(
    name="Lung-RADS 2022",
    step=Step(1.6, "more than 1.5 mm"),
    assess=assess,
    clear=_assessment("1", "No nodule counts in this exam."),
    incomplete=_assessment("0", "The exam is incomplete."),
    by_urgency=("4B", "4A", "3", "0", "2", "1"),
    caveat=(
        "Lung-RADS is for screening. Only a human can give 4X and the modifier S, and recognise "
        "infection, airway nodules, cysts, and benign shapes and calcium."
    ),
    exam_notes=exam_notes,
)
