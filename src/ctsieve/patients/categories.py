"""An exam's category: that of its most suspicious nodule, unless it is incomplete or overruled."""

from __future__ import annotations

import datetime
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ctsieve.patients.growth import ChangeKind
from ctsieve.patients.guidelines.brock import brock_range
from ctsieve.patients.guidelines.terms import (
    NOT_APPLICABLE,
    Assessment,
    Grade,
    Guideline,
    Observed,
    months_after,
    most_urgent,
)
from ctsieve.patients.judging import Judge, answers_in_force
from ctsieve.patients.notes import Note, Topic, Urgency, remarks, sentences
from ctsieve.patients.person import Person
from ctsieve.patients.questions import answer_questions, asked, change_notes, matters
from ctsieve.verdicts.answers import Cyst, ExamAnswers

ADULT_AGE, MANY_NEW = 18, 6
FINAL_URGENCIES = {
    **dict.fromkeys(("no follow-up", "1", "2"), Urgency.ROUTINE),
    "CT at 12 months": Urgency.ONE_YEAR,
    **dict.fromkeys(("CT at 6 months", "3"), Urgency.SIX_MONTHS),
    **dict.fromkeys(("CT at 3 months", "4A"), Urgency.THREE_MONTHS),
    **dict.fromkeys(("work-up", "4B", "4X"), Urgency.WORK_UP),
}
_FIRST_SEEN = (ChangeKind.BASELINE, ChangeKind.NEW, ChangeKind.NOT_COMPARABLE)

Histories = Mapping[str, Sequence[Observed]]


class CategoryNote(Topic):
    NO_SIZE = "{name} has no size. Measure it."
    TOO_LOW = "So the category may be too low."
    MANY_NEW = "{count} nodules are new. Is that infection?"
    CHILD = "The patient is a child of {age:.0f}, and {guideline} is for adults."
    TOO_YOUNG = "Decide on its follow-up. From the age of {youngest}, it would be: {step}"
    DISPUTED = "Readers disagree on the exam's {names}. Settle that as the reader consensus."


@dataclass(frozen=True)
class Circumstances:
    """What bears on an exam besides its nodules' histories.

    `gaps` say why it cannot be called clear, and `is_partial` that it shows little of the lungs.
    `has_lost` says that a nodule which needed nothing could not be followed into it. By nodule id,
    `remarks` has further notes, and `evidence` a sentence on why it counts. Those that are
    `unlikely` to be nodules lead only if no other has their category.
    """

    date: datetime.date | None = None
    gaps: Sequence[Note] = ()
    is_partial: bool = False
    has_lost: bool = False
    notes: Sequence[Note] = ()
    remarks: Mapping[str, Sequence[Note]] = field(default_factory=dict)
    evidence: Mapping[str, str] = field(default_factory=dict)
    answers: ExamAnswers = field(default_factory=ExamAnswers)
    unlikely: Collection[str] = ()


@dataclass(frozen=True)
class Assessed:
    """`nodules` and `risks` go by id, and hold only the nodules that count in the exam.

    `leader` is the most suspicious of them. `computed` is the category without readers' answers.
    """

    exam: Assessment
    nodules: Mapping[str, Assessment] = field(default_factory=dict)
    risks: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    leader: str | None = None
    computed: str = ""
    answers: ExamAnswers = field(default_factory=ExamAnswers)
    is_complete: bool = False

    @property
    def modifier(self) -> str:
        """S if a reader saw a significant finding that is no lung cancer."""
        return "S" * bool(self.answers.significant)


