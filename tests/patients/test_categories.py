"""Readers' answers, the questions that they clear, and exams that are incomplete."""

from datetime import date

import pytest

from ctsieve.patients.assessment import ExamNote
from ctsieve.patients.guidelines import GUIDELINES
from ctsieve.patients.person import Person
from ctsieve.verdicts.answers import FINAL_CATEGORIES, Cyst, ExamAnswers
from tests.patients.guidelines.observed import ball, course, exam, said, seen, topics

LIMITED = {"gaps": [ExamNote.LIMIT.note(limit="The scan is cut.")]}
SUDDEN = {"change": "new", "days": 60}
RING = {"type": "ground-glass", "cavity_mm": 5.0}


def screen(*histories, **given):
    return exam("lung-rads", *histories, **given).exam


@pytest.mark.parametrize(
    ("size_mm", "nodule", "question", "name", "yes", "before", "after"),
    [
        (9, {"spiculation": 0.6}, "SUSPICIOUS", "suspicious", True, "4A", "4X"),
        (9, {"type": "calcified"}, "BENIGN_CALCIUM", "benign_calcium", True, "4A", "1"),
        (7, {"pleura_mm": 0.0}, "JUXTAPLEURAL", "juxtapleural", True, "3", "2"),
        (12, SUDDEN, "INFECTION", "infection", True, "4B", "0"),
        (9, RING, "CAVITY", "cyst", Cyst.THICK_WALLED, "2", "4A"),
    ],
)
def test_either_answer_clears_its_question(size_mm, nodule, question, name, yes, before, after):
    no = Cyst.NONE if name == "cyst" else False
    results = [screen([seen(size_mm, **nodule, **said(**{name: a}))]) for a in (None, no, yes)]
    assert [(each.category, topics(each), each.by_reader) for each in results] == [
        (before, [question], False),
        (before, [], False),
        (after, [], True),
    ]
    assert exam("lung-rads", [seen(size_mm, **nodule, **said(**{name: yes}))]).computed == before


def test_nothing_is_asked_that_could_not_change_the_next_step():
    node, mass = [seen(7, pleura_mm=0.0)], [seen(30, spiculation=0.9, pleura_mm=0.0)]
    assert topics(screen(node, mass)) == []
    assert topics(screen(node, [seen(7)])) == []
    assert topics(screen([seen(5, "calcified")])) == []
    assert [note.nodules for note in screen(node, node).for_human] == [("N1", "N2")]
    assert topics(exam("fleischner", mass).exam) == []


@pytest.mark.parametrize("guideline", GUIDELINES)
def test_a_ring_that_doubles_is_never_routine_without_a_question(guideline):
    sizes = [ball(mm, "ground-glass") for mm in (9, 11.3)]
    result = exam(guideline, course(guideline, sizes, [0, 365])).exam
    assert result.recall or topics(result) == ["GROWING_CYST"]


@pytest.mark.parametrize("guideline", GUIDELINES)
def test_a_measured_feature_lowers_nothing(guideline):
    harmless = {"spiculation": 0.0, "pleura_mm": 0.0, "cavity_mm": 4.0}
    person = Person(62, True, False, False)
    plain, measured = (exam(guideline, [seen(9, **f)], person=person) for f in ({}, harmless))
    assert measured.exam.grade == plain.exam.grade
    assert measured.risks["N1"][1] < plain.risks["N1"][1]


def test_an_answer_keeps_to_the_guidelines_limits():
    assert screen([seen(10, **said(juxtapleural=True))]).category == "4A"
    assert screen([seen(5, **said(suspicious=True))]).category == "2"


def test_a_reassuring_answer_lasts_until_the_nodule_grows():
    first = seen(7, "calcified", **said(benign_calcium=True))
    assert screen([first, seen(8.1, "calcified", "stable", 365)]).category == "1"
    grown = screen([first, seen(10, "calcified", "growing", 365)])
    assert (grown.category, topics(grown)) == ("4B", ["BENIGN_CALCIUM"])


def test_infection_explains_one_exam_and_suspicious_signs_hold_until_a_work_up():
    infected = seen(12, **SUDDEN, **said(infection=True))
    assert screen([infected]).due == date(2020, 2, 1)
    assert screen([infected, seen(12, change="stable", day=60)]).category == "4B"
    history = [seen(7, **said(suspicious=True)), seen(7, change="stable", day=365)]
    assert screen(history).category == "4X"
    history += [seen(7, change="stable", day=400, cleared=True), seen(7, change="stable", day=800)]
    assert screen(history).category == "2"


def test_a_nodule_that_a_reader_has_cleared_stays_so_while_it_is_stable():
    cleared = seen(20, cleared=True)
    assert screen([cleared, seen(20, change="stable", day=365)]).category == "2"
    assert screen([cleared, seen(24, change="growing", day=365)]).category == "4B"


def test_a_disputed_answer_raises_and_never_lowers():
    def disputed(size_mm, **answer):
        return screen([seen(size_mm, **said(**answer, disputed=frozenset(answer)))])

    assert disputed(20, infection=True).category == "4B"
    assert disputed(9, suspicious=True).category == "4X"
    assert topics(disputed(9, suspicious=True)) == ["DISPUTED"]
    answers = ExamAnswers(category="3", disputed=frozenset({"category"}))
    assert screen([seen(20)], answers=answers).category == "4B"


@pytest.mark.parametrize("guideline", GUIDELINES)
@pytest.mark.parametrize("category", FINAL_CATEGORIES)
def test_a_final_category_is_the_last_word(guideline, category):
    answers = ExamAnswers(category=category, significant=True)
    found = exam(guideline, [seen(9, "calcified")], answers=answers, **LIMITED)
    assert found.exam.category in GUIDELINES[guideline].by_urgency
    assert (found.exam.by_reader, found.exam.for_human, found.modifier) == (True, (), "S")
    if guideline == "lung-rads" and category[0].isdigit():
        assert (found.exam.category, found.computed) == (category, "4A")


def test_infection_in_the_exam_explains_new_nodules_and_no_growing_one():
    new, infected = [[seen(9, **SUDDEN)]] * 7, ExamAnswers(infection=True)
    assert "MANY_NEW" not in topics(screen(*new[:6]))
    assert "MANY_NEW" in topics(screen(*new))
    assert topics(screen(*new, answers=ExamAnswers(infection=False))) == []
    assert screen(*new, answers=infected).category == "0"
    assert screen([seen(7), seen(10, change="growing")], *new, answers=infected).category == "4B"


@pytest.mark.parametrize(
    ("size_mm", "limited", "bases_only"), [(4, "0", "0"), (7, "3", "0"), (9, "4A", "4A")]
)
def test_an_exam_that_shows_only_part_of_the_lungs(size_mm, limited, bases_only):
    assert screen([seen(size_mm)], **LIMITED).category == limited
    assert screen([seen(size_mm)], **LIMITED, is_partial=True).category == bases_only


def test_a_speck_does_not_make_a_limited_exam_complete():
    assert exam("fleischner", [seen(4)], **LIMITED).exam.category == "incomplete"


@pytest.mark.parametrize("guideline", GUIDELINES)
def test_a_child_gets_no_adults_guideline_without_a_question(guideline):
    result = exam(guideline, [seen(20)], person=Person(age=12)).exam
    assert result.recall and {"CHILD", "TOO_YOUNG"} & set(topics(result))
    assert "CHILD" not in topics(exam(guideline, [seen(20)], person=Person(age=18)).exam)
