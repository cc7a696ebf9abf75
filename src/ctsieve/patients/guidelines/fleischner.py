"""Fleischner 2017, for incidental nodules. MacMahon et al., Radiology 2017;284:228-243."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ctsieve.patients.growth import ChangeKind, Step, rounded
from ctsieve.patients.guidelines.terms import Assessment, Attenuation, Band, Guideline, Observed
from ctsieve.patients.notes import Topic
from ctsieve.patients.person import Person

NONE, OPTIONAL = "no follow-up", "optional CT at 12 months"
LATER, SOON = "CT at 6-12 months", "CT at 3-6 months"
WORK_UP, GREW = "CT at 3 months, PET/CT or tissue", "growing: needs a decision"
URGENCY = (NONE, OPTIONAL, LATER, SOON, WORK_UP, GREW)
SUBSOLID, YOUNGEST, SUSPICIOUS_SOLID_MM = "subsolid", 35, 6


class FleischnerNote(Topic):
    NO_SIZE = "Measure the nodule."
    RISK_ASSUMED = "High risk is assumed. At low risk: {advice}"
    SOLID_PART = "If its solid part persists at this size, PET/CT or tissue may be needed."
    LYMPH_NODE = "A typical perifissural lymph node needs no follow-up."
    GROWING_NODULE = "Decide on a work-up."


class Advice(NamedTuple):
    category: str
    then: str = ""


class FleischnerRule(NamedTuple):
    """Sizes are whole millimetres. Without `high_risk`, the risk makes no difference."""

    kind: str
    multiple: bool
    sizes: Band
    words: str
    low_risk: Advice
    high_risk: Advice | None = None


SMALL, MIDDLE, LARGE = (Band(0, 6), "under 6"), (Band(6, 9), "6 to 8"), (Band(9), "over 8")
NOT_SMALL = Band(6), "6 or more"
CONSIDER, REPEAT = "then consider CT at 18-24 months", "then CT at 18-24 months"
RULES = (
    FleischnerRule(Attenuation.SOLID, False, *SMALL, Advice(NONE), Advice(OPTIONAL)),
    FleischnerRule(
        Attenuation.SOLID, False, *MIDDLE, Advice(LATER, CONSIDER), Advice(LATER, REPEAT)
    ),
    FleischnerRule(Attenuation.SOLID, False, *LARGE, Advice(WORK_UP)),
    FleischnerRule(Attenuation.SOLID, True, *SMALL, Advice(NONE), Advice(OPTIONAL)),
    FleischnerRule(
        Attenuation.SOLID, True, *NOT_SMALL, Advice(SOON, CONSIDER), Advice(SOON, REPEAT)
    ),
    FleischnerRule(Attenuation.NON_SOLID, False, *SMALL, Advice(NONE)),
    FleischnerRule(
        Attenuation.NON_SOLID,
        False,
        *NOT_SMALL,
        Advice(LATER, "if it persists, every 2 years to year 5"),
    ),
    FleischnerRule(Attenuation.PART_SOLID, False, *SMALL, Advice(NONE)),
    FleischnerRule(
        Attenuation.PART_SOLID,
        False,
        *NOT_SMALL,
        Advice(SOON, "if it persists with a solid part under 6 mm, yearly to year 5"),
    ),
    FleischnerRule(SUBSOLID, True, *SMALL, Advice(SOON, "if stable, consider CT at 2 and 4 years")),
    FleischnerRule(SUBSOLID, True, *NOT_SMALL, Advice(SOON, "then by the most suspicious nodule")),
)


def assess(history: Sequence[Observed], others: Sequence[Observed], person: Person) -> Assessment:
    """Solid nodules count as multiple among themselves, and so do subsolid ones."""
    seen = history[-1]
    if math.isnan(seen.mean_mm):
        return replace(FLEISCHNER.incomplete, for_human=(FleischnerNote.NO_SIZE.note(),))
    size_mm = rounded(seen.mean_mm, 0)
    multiple = any(
        (other.attenuation == Attenuation.SOLID) == (seen.attenuation == Attenuation.SOLID)
        for other in others
    )
    kind = SUBSOLID if multiple and seen.attenuation != Attenuation.SOLID else seen.attenuation
    rule = next(r for r in RULES if (r.kind, r.multiple) == (kind, multiple) and size_mm in r.sizes)
    words = f"One of several {kind} nodules," if multiple else f"A single {kind} nodule"
    words += f" of {size_mm:g} mm ({rule.words})"
    advice, notes = rule.low_risk, []
    if rule.high_risk and person.high_risk is None:
        advice = rule.high_risk
        notes.append(FleischnerNote.RISK_ASSUMED.note(advice=_spelled(rule.low_risk)))
    elif rule.high_risk:
        advice = rule.high_risk if person.high_risk else rule.low_risk
        words += f", at {'high' if person.high_risk else 'low'} risk"
    if (
        seen.attenuation == Attenuation.PART_SOLID
        and rounded(seen.solid_mm, 0) >= SUSPICIOUS_SOLID_MM
    ):
        notes.append(FleischnerNote.SOLID_PART.note())
    if seen.attenuation == Attenuation.SOLID and advice.category not in (NONE, OPTIONAL):
        notes.append(FleischnerNote.LYMPH_NODE.note())
    next_step = _spelled(advice)
    if seen.change.kind == ChangeKind.GROWING:
        advice, words = Advice(GREW), f"{words} that is growing"
        next_step = "The table's intervals are for nodules that do not grow."
        if seen.change.solid_grew:
            next_step = "Its solid part grows: PET/CT, biopsy or resection."
        notes = [FleischnerNote.GROWING_NODULE.note()]
    elif seen.change.kind in (ChangeKind.STABLE, ChangeKind.SHRINKING) and advice.category != NONE:
        next_step += f" The times count from {history[0].date}, when it was first seen."
    # The fraction lets the largest of equally urgent nodules lead.
    rank = 1 + URGENCY.index(advice.category) * 1.0 + (advice.category != NONE) * size_mm / 1000
    return Assessment(advice.category, rank, f"{words}.", next_step, tuple(notes))


def excludes(person: Person) -> Assessment | None:
    if person.age is not None and person.age < YOUNGEST:
        return Assessment("not applicable", 0, f"The guideline is not for ages under {YOUNGEST}.")
    return None


def _spelled(advice: Advice) -> str:
    text = "; ".join(filter(None, advice))
    return f"{text[0].upper()}{text[1:]}."


FLEISCHNER = Guideline(
    name="Fleischner 2017",
    step=Step(2.0, "2 mm or more"),
    assess=assess,
    clear=Assessment("no nodule", 0, "No nodule counts in this exam.", "No follow-up."),
    incomplete=Assessment("incomplete", -1, "The exam is incomplete.", "A human must read it."),
    by_urgency=(*URGENCY[:0:-1], "incomplete", "not applicable", NONE, "no nodule"),
    caveat=(
        "Fleischner 2017 is for incidental nodules. It is not for screening, ages under 35, or "
        "patients with a known cancer or immunosuppression. Only a human can judge the risk, and "
        "recognise suspicious or benign shapes."
    ),
    excludes=excludes,
)