def assess_nodules(
    histories: Histories, guideline: Guideline, person: Person, given: Circumstances
) -> Assessed:
    """`histories` are those of the nodules that count in the exam, which is the last of each."""
    histories = {name: _with_infection(each, given.answers) for name, each in histories.items()}
    judges = dict(_judges(histories, guideline, person))
    nodules = {
        name: _with_notes(histories[name], judge, given.remarks.get(name, ()))
        for name, judge in judges.items()
    }
    unsized = [name for name, result in nodules.items() if result.grade == guideline.incomplete]
    given = replace(
        given, gaps=[*given.gaps, *(CategoryNote.NO_SIZE.note(name=n) for n in unsized)]
    )
    sized = {name: each for name, each in histories.items() if name not in unsized}
    leader = max(
        sized,
        key=lambda n: (nodules[n].rank, n not in given.unlikely, *_worry(sized[n][-1])),
        default=None,
    )
    exam = _by_nodules(nodules, leader, guideline, given)
    alone = {name: judges[name].by_rules(each) for name, each in sized.items()}
    highest = max(alone, key=lambda name: alone[name].rank, default=None)
    computed = _by_nodules(alone, highest, guideline, given)

    if person.age is not None and person.age < guideline.youngest:
        nodules = {name: _not_applicable(each, guideline) for name, each in nodules.items()}
        exam, computed = _not_applicable(exam, guideline), _not_applicable(computed, guideline)
    nodules = {name: _dated(result, given.date) for name, result in nodules.items()}
    exam = _dated(_by_reader(exam, guideline, given.answers), given.date)
    notes = [*_exam_notes(exam, histories, guideline, person, given)]
    if given.answers.category and "category" not in given.answers.disputed:
        exam = replace(exam, notes=remarks(notes))  # the reader has had the last word
        nodules = {name: replace(n, notes=remarks(n.notes)) for name, n in nodules.items()}
    else:
        nodules = asked(nodules, exam.urgency)
        questions = [note for note in notes if matters(note, exam.urgency)]
        dues = [each.due for each in (exam, *(n for n in nodules.values() if n.recall)) if each.due]
        exam = replace(
            exam,
            for_human=(*questions, *_by_note(nodules)),
            notes=tuple(note for note in notes if note not in questions),
            due=min(dues, default=None),
        )
    risks = {
        name: risk
        for name, judge in judges.items()
        if (risk := brock_range(judge.person, histories[name][-1], len(judge.others) + 1))
    }
    return Assessed(exam, nodules, risks, leader, computed.category, given.answers, not given.gaps)


def _judges(
    histories: Histories, guideline: Guideline, person: Person
) -> Iterator[tuple[str, Judge]]:
    """What a reader has found benign is no further nodule. A reader's signs count as spicules."""
    answers = {name: answers_in_force(history) for name, history in histories.items()}
    further = {
        name: histories[name][-1]
        for name, said in answers.items()
        if not (said.benign_calcium or said.juxtapleural or said.cyst == Cyst.THIN_WALLED)
    }
    for name, said in answers.items():
        spiculated = person.has_spicules(name)
        own = replace(person, spiculated=said.suspicious if spiculated is None else spiculated)
        yield name, Judge(guideline, own, [seen for key, seen in further.items() if key != name])


def _with_infection(history: Sequence[Observed], answers: ExamAnswers) -> Sequence[Observed]:
    """The answer for the exam stands for its nodules, but explains none that was there before."""
    *before, seen = history
    known = answers.infection and seen.change.kind not in _FIRST_SEEN
    is_open = answers.infection is None or "infection" in answers.disputed
    if is_open or known or seen.answers.infection is not None:
        return history
    return [*before, replace(seen, answers=replace(seen.answers, infection=answers.infection))]


def _with_notes(history: Sequence[Observed], judge: Judge, more: Sequence[Note]) -> Assessment:
    result = judge(history)
    if result.by_reader:  # who has then seen that it is there, and how large
        more = remarks(more)
    notes = (*change_notes(history, judge), *more, *result.notes)
    return replace(result, notes=(*notes, *answer_questions(history, judge)))


def _worry(seen: Observed) -> tuple[bool, float]:
    return seen.change.kind in (ChangeKind.NEW, ChangeKind.GROWING), seen.mean_mm


