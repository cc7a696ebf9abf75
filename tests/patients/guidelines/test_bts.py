from datetime import date

import pytest

from ctsieve.patients.person import Person
from tests.patients.guidelines.observed import ball, course, exam, seen, topics

WOMAN = Person(62, True, False, False, spiculated=False)
SOON, YEAR = "CT at 3 months", "CT at 12 months"


def result(*history, person=WOMAN):
    return exam("bts", history, person=person).exam


def followed(diameters_mm, days, type="solid"):
    return result(*course("bts", [ball(mm, type) for mm in diameters_mm], days))


@pytest.mark.parametrize(
    ("nodule", "expected"),
    [
        (seen(5.2, volume_mm3=79.4), "discharge"),
        (seen(4.8, volume_mm3=79.5), SOON),
        (seen(4.9), "discharge"),
        (seen(5.0), YEAR),
        (seen(6.0), SOON),
        (seen(10, lobe="RLL"), SOON),  # a Brock risk of 5.7%
        (seen(10, lobe="RUL"), "work-up"),  # 10.4%
        (seen(4.9, "ground-glass"), "discharge"),
        (seen(5.0, "ground-glass"), SOON),
        (seen(20, "part-solid", solid_mm=5), SOON),
    ],
)
def test_a_first_sighting(nodule, expected):
    assert result(nodule).category == expected


def test_a_volume_of_300_calls_for_the_brock_model():
    assert "Brock" in result(seen(7, volume_mm3=300)).rule
    assert "Brock" not in result(seen(7, volume_mm3=299)).rule


def test_an_unknown_risk_is_taken_as_high_and_asked_for():
    unknown = result(seen(10), person=Person())
    assert (unknown.category, topics(unknown)) == ("work-up", ["BROCK_UNKNOWN"])


def test_neither_a_mass_nor_a_risky_nodule_hides_among_many():
    specks = [[seen(4)]] * 40
    assert exam("bts", [seen(31)], *specks, person=WOMAN).exam.category == "work-up"
    assert topics(exam("bts", [seen(20)], *specks, person=WOMAN).exam) == ["BROCK_COUNT"]


@pytest.mark.parametrize(
    ("doubling_days", "expected", "words"),
    [(399, "work-up", "400 or fewer"), (401, YEAR, "400 to 600"), (610, YEAR, "over 600")],
)
def test_the_doubling_time_decides(doubling_days, expected, words):
    answer = followed([6.5, 6.5 * 2 ** (365 / doubling_days / 3)], [0, 365])
    assert (answer.category, words in answer.rule) == (expected, True)


def test_a_stable_nodule_is_discharged_after_a_year_by_volume_and_two_by_diameter():
    waiting = followed([7, 7], [0, 91])
    assert (waiting.category, waiting.due) == (YEAR, date(2021, 1, 1))
    assert followed([7, 7, 7], [0, 91, 365]).category == "discharge"
    by_axes = [seen(7), seen(7, change="stable", day=365), seen(7, change="stable", day=730)]
    assert [result(*by_axes[:n]).category for n in (2, 3)] == [YEAR, "discharge"]


def test_a_rise_of_a_quarter_within_the_repeat_limit_is_not_discharged():
    assert followed([6, 6 * 1.26 ** (1 / 3)], [0, 365]).category == YEAR


def test_a_subsolid_nodule_is_followed_for_four_years():
    assert followed([6, 6], [0, 365], "ground-glass").due == date(2022, 1, 1)
    assert followed([6, 6], [0, 1461], "ground-glass").category == "discharge"
    assert followed([6, 9], [0, 365], "ground-glass").category == "work-up"
    assert followed([20, 20], [0, 91], "ground-glass").category == "work-up"  # by its risk


def test_a_work_up_for_growth_stands_until_it_has_been_stable_for_three_months():
    assert followed([5, 7, 7], [0, 200, 214]).category == "work-up"
    assert followed([5, 7, 7, 7], [0, 200, 214, 240]).category == "work-up"
    assert followed([5, 7, 7.6], [0, 200, 565]).category == "work-up"  # which still grows, slowly
    assert followed([5, 7, 7], [0, 200, 291]).category == YEAR
