from datetime import date

import pytest

from ctsieve.patients.guidelines.fleischner import assess
from ctsieve.patients.person import Person
from tests.patients.guidelines.observed import ball, course, exam, seen

NONE, OPTIONAL, LATER, SOON = (
    "no follow-up",
    "optional CT at 12 months",
    "CT at 6-12 months",
    "CT at 3-6 months",
)
WORK_UP = "CT at 3 months, PET/CT or tissue"


@pytest.mark.parametrize(
    ("type", "others", "high_risk", "limit_mm", "below", "at"),
    [
        ("solid", 0, False, 5.5, NONE, LATER),
        ("solid", 0, True, 5.5, OPTIONAL, LATER),
        ("solid", 0, False, 8.5, LATER, WORK_UP),
        ("solid", 0, True, 8.5, LATER, WORK_UP),
        ("solid", 1, False, 5.5, NONE, SOON),
        ("solid", 1, True, 5.5, OPTIONAL, SOON),
        ("solid", 1, True, 8.5, SOON, WORK_UP),
        ("ground-glass", 0, True, 5.5, NONE, LATER),
        ("part-solid", 0, True, 5.5, NONE, SOON),
        ("ground-glass", 1, False, 5.5, SOON, SOON),
    ],
)
def test_each_side_of_each_limit(type, others, high_risk, limit_mm, below, at):
    for size_mm, expected in ((limit_mm - 0.01, below), (limit_mm, at)):
        result = assess(
            [seen(size_mm, type)], [seen(4, type)] * others, Person(high_risk=high_risk)
        )
        assert result.category == expected


def test_the_second_step_depends_on_risk_and_size():
    low, high = (assess([seen(7)], [], Person(high_risk=risk)).next_step for risk in (False, True))
    assert (low, high) == (
        "CT at 6-12 months; then consider CT at 18-24 months.",
        "CT at 6-12 months; then CT at 18-24 months.",
    )
    glass = [seen(4, "ground-glass")]
    assert "2 and 4 years" in assess([seen(5.4, "part-solid")], glass, Person()).next_step
    assert "most suspicious" in assess([seen(5.5, "part-solid")], glass, Person()).next_step


def test_an_unknown_risk_is_taken_as_high_and_says_so():
    result = assess([seen(4)], [], Person())
    assert result.category == OPTIONAL
    assert [*map(str, result.notes)] == ["High risk is assumed. At low risk: No follow-up."]


def test_a_growing_nodule_leads():
    growing = assess([seen(3), seen(5, change="growing")], [], Person())
    assert growing.rank > assess([seen(25)], [], Person()).rank


def test_it_is_not_for_the_young():
    young, older = (exam("fleischner", [seen(7)], person=Person(age)).exam for age in (34.9, 35))
    assert (young.category, older.category) == ("not applicable", LATER)


def test_a_speck_takes_nothing_from_a_mass_even_if_it_grows():
    assert exam("fleischner", [seen(37)], [seen(3)]).exam.category == WORK_UP
    both = exam("fleischner", [seen(37)], [seen(3), seen(5, change="growing")])
    assert "N1: CT at 3 months, PET/CT or tissue." in both.exam.next_step


def test_calcified_nodules_do_not_make_another_one_of_several():
    assert assess([seen(7)], [seen(4, "calcified")], Person()).category == LATER


def test_a_solid_part_over_8_mm_escalates():
    below, over = (assess([seen(20, "part-solid", solid_mm=s)], [], Person()) for s in (8.4, 8.5))
    assert (below.category, over.category) == (SOON, WORK_UP)
    assert over.next_step == "PET/CT, biopsy or resection."


def test_a_tall_nodule_goes_by_its_volume():
    assert assess([seen(5, volume_mm3=164)], [], Person()).category == LATER
    assert assess([seen(7, volume_mm3=251)], [], Person()).category == WORK_UP


@pytest.mark.parametrize(
    ("days", "category", "due"),
    [
        ([0], LATER, date(2020, 7, 1)),
        ([0, 200], LATER, date(2021, 7, 1)),
        ([0, 200, 600], NONE, None),
    ],
)
def test_the_next_ct_is_due_by_the_time_that_it_has_been_stable(days, category, due):
    result = exam("fleischner", course("fleischner", [ball(7)] * len(days), days)).exam
    assert (result.category, result.due) == (category, due)


def test_only_stability_ends_the_state_of_growth():
    grown = [seen(5), seen(7.5, change="growing", day=200)]
    for change, more in (("not comparable", {}), ("possibly growing", {"uncertain": True})):
        later = seen(8, change=change, day=300, **more)
        assert exam("fleischner", [*grown, later]).exam.category == "growing: needs a decision"


@pytest.mark.parametrize(("day", "grows"), [(214, True), (291, False)])
def test_a_scan_within_weeks_does_not_end_it(day, grows):
    history = course("fleischner", [ball(5), ball(7.5), ball(7.5)], [0, 200, day])
    assert exam("fleischner", history).exam.category.startswith("growing") == grows


def test_a_solid_part_goes_by_its_long_axis():
    nodule = seen(20, "part-solid", solid_mm=7, solid_long_mm=10)
    assert assess([nodule], [], Person()).category == WORK_UP