def _by_nodules(
    nodules: Mapping[str, Assessment],
    leader: str | None,
    guideline: Guideline,
    given: Circumstances,
) -> Assessment:
    exam = guideline.clear.because("No nodule counts in this exam.")
    if leader is not None:
        first = nodules[leader]
        rule = f"{leader}: {first.rule} {given.evidence.get(leader, '')}".rstrip()
        # Two kinds of work-up may be called for, and the first must not hide the second.
        steps = {
            each.next_step: n for n, each in nodules.items() if each.urgency == Urgency.WORK_UP
        }
        more = [f"{name}: {step}" for step, name in steps.items() if step != first.next_step]
        exam = replace(first, rule=rule, next_step=" ".join([first.next_step, *more]), notes=())
    if given.has_lost:
        lost = guideline.grades[Urgency.ROUTINE].because("Its earlier nodules needed no follow-up.")
        exam = most_urgent(exam, lost)
    least = guideline.partial_from if given.is_partial else Urgency.ONE_YEAR
    if given.gaps and exam.urgency < least:
        shown = f" In what it shows, {exam.rule}" * (exam.urgency > Urgency.ROUTINE)
        return guideline.incomplete.because(
            f"The exam is incomplete. {sentences(given.gaps)}{shown}"
        )
    return exam


def _not_applicable(result: Assessment, guideline: Guideline) -> Assessment:
    """It keeps its urgency, so that a young patient's mass does not sink in a list."""
    months = 0 if result.recall else None
    grade = Grade(
        NOT_APPLICABLE.name, result.urgency, "A doctor must decide." * result.recall, months
    )
    question = CategoryNote.TOO_YOUNG.note(youngest=guideline.youngest, step=result.next_step)
    rule = f"The guideline is not for ages under {guideline.youngest}. {result.rule}"
    return grade.because(rule, *remarks(result.notes), *[question.asking()] * result.recall)


def _by_reader(exam: Assessment, guideline: Guideline, answers: ExamAnswers) -> Assessment:
    if answers.infection:
        infected = guideline.infection.because("A reader judged the exam likely infection.")
        exam = most_urgent(exam, replace(infected, by_reader=True))
    if not (name := answers.category):
        return exam
    own = (guideline.clear, guideline.suspicious, *guideline.grades.values())
    if name in FINAL_URGENCIES:
        grade = next((g for g in own if g.name == name), guideline.grades[FINAL_URGENCIES[name]])
    else:
        grade = guideline.infection if answers.infection else guideline.incomplete
    rule = f"A reader gave the final category {name}, in place of {exam.category}. {exam.rule}"
    if grade.name == exam.category:
        rule = f"A reader confirmed the category. {exam.rule}"
    final = replace(grade.because(rule), by_reader=True)
    return most_urgent(final, exam) if "category" in answers.disputed else final


def _dated(result: Assessment, date: datetime.date | None) -> Assessment:
    months = result.grade.months
    if result.due or date is None or months is None:
        return result
    return replace(result, due=months_after(date, months))


def _exam_notes(
    exam: Assessment,
    histories: Histories,
    guideline: Guideline,
    person: Person,
    given: Circumstances,
) -> Iterator[Note]:
    yield from (gap.asking(Urgency.WORK_UP) for gap in given.gaps)
    if given.gaps and Urgency.ROUTINE < exam.urgency < Urgency.WORK_UP:
        yield CategoryNote.TOO_LOW.note().asking()
    yield from given.notes
    if person.age is not None and guideline.youngest <= person.age < ADULT_AGE:
        yield CategoryNote.CHILD.note(age=int(person.age), guideline=guideline.name).asking()
    count = sum(history[-1].change.kind == ChangeKind.NEW for history in histories.values())
    if count > MANY_NEW and given.answers.infection is None:
        yield CategoryNote.MANY_NEW.note(count=count).asking()
    if given.answers.disputed:
        names = " and ".join(sorted(given.answers.disputed)).replace("significant", "modifier S")
        yield CategoryNote.DISPUTED.note(names=names).asking()


def _by_note(nodules: Mapping[str, Assessment]) -> list[Note]:
    """Each of the nodules' questions once, with the ids of all that it concerns."""
    names: dict[Note, list[str]] = {}
    for name, result in nodules.items():
        for note in result.for_human:
            names.setdefault(replace(note, could_be=None), []).append(name)
    return [replace(note, nodules=tuple(ids)) for note, ids in names.items()]
