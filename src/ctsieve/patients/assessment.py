"""From a patient's followed nodules to each exam's category, notes and questions."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ctsieve.core.limits import LimitKind
from ctsieve.measure.columns import SizeNote
from ctsieve.patients.categories import FINAL_URGENCIES, Assessed, Circumstances, assess_nodules
from ctsieve.patients.following import Course, Nodule, Sighting
from ctsieve.patients.growth import ChangeKind
from ctsieve.patients.guidelines.terms import Assessment, Attenuation, Guideline, Observed
from ctsieve.patients.judging import Judge, up_to_counted
from ctsieve.patients.notes import Note, Topic, Urgency, remarks
from ctsieve.patients.person import Person
from ctsieve.patients.questions import OpenQuestion
from ctsieve.patients.visits import Visit

LIKELY_FROM = 0.5  # the probability from which nobody is asked whether a finding is a nodule
SURELY_LARGE_MM = (
    20  # from here on, an outline that leaks is too small an error to change a category
)
PARTIAL = (LimitKind.NO_ORGAN, LimitKind.LITTLE_ORGAN, LimitKind.CUT_UPPER)


class ExamNote(Topic):
    LIMIT = "{limit}"
    LOST = "{names} could not be followed into this exam."
    GONE = "{name} is gone. Check that it resolved or was removed."
    NOW_METAL = "{name} is only metal now. Check that it was removed or treated."
    METAL = "{name} is only metal, and does not count."
    NOT_COUNTED = "{name} can be seen here too, but counts only in another exam."
    NOT_COMPARED = "This exam was not compared with {other}, because {reason}"


class NoduleNote(Topic):
    UNCERTAIN_SIZE = "Its size is uncertain: {reasons}."
    NO_OUTLINE = (
        "It has no outline, so its size is the detector's estimate, and it is taken as solid."
    )
    NO_SOLID_SIZE = "Its solid part was not measured, and is taken to be all of it."
    NOT_FLAGGED = "It is not flagged in this exam, and counts because it did before."
    UNSURE = "A reader was unsure of it."
    DISPUTED = "Readers disagree on it."


def assess_exam(
    visits: Sequence[Visit],
    course: Course,
    index: int,
    guideline: Guideline,
    person: Person,
    *,
    gaps: Sequence[Note] = (),
    notes: Sequence[Note] = (),
) -> Assessed:
    """`gaps` are further reasons why the exam cannot be called clear, and `notes` any others."""
    visit, nodules = visits[index], {nodule.id: nodule for nodule in course.nodules}
    here = {n.id: s for n in course.nodules for s in n.sightings if s.visit == index}
    histories = {name: _history(nodule, visits, index) for name, nodule in nodules.items()}
    counted = {name: histories[name] for name, sighting in here.items() if sighting.counted}

    def formerly(name: str) -> Assessment:
        """What a nodule that does not count in this exam had when it last did."""
        history = up_to_counted(histories[name])
        if not history or history[-1].cleared:
            return guideline.grades[Urgency.ROUTINE].because("")
        return Judge(guideline, person)(history)

    gaps = [*_limits(visit), *gaps]
    notes = [*notes, *_refusals(course, visits, index)]
    unseen = [name for name, s in here.items() if not s.seen and s.change.kind != ChangeKind.GONE]
    lost = {name: formerly(name) for name in (*course.unsought.get(index, ()), *unseen)}
    if recalled := [f"{name} ({each.category})" for name, each in lost.items() if each.recall]:
        gaps.append(ExamNote.LOST.note(names=", ".join(recalled)))
    if routine := [name for name, each in lost.items() if not each.recall]:
        notes.append(ExamNote.LOST.note(names=", ".join(routine)))
    for name in (name for name in here if name not in counted and name not in lost):
        notes += _not_counted(name, here[name], formerly(name).urgency)
    said = {n: [*_remarks(nodules[n], counted[n][-1], visits, index)] for n in counted}
    given = Circumstances(
        visit.date,
        gaps,
        any(limit.kind in PARTIAL for limit in visit.findings.limits),
        bool(lost),
        notes,
        said,
        {name: _evidence(here[name], visit) for name in counted},
        visit.exam_answers,
        {n for n, own in said.items() if any(e.topic is OpenQuestion.UNLIKELY for e in own)},
    )
    return assess_nodules(counted, guideline, person, given)


def exam_notes(visits: Sequence[Visit], course: Course, index: int) -> list[Note]:
    """What has to be said of an exam under any guideline, or under none."""
    return [*_limits(visits[index]), *_refusals(course, visits, index)]


def settled(assessed: Sequence[Assessed], course: Course) -> list[Assessed]:
    """Only an exam that no complete one has followed bears on the next step, and has questions."""
    followed = [
        index
        for index, each in enumerate(assessed)
        if each.is_complete and (index - 1, index) not in course.refusals
    ]
    results = list(assessed)
    for index in range(max(followed, default=0)):
        if all((then, then + 1) not in course.refusals for then in range(index, max(followed))):
            nodules = {name: _unasked(each) for name, each in results[index].nodules.items()}
            exam = _unasked(results[index].exam)
            results[index] = replace(results[index], exam=exam, nodules=nodules)
    return results


def _unasked(result: Assessment) -> Assessment:
    own = (note for note in result.for_human if not note.nodules)
    return replace(result, for_human=(), notes=remarks((*own, *result.notes)))


def _history(nodule: Nodule, visits: Sequence[Visit], index: int) -> list[Observed]:
    def observed(sighting: Sighting, visit: Visit) -> Observed:
        final = visit.exam_answers
        cleared = FINAL_URGENCIES.get(final.category) == Urgency.ROUTINE and sighting.counted
        answers, size = visit.answers(sighting.lesion), sighting.lesion.size
        long_mm = visit.solid_long_mm(sighting.lesion) if sighting.visit == index else 0.0
        change, counted = sighting.change, sighting.counted
        return Observed(visit.date, size, change, counted, answers, cleared, long_mm)

    seen = (s for s in nodule.sightings if s.seen and s.visit <= index)
    return [observed(sighting, visits[sighting.visit]) for sighting in seen]


def _limits(visit: Visit) -> list[Note]:
    return [ExamNote.LIMIT.note(limit=limit) for limit in visit.findings.limits]


def _refusals(course: Course, visits: Sequence[Visit], index: int) -> Iterator[Note]:
    for (then, now), reason in course.refusals.items():
        if index == now:
            other = f"that of {visits[then].date}" if visits[then].date else "another"
            yield ExamNote.NOT_COMPARED.note(other=other, reason=reason).asking()


def _not_counted(name: str, sighting: Sighting, formerly: Urgency) -> Iterator[Note]:
    """On a nodule that does not count in the exam, and that its category therefore hides."""
    was_followed = formerly > Urgency.ROUTINE
    if sighting.change.kind == ChangeKind.GONE:
        yield from [ExamNote.GONE.note(name=name).asking(formerly)] * was_followed
    elif sighting.lesion.is_metal and was_followed:
        yield ExamNote.NOW_METAL.note(name=name).asking(formerly)
    elif sighting.lesion.is_metal:
        yield ExamNote.METAL.note(name=name)
    elif sighting.change.kind != ChangeKind.REJECTED:
        yield ExamNote.NOT_COUNTED.note(name=name)


def _remarks(nodule: Nodule, seen: Observed, visits: Sequence[Visit], index: int) -> Iterator[Note]:
    """On whether it is a nodule, and on how far its size can be trusted."""
    visit, size = visits[index], seen.size
    before = [s for s in nodule.sightings if s.seen and s.visit <= index]
    verdict = visit.says("verdict", before[-1].lesion)
    if verdict in ("unsure", "disputed"):
        topic = NoduleNote.UNSURE if verdict == "unsure" else NoduleNote.DISPUTED
        yield topic.note().asking(Urgency.ROUTINE)
    elif not any(_is_likely(sighting, visits[sighting.visit]) for sighting in before):
        yield OpenQuestion.UNLIKELY.note().asking(Urgency.ROUTINE)
    if not visit.says("flagged", before[-1].lesion):
        yield NoduleNote.NOT_FLAGGED.note()
    notes = {
        NoduleNote.UNCERTAIN_SIZE: bool(size.size_note),
        NoduleNote.NO_OUTLINE: math.isnan(size.mean_axis_mm) and not math.isnan(size.diameter_mm),
        NoduleNote.NO_SOLID_SIZE: (
            seen.attenuation == Attenuation.PART_SOLID and math.isnan(size.solid_mm)
        ),
    }
    for topic in filter(notes.get, notes):
        note = topic.note(reasons=size.size_note)
        is_slight = topic is NoduleNote.UNCERTAIN_SIZE and not (
            SizeNote.LEAKED in size.size_notes
            and verdict != "accept"
            and seen.mean_mm < SURELY_LARGE_MM
        )
        yield note if is_slight else note.asking(Urgency.ROUTINE)


def _is_likely(sighting: Sighting, visit: Visit) -> bool:
    accepted = visit.says("verdict", sighting.lesion) == "accept"
    return accepted or visit.probability(sighting.lesion) >= LIKELY_FROM


def _evidence(sighting: Sighting, visit: Visit) -> str:
    """So that nobody takes a category for independent of the detector's threshold."""
    if visit.says("added", sighting.lesion):
        return "A reader added it."
    if math.isnan(probability := visit.probability(sighting.lesion)):
        return "The detector has no finding on it in this exam."
    accepted = visit.says("verdict", sighting.lesion) == "accept"
    return f"Its probability is {probability:.2f}{', and a reader accepted it' * accepted}."
