"""One nodule's category: by the guideline's rules, and then by what readers have answered."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ctsieve.patients.growth import ChangeKind, rounded
from ctsieve.patients.guidelines.terms import (
    Assessment,
    Attenuation,
    Grade,
    Guideline,
    Observed,
    most_urgent,
)
from ctsieve.patients.notes import Topic, Urgency
from ctsieve.patients.person import Person
from ctsieve.verdicts.answers import Cyst, NoduleAnswers

JUXTAPLEURAL_BELOW_MM = 10
CYSTS = {
    Cyst.ENLARGING: (Urgency.SIX_MONTHS, "a thick-walled cyst whose cystic part grows"),
    Cyst.THICK_WALLED: (Urgency.THREE_MONTHS, "a thick-walled or multilocular cyst"),
    Cyst.GROWING_WALL: (Urgency.WORK_UP, "a cyst whose wall or chambers grow"),
}
_LASTING = ("suspicious", "benign_calcium", "juxtapleural", "cyst", "infection")
_CHANGED = (ChangeKind.NEW, ChangeKind.GROWING)


class AnswerNote(Topic):
    NOT_A_NODE = (
        "A reader takes it for a juxtapleural node, but that rule is for solid nodules under 10 mm "
        "that do not grow. A final category overrules it."
    )
    NOT_RAISED = (
        "A reader found suspicious signs, but they raise only a nodule that is followed up."
    )


@dataclass(frozen=True)
class Judge:
    """`others` are the other nodules that count in the exam."""

    guideline: Guideline
    person: Person
    others: Sequence[Observed] = ()

    def __call__(self, history: Sequence[Observed]) -> Assessment:
        """For the last of a nodule's observations. A disputed answer may only raise it."""
        answers = answers_in_force(history)
        settled = replace(answers, **_blanks(answers.disputed))
        return most_urgent(*(self._answered(history, each) for each in (settled, answers)))

    def by_rules(self, history: Sequence[Observed]) -> Assessment:
        """Without any answer. Turning denser or escaping comparison never lowers it."""
        *before, seen = history
        if math.isnan(seen.mean_mm):
            return self.guideline.incomplete.because("The nodule has no size.")
        before = [each for each in before if not math.isnan(each.mean_mm)]
        forms = [seen, *_less_dense(before, seen)]
        results = [self.guideline.assess([*before, f], self.others, self.person) for f in forms]
        results[1:] = [replace(r, rule=f"It has turned denser. {r.rule}") for r in results[1:]]
        if seen.change.kind == ChangeKind.NOT_COMPARABLE and (counted := up_to_counted(before)):
            held = self.by_rules(counted)
            results.append(held.grade.because("It could not be compared, and keeps its category."))
        return most_urgent(*results)

    def _answered(self, history: Sequence[Observed], answers: NoduleAnswers) -> Assessment:
        guideline, seen = self.guideline, history[-1]
        result = by_rules = self.by_rules(history)
        grows = seen.change.kind == ChangeKind.GROWING
        if answers.cyst in CYSTS:
            urgency, words = CYSTS[answers.cyst]
            grown = grows and answers.cyst != seen.answers.cyst  # since the reader saw it
            result = _readers(guideline.grades[Urgency.WORK_UP if grown else urgency], words)
        elif answers.infection:
            result = _readers(guideline.infection, "likely infection")
        elif answers.benign_calcium:
            result = _readers(guideline.benign, "benign calcium or fat")
        elif answers.cyst == Cyst.THIN_WALLED:
            result = _readers(guideline.benign, "a thin-walled cyst")
        elif answers.juxtapleural and may_be_node(seen):
            result = _readers(guideline.grades[Urgency.ROUTINE], "a typical juxtapleural node")
        elif _is_cleared(history) and result.urgency > Urgency.ROUTINE:
            result = _readers(guideline.grades[Urgency.ROUTINE], "benign in an earlier exam")
        elif answers.juxtapleural:
            result = replace(result, notes=(*result.notes, AnswerNote.NOT_A_NODE.note()))
        if not answers.suspicious:
            return result
        if result.urgency == Urgency.ROUTINE and not self._was_raised(history):
            return replace(result, notes=(*result.notes, AnswerNote.NOT_RAISED.note()))
        rule = f"{(result if result.by_reader else by_rules).rule} A reader found suspicious signs."
        raised = replace(guideline.suspicious.because(rule), by_reader=True)
        return most_urgent(raised, result)

    def _was_raised(self, history: Sequence[Observed]) -> bool:
        """Suspicious signs hold until a work-up, however long the nodule then stays stable."""
        before = up_to_counted(history[:-1])
        earlier = self(before) if before and not _is_cleared(history) else None
        return bool(earlier and earlier.by_reader and earlier.urgency == Urgency.WORK_UP)


def answers_in_force(history: Sequence[Observed]) -> NoduleAnswers:
    """The last exam's answers, and those of earlier exams that still hold.

    A reassuring answer ends when the nodule grows. Infection ends with its exam, since a nodule
    that persists has not been explained by it.
    """
    known = NoduleAnswers()
    for before, seen in zip([None, *history], history, strict=False):
        worrying = {"suspicious": known.suspicious, "cyst": known.cyst in CYSTS}
        ended = {name for name in _LASTING if not worrying.get(name)}
        if seen.change.kind not in _CHANGED:
            ended = {"infection"}
        if before and before.cleared:
            ended |= worrying.keys()
        given = {n: value for n in _LASTING if (value := getattr(seen.answers, n)) is not None}
        disputed = (known.disputed - ended - given.keys()) | seen.answers.disputed
        known = replace(known, **_blanks(ended) | given, disputed=disputed)
    return known


def may_be_node(seen: Observed) -> bool:
    is_small = rounded(seen.mean_mm) < JUXTAPLEURAL_BELOW_MM
    grows = seen.change.kind == ChangeKind.GROWING
    return seen.attenuation == Attenuation.SOLID and is_small and not grows


def _readers(grade: Grade, words: str) -> Assessment:
    return replace(grade.because(f"A reader judged it {words}."), by_reader=True)


def _blanks(names: set[str] | frozenset[str]) -> dict[str, Any]:
    return dict.fromkeys(names & set(_LASTING))


def _is_cleared(history: Sequence[Observed]) -> bool:
    """Whether a reader's final category cleared it in an earlier exam, and it has not grown."""
    cleared = [number for number, seen in enumerate(history[:-1], 1) if seen.cleared]
    return bool(cleared) and all(seen.change.is_stable for seen in history[cleared[-1] :])


def up_to_counted(history: Sequence[Observed]) -> Sequence[Observed]:
    return history[: max((n for n, seen in enumerate(history, 1) if seen.counted), default=0)]


def _less_dense(before: Sequence[Observed], seen: Observed) -> Iterator[Observed]:
    """A nodule that has turned denser, as it would be had it gone only part of the way."""
    if not (before and seen.change.denser):
        return
    if seen.attenuation == Attenuation.SOLID:
        yield replace(seen, size=replace(seen.size, type="part-solid", solid_mm=seen.mean_mm))
    if before[-1].attenuation == Attenuation.NON_SOLID:
        size = replace(seen.size, type="ground-glass", solid_mm=0.0)
        yield replace(seen, size=size, change=replace(seen.change, solid_grew=False))
