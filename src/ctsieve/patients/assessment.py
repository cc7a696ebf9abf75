"""A guideline's verdict on one exam and its nodules, with all that a human has to check."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ctsieve.patients.following import Course, Nodule, Sighting
from ctsieve.patients.growth import GONE
from ctsieve.patients.guidelines.brock import brock_range
from ctsieve.patients.guidelines.terms import PART_SOLID, Assessment, Guideline, Observed
from ctsieve.patients.person import Person
from ctsieve.patients.visits import Visit

NOT_COMPARED = "This exam was not compared with"
ROUTINE = 1  # the highest rank that an incomplete exam cannot be left with


@dataclass(frozen=True)
class Assessed:
    """`nodules` and `risks` go by id, and hold only the nodules that count in the exam."""

    exam: Assessment
    nodules: Mapping[str, Assessment]
    risks: Mapping[str, tuple[float, float]]


def assess_exam(
    visits: Sequence[Visit],
    course: Course,
    index: int,
    guideline: Guideline,
    person: Person,
    gaps: Sequence[str] = (),
) -> Assessed:
    """`gaps` are further sentences on why the exam cannot be called clear."""
    here = {n.id: s for n in course.nodules for s in n.sightings if s.visit == index}
    histories = {n.id: _history(n, visits, index) for n in course.nodules}
    counted = {name: histories[name][-1] for name, sighting in here.items() if sighting.counted}
    nodules, risks, notes = {}, {}, guideline.exam_notes(list(counted.values()))
    for name, seen in counted.items():
        others = [other for key, other in counted.items() if key != name]
        result = guideline.excludes(person) or guideline.assess(histories[name], others, person)
        doubts = (*_doubts(here[name], seen, visits[index]), *result.for_human)
        nodules[name] = replace(result, for_human=doubts)
        if risk := brock_range(person, seen, len(counted), person.has_spicules(name)):
            risks[name] = risk

    leader = max(nodules, key=lambda name: nodules[name].rank, default=None)
    exam = guideline.clear
    if leader is not None:
        exam = replace(nodules[leader], rule=f"{leader}: {nodules[leader].rule}")
    gaps = [*visits[index].findings.limits, *gaps]
    gaps += [f"{name} has no size." for name, result in nodules.items() if result.rank < 0]
    lost = [name for name, s in here.items() if not s.seen and s.change.word != GONE]
    for name in (*course.unsought.get(index, ()), *lost):
        note = f"{name} of an earlier exam could not be followed into this one."
        routine = guideline.assess(histories[name], (), person).rank <= ROUTINE
        (notes if routine and leader else gaps).append(note)
    notes += _changes(here, histories, guideline, person)
    for (then, now), reason in course.refusals.items():
        if index == now:
            other = f"that of {visits[then].date}" if visits[then].date else "another"
            notes.append(f"{NOT_COMPARED} {other}, because {reason}")

    if gaps and exam.rank <= ROUTINE:
        exam = replace(guideline.incomplete, rule=f"{guideline.incomplete.rule} {' '.join(gaps)}")
    elif gaps:
        gaps.append("So the category may be too low.")
    by_note: dict[str, list[str]] = {}
    for name, result in nodules.items():
        for note in result.for_human:
            by_note.setdefault(note, []).append(name)
    notes += [f"{', '.join(names)}: {note}" for note, names in by_note.items()]
    exam = guideline.excludes(person) or exam
    return Assessed(replace(exam, for_human=(*gaps, *notes)), nodules, risks)


def _history(nodule: Nodule, visits: Sequence[Visit], index: int) -> list[Observed]:
    return [
        Observed(visits[sighting.visit].date, sighting.lesion.size, sighting.change)
        for sighting in nodule.sightings
        if sighting.seen and sighting.visit <= index
    ]


def _doubts(sighting: Sighting, seen: Observed, visit: Visit) -> list[str]:
    size, verdict = seen.size, visit.says("verdict", sighting.lesion)
    notes = {
        seen.change.note: bool(seen.change.note),
        f"Its size is uncertain: {size.size_note}.": bool(size.size_note),
        "It has no outline, so its size is the detector's estimate, and it is taken as solid.": (
            math.isnan(size.mean_axis_mm) and not math.isnan(size.diameter_mm)
        ),
        "Its solid part was not measured, and is taken to be all of it.": (
            seen.kind == PART_SOLID and math.isnan(size.solid_mm)
        ),
        "It is not flagged in this exam, and counts because it did before.": (
            not visit.says("flagged", sighting.lesion)
        ),
        "A reader was unsure of it.": verdict == "unsure",
        "Readers disagree on it.": verdict == "disputed",
    }
    return [note for note, holds in notes.items() if holds]


def _changes(
    here: Mapping[str, Sighting],
    histories: Mapping[str, Sequence[Observed]],
    guideline: Guideline,
    person: Person,
) -> list[str]:
    """On nodules that do not count in the exam, and that its category therefore hides."""
    notes = []
    for name, sighting in here.items():
        if sighting.change.word == GONE:
            if guideline.assess(histories[name], (), person).rank > ROUTINE:
                notes.append(f"{name} is gone. Check that it resolved or was removed.")
        elif sighting.seen and not sighting.counted:
            notes.append(f"{name} can be seen here too, but counts only in another exam.")
    return notes
