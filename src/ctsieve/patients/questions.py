"""What to ask a human: only of the nodules concerned, and only what could change the next step.

Each question is tried out: the nodule is judged again as if the answer were yes.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ctsieve.patients.growth import ChangeKind, ChangeNote
from ctsieve.patients.guidelines.terms import Assessment, Attenuation, Observed
from ctsieve.patients.judging import Judge, answers_in_force, may_be_node
from ctsieve.patients.notes import Inquiry, Note, Urgency, remarks
from ctsieve.verdicts.answers import Cyst

SPICULATED_FROM = 0.1  # which holds three in four of the nodules that readers call spiculated
CAVITARY_FROM_MM = 15  # a solid part from which a lesion is a cavitary nodule, and no cyst
ON_PLEURA_MM = 2.0
LARGE_NEW_MM, SHORT_DAYS = 8, 200  # a new solid nodule that may be infection


class OpenQuestion(Inquiry):
    UNLIKELY = "The detector is unsure that it is a nodule. Accept or reject it."
    SUSPICIOUS = "It may be spiculated. If it is, or has other suspicious signs: {category}."
    BENIGN_CALCIUM = "It is calcified. With complete, central, popcorn or ring calcium: {category}."
    JUXTAPLEURAL = "If it is a typical lymph node on the pleura or a fissure: {category}."
    CAVITY = "It has a cavity. If it is a thick-walled or multilocular cyst: {category}."
    GROWING_CYST = "It is growing. If it is a cyst with a growing wall: {category}."
    INFECTION = "It appeared within a short interval. If that is infection: {category}."
    DISPUTED = "Readers disagree on its answers for {names}. Settle that as the reader consensus."


def answer_questions(history: Sequence[Observed], judge: Judge) -> Iterator[Note]:
    """Those that a reader can answer in the review, and nobody has."""
    seen, given, own = history[-1], answers_in_force(history), judge(history)
    if names := sorted(given.disputed - {"lobe"}):
        yield OpenQuestion.DISPUTED.note(names=", ".join(names).replace("_", " ")).asking()
    for topic, name, value in _possible_answers(seen):
        if getattr(given, name) is None:
            supposed = replace(seen, answers=replace(seen.answers, **{name: value}))
            result = judge([*history[:-1], supposed])
            if result.urgency != own.urgency:
                yield topic.note(category=_named(result)).asking(result.urgency)


def change_notes(history: Sequence[Observed], judge: Judge) -> Iterator[Note]:
    """The notes on its change, each a question if the change might be another."""
    seen, change = history[-1], history[-1].change
    if change.kind == ChangeKind.GROWING:
        by_volume = change.says(ChangeNote.BY_VOLUME)  # which is not the guideline's own rule
        other = replace(change, kind=ChangeKind.STABLE) if by_volume else None
    elif change.kind == ChangeKind.NOT_COMPARABLE and change.may_be_new:
        other = replace(change, kind=ChangeKind.NEW)
    elif change.may_have_grown:
        solid_grew = change.says(ChangeNote.SOLID_OUTLINE_ONLY)
        other = replace(change, kind=ChangeKind.GROWING, solid_grew=solid_grew, uncertain=False)
    else:
        other = None
    if other is None:
        yield from change.notes
        return
    could_be = judge([*history[:-1], replace(seen, change=other)]).urgency
    yield from (note.asking(could_be) for note in change.notes)


def asked(nodules: Mapping[str, Assessment], level: Urgency) -> dict[str, Assessment]:
    """The same, with the questions that matter to an exam of this urgency moved to `for_human`.

    Lowering one nodule changes nothing while another holds the exam where it is. So those
    questions are put only if all answers together could lower the exam.
    """
    lowest = [
        min([result.urgency, *(n.could_be for n in result.notes if n.could_be is not None)])
        for result in nodules.values()
    ]
    floor = max(lowest, default=level)

    def split(result: Assessment) -> Assessment:
        def lowers(note: Note) -> bool:
            return note.could_be is not None and max(note.could_be, floor) < result.urgency

        questions = [note for note in result.notes if matters(note, level) or lowers(note)]
        notes = remarks(note for note in result.notes if note not in questions)
        return replace(result, for_human=tuple(questions), notes=notes)

    return {name: split(result) for name, result in nodules.items()}


def matters(note: Note, level: Urgency) -> bool:
    """Whether it is a question that is always put, or one that could raise an exam of `level`."""
    return note.asks and (note.could_be is None or note.could_be > level)


def _possible_answers(seen: Observed) -> Iterator[tuple[OpenQuestion, str, Any]]:
    """A nodule whose distance to the pleura is unknown, as in an older run, may lie on it."""
    size, change = seen.size, seen.change
    has_cavity = size.cavity_mm > 0
    if size.spiculation >= SPICULATED_FROM:
        yield OpenQuestion.SUSPICIOUS, "suspicious", True
    if size.type == "calcified":
        yield OpenQuestion.BENIGN_CALCIUM, "benign_calcium", True
    elif may_be_node(seen) and not size.pleura_mm > ON_PLEURA_MM:
        yield OpenQuestion.JUXTAPLEURAL, "juxtapleural", True
    # A ring is mostly air, so it passes for ground glass even where no cavity is found in it.
    grows = change.kind in (ChangeKind.GROWING, ChangeKind.POSSIBLY_GROWING)
    if grows and (has_cavity or seen.attenuation == Attenuation.NON_SOLID):
        yield OpenQuestion.GROWING_CYST, "cyst", Cyst.GROWING_WALL
    elif has_cavity and seen.solid_mm < CAVITARY_FROM_MM:
        yield OpenQuestion.CAVITY, "cyst", Cyst.THICK_WALLED
    is_sudden = change.kind == ChangeKind.NEW and (change.days or math.inf) < SHORT_DAYS
    if is_sudden and seen.mean_mm >= LARGE_NEW_MM:
        yield OpenQuestion.INFECTION, "infection", True


def _named(result: Assessment) -> str:
    return f"category {result.category}" if result.category[0].isdigit() else result.category
