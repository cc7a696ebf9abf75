"""A guideline's verdict on one exam and its nodules, with all that a human has to check."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ctsieve.patients.following import Course, Nodule, Sighting
from ctsieve.patients.growth import ChangeKind
from ctsieve.patients.guidelines.brock import brock_range
from ctsieve.patients.guidelines.terms import Assessment, Attenuation, Guideline, Observed
from ctsieve.patients.notes import Note, Topic, sentences
from ctsieve.patients.person import Person
from ctsieve.patients.visits import Visit

ROUTINE = 1  # the highest rank that an incomplete exam cannot be left with


class ExamNote(Topic):
    LIMIT = "{limit}"
    NO_SIZE = "{name} has no size."
    LOST = "{name} of an earlier exam could not be followed into this one."
    GONE_NODULE = "{name} is gone. Check that it resolved or was removed."
    NOT_COUNTED = "{name} can be seen here too, but counts only in another exam."
    NOT_COMPARED = "This exam was not compared with {other}, because {reason}"
    TOO_LOW = "So the category may be too low."


class NoduleNote(Topic):
    UNCERTAIN_SIZE = "Its size is uncertain: {reasons}."
    NO_OUTLINE = (
        "It has no outline, so its size is the detector's estimate, and it is taken as solid."
    )
    NO_SOLID_SIZE = "Its solid part was not measured, and is taken to be all of it."
    NOT_FLAGGED = "It is not flagged in this exam, and counts because it did before."
    UNSURE = "A reader was unsure of it."
    DISPUTED = "Readers disagree on it."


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
    gaps: Sequence[Note] = (),
) -> Assessed:
    """`gaps` are further reasons why the exam cannot be called clear."""
    here = {n.id: s for n in course.nodules for s in n.sightings if s.visit == index}
    histories = {n.id: _history(n, visits, index) for n in course.nodules}
    counted = {name: histories[name][-1] for name, sighting in here.items() if sighting.counted}
    nodules, risks, notes = {}, {}, guideline.exam_notes(list(counted.values()))
    for name, seen in counted.items():
        others = [other for key, other in counted.items() if key != name]
        result = guideline.excludes(person) or guideline.assess(histories[name], others, person)
        own = _nodule_notes(here[name], seen, visits[index])
        nodules[name] = replace(result, for_human=(*own, *result.for_human))
        if risk := brock_range(person, seen, len(counted), person.has_spicules(name)):
            risks[name] = risk

    leader = max(nodules, key=lambda name: nodules[name].rank, default=None)
    exam = guideline.clear
    if leader is not None:
        exam = replace(nodules[leader], rule=f"{leader}: {nodules[leader].rule}")
    gaps = [*(ExamNote.LIMIT.note(limit=limit) for limit in visits[index].findings.limits), *gaps]
    gaps += [
        ExamNote.NO_SIZE.note(name=name) for name, result in nodules.items() if result.rank < 0
    ]
    lost = [name for name, s in here.items() if not s.seen and s.change.kind != ChangeKind.GONE]
    for name in (*course.unsought.get(index, ()), *lost):
        note = ExamNote.LOST.note(name=name)
        routine = guideline.assess(histories[name], (), person).rank <= ROUTINE
        (notes if routine and leader else gaps).append(note)
    notes += _changes(here, histories, guideline, person)
    for (then, now), reason in course.refusals.items():
        if index == now:
            other = f"that of {visits[then].date}" if visits[then].date else "another"
            notes.append(ExamNote.NOT_COMPARED.note(other=other, reason=reason))

    if gaps and exam.rank <= ROUTINE:
        exam = replace(guideline.incomplete, rule=f"{guideline.incomplete.rule} {sentences(gaps)}")
    elif gaps:
        gaps.append(ExamNote.TOO_LOW.note())
    by_note: dict[Note, list[str]] = {}
    for name, result in nodules.items():
        for note in result.for_human:
            by_note.setdefault(note, []).append(name)
    notes += [replace(note, nodules=tuple(names)) for note, names in by_note.items()]
    exam = guideline.excludes(person) or exam
    return Assessed(replace(exam, for_human=(*gaps, *notes)), nodules, risks)


def _history(nodule: Nodule, visits: Sequence[Visit], index: int) -> list[Observed]:
    return [
        Observed(visits[sighting.visit].date, sighting.lesion.size, sighting.change)
        for sighting in nodule.sightings
        if sighting.seen and sighting.visit <= index
    ]


def _nodule_notes(sighting: Sighting, seen: Observed, visit: Visit) -> list[Note]:
    size, verdict = seen.size, visit.says("verdict", sighting.lesion)
    topics = {
        NoduleNote.UNCERTAIN_SIZE: bool(size.size_note),
        NoduleNote.NO_OUTLINE: math.isnan(size.mean_axis_mm) and not math.isnan(size.diameter_mm),
        NoduleNote.NO_SOLID_SIZE: (
            seen.attenuation == Attenuation.PART_SOLID and math.isnan(size.solid_mm)
        ),
        NoduleNote.NOT_FLAGGED: not visit.says("flagged", sighting.lesion),
        NoduleNote.UNSURE: verdict == "unsure",
        NoduleNote.DISPUTED: verdict == "disputed",
    }
    own = [topic.note(reasons=size.size_note) for topic, holds in topics.items() if holds]
    return [*seen.change.notes, *own]


def _changes(
    here: Mapping[str, Sighting],
    histories: Mapping[str, Sequence[Observed]],
    guideline: Guideline,
    person: Person,
) -> list[Note]:
    """On nodules that do not count in the exam, and that its category therefore hides."""
    notes = []
    for name, sighting in here.items():
        if sighting.change.kind == ChangeKind.GONE:
            if guideline.assess(histories[name], (), person).rank > ROUTINE:
                notes.append(ExamNote.GONE_NODULE.note(name=name))
        elif sighting.seen and not sighting.counted:
            notes.append(ExamNote.NOT_COUNTED.note(name=name))
    return notes
