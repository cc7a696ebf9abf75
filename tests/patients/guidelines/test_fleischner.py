import pytest

from ctsieve.patients.guidelines.fleischner import assess, excludes
from ctsieve.patients.person import Person
from tests.patients.guidelines.observed import seen

NONE, OPTIONAL, LATER, SOON = (
    "no follow-up",
    "optional CT at 12 months",
    "CT at 6-12 months",
    "CT at 3-6 months",
)


@pytest.mark.parametrize(
    ("type", "others", "high_risk", "limit_mm", "below", "at"),
    [
        ("solid", 0, False, 5.5, NONE, LATER),
        ("solid", 0, True, 5.5, OPTIONAL, LATER),
        ("solid", 0, False, 8.5, LATER, "CT at 3 months, PET/CT or tissue"),
        ("solid", 0, True, 8.5, LATER, "CT at 3 months, PET/CT or tissue"),
        ("solid", 1, False, 5.5, NONE, SOON),
        ("solid", 1, True, 5.5, OPTIONAL, SOON),
        ("solid", 1, True, 8.5, SOON, SOON),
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
    assert [*map(str, result.for_human)] == ["High risk is assumed. At low risk: No follow-up."]


def test_a_growing_nodule_leads():
    growing = assess([seen(3), seen(5, change="growing")], [], Person())
    assert growing.rank > assess([seen(25)], [], Person()).rank


def test_it_is_not_for_the_young():
    assert excludes(Person(age=34.9)).category == "not applicable"
    assert excludes(Person(age=35)) is None
