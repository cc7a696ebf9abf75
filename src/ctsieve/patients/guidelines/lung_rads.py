"""Lung-RADS v2022, for screening. Christensen et al., Chest 2024;165:738-753."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ctsieve.patients.growth import BASELINE, GROWING, NEW, SHRINKING, STABLE, Step, rounded
from ctsieve.patients.guidelines.terms import (
    ANY,
    NON_SOLID,
    PART_SOLID,
    SOLID,
    Assessment,
    Band,
    Guideline,
    Observed,
)
from ctsieve.patients.person import Person


class LungRadsRule(NamedTuple):
    """`whole` and `solid` hold the mean diameters of the nodule and of its solid part."""

    kind: str
    state: str
    whole: Band
    solid: Band
    category: str


RULES = (
    LungRadsRule(SOLID, BASELINE, Band(0, 6), ANY, "2"),
    LungRadsRule(SOLID, BASELINE, Band(6, 8), ANY, "3"),
    LungRadsRule(SOLID, BASELINE, Band(8, 15), ANY, "4A"),
    LungRadsRule(SOLID, BASELINE, Band(15), ANY, "4B"),
    LungRadsRule(SOLID, NEW, Band(0, 4), ANY, "2"),
    LungRadsRule(SOLID, NEW, Band(4, 6), ANY, "3"),
    LungRadsRule(SOLID, NEW, Band(6, 8), ANY, "4A"),
    LungRadsRule(SOLID, NEW, Band(8), ANY, "4B"),
    LungRadsRule(SOLID, GROWING, Band(0, 8), ANY, "4A"),
    LungRadsRule(SOLID, GROWING, Band(8), ANY, "4B"),
    LungRadsRule(PART_SOLID, BASELINE, Band(0, 6), ANY, "2"),
    LungRadsRule(PART_SOLID, BASELINE, Band(6), Band(0, 6), "3"),
    LungRadsRule(PART_SOLID, BASELINE, Band(6), Band(6, 8), "4A"),
    LungRadsRule(PART_SOLID, BASELINE, Band(6), Band(8), "4B"),
    LungRadsRule(PART_SOLID, NEW, Band(0, 6), ANY, "3"),
    LungRadsRule(PART_SOLID, NEW, Band(6), Band(0, 4), "4A"),
    LungRadsRule(PART_SOLID, NEW, Band(6), Band(4), "4B"),
    LungRadsRule(PART_SOLID, GROWING, ANY, Band(0, 4), "4A"),  # it is the solid part that grows
    LungRadsRule(PART_SOLID, GROWING, ANY, Band(4), "4B"),
    LungRadsRule(NON_SOLID, BASELINE, Band(0, 30), ANY, "2"),
    LungRadsRule(NON_SOLID, BASELINE, Band(30), ANY, "3"),
    LungRadsRule(NON_SOLID, NEW, Band(0, 30), ANY, "2"),
    LungRadsRule(NON_SOLID, NEW, Band(30), ANY, "3"),
    LungRadsRule(NON_SOLID, GROWING, Band(0, 30), ANY, "2"),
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
            result = _assessment("0", "The nodule has no size.", "Measure the nodule.")
            continue
        by_size = _by_rule(seen, BASELINE)
        result, restarts = by_size, True
        if seen.change.word == NEW:
            result, largest = _by_rule(seen, NEW), 0
        elif seen.change.word == GROWING:
            result = _growing(seen, by_size, held)
        elif held and by_size.rank > max(largest, held.rank - 1):
            result = replace(by_size, rule=f"It has crossed a size limit. {by_size.rule}")
        elif held and seen.change.word in (STABLE, SHRINKING) and seen.date and held_since:
            result = _stepped(held, seen, (seen.date - held_since).days)
            restarts = result.category != held.category
        elif held and held.rank > by_size.rank:
            result = _assessment(held.category, "It could not be compared, and keeps its category.")
        held, largest = result, max(largest, by_size.rank)
        held_since = seen.date if restarts else held_since
    return replace(result, for_human=(*result.for_human, *_for_human(history[-1], result)))


def exam_notes(nodules: Sequence[Observed]) -> list[str]:
    count = sum(nodule.change.word == NEW for nodule in nodules)
    return [f"{count} nodules are new. If that is infection, the category is 0."] * (
        count > MANY_NEW
    )


def _assessment(category: str, rule: str, *for_human: str) -> Assessment:
    return Assessment(category, RANKS[category], rule, NEXT_STEPS[category], for_human)


def _rule(seen: Observed, state: str) -> LungRadsRule | None:
    whole_mm, solid_mm = rounded(seen.mean_mm), rounded(seen.solid_mm)
    rows = (rule for rule in RULES if (rule.kind, rule.state) == (seen.kind, state))
    return next((rule for rule in rows if whole_mm in rule.whole and solid_mm in rule.solid), None)


def _by_rule(seen: Observed, state: str) -> Assessment:
    rule = _rule(seen, state)
    assert rule is not None, "the bands of a state leave no gap"
    name = {BASELINE: "A", NEW: "A new", GROWING: "A growing"}[state]
    words = f"{name} {seen.kind} nodule of {rounded(seen.mean_mm)} mm"
    words += f" ({rule.whole})" * (rule.whole != ANY)
    if rule.solid != ANY:
        words += f" with a {'growing ' * (state == GROWING)}solid part of "
        words += f"{rounded(seen.solid_mm)} mm ({rule.solid})"
    first = state == BASELINE and seen.change.word == BASELINE
    return _assessment(rule.category, words + " at baseline" * first + ".")


def _growing(seen: Observed, by_size: Assessment, held: Assessment | None) -> Assessment:
    change = seen.change
    if _rule(seen, GROWING) is None or (seen.kind == PART_SOLID and not change.solid_grew):
        doubt = "Lung-RADS has no row for this growth, so the size has decided."
        if held and held.rank > by_size.rank:
            return _assessment(held.category, "It is growing, and keeps its category.", doubt)
        return replace(by_size, for_human=(doubt,))
    result = _by_rule(seen, GROWING)
    if held and held.rank > result.rank:
        return _assessment(held.category, "It is growing, and keeps its category.")
    if seen.kind != NON_SOLID and (change.days or 0) > YEAR_DAYS:
        doubt = "It grew over more than 12 months. Slow growth over several screens may be 4B."
        return replace(result, for_human=(doubt,))
    return result


def _stepped(held: Assessment, seen: Observed, days: int) -> Assessment:
    category, state = held.category, "smaller" if seen.change.word == SHRINKING else "stable"
    if category not in STEPS_DOWN:
        proof = ["Only a work-up that proves it benign lowers category 4B."] * (category == "4B")
        return _assessment(category, f"A category {category} nodule that is {state}.", *proof)
    months, lower = STEPS_DOWN[category]
    if seen.change.uncertain:
        return _assessment(category, f"Category {category} stays, since growth is not ruled out.")
    if days < months * MONTH_DAYS - SLACK_DAYS:
        return _assessment(
            category, f"Category {category} stays until {state} for {months} months."
        )
    return _assessment(lower, f"A category {category} nodule that is {state} at {months} months.")


def _for_human(seen: Observed, result: Assessment) -> list[str]:
    size_mm, change = rounded(seen.mean_mm), seen.change
    solid_first = seen.kind == SOLID and change.word in (BASELINE, NEW) and result.rank > 1
    notes = {
        "With fat, or complete, central, popcorn or ring calcium, it is category 1.": (
            seen.size.type == "calcified"
        ),
        "If it lies on the pleura and is smooth and oval or triangular, it is category 2.": (
            solid_first and size_mm < JUXTAPLEURAL_BELOW_MM
        ),
        "It appeared within a short interval. If that is infection, the category is 0.": (
            solid_first and size_mm >= LARGE_NEW_MM and (change.days or math.inf) < SHORT_DAYS
        ),
        "Spiculation, enlarged nodes or other suspicious signs make it 4X.": result.rank > 1,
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
