import math
from dataclasses import replace

import pytest

from tests.patients.guidelines.observed import ball, course, exam, seen, topics


def result(*history):
    return exam("lung-rads", history).exam


def followed(sizes, days):
    return result(*course("lung-rads", sizes, days))


@pytest.mark.parametrize(
    ("type", "change", "limit_mm", "below", "at"),
    [
        ("solid", "baseline", 6, "2", "3"),
        ("solid", "baseline", 8, "3", "4A"),
        ("solid", "baseline", 15, "4A", "4B"),
        ("solid", "new", 4, "2", "3"),
        ("solid", "new", 6, "3", "4A"),
        ("solid", "new", 8, "4A", "4B"),
        ("solid", "growing", 8, "4A", "4B"),
        ("solid", "not comparable", 8, "3", "4A"),
        ("calcified", "baseline", 6, "2", "3"),
        ("part-solid", "baseline", 6, "2", "3"),
        ("part-solid", "new", 6, "3", "4A"),
        ("ground-glass", "baseline", 30, "2", "3"),
        ("ground-glass", "new", 30, "2", "3"),
        ("ground-glass", "growing", 30, "2", "3"),
    ],
)
def test_each_side_of_each_limit_on_the_nodule(type, change, limit_mm, below, at):
    # The mean is rounded to a tenth, and a half goes up.
    for size_mm, expected in ((-0.1, below), (-0.06, below), (-0.05, at), (0, at)):
        assert result(seen(limit_mm + size_mm, type, change, solid_mm=2)).category == expected


@pytest.mark.parametrize(
    ("change", "limit_mm", "below", "at"),
    [
        ("baseline", 6, "3", "4A"),
        ("baseline", 8, "4A", "4B"),
        ("new", 4, "4A", "4B"),
        ("growing", 4, "4A", "4B"),
    ],
)
def test_each_side_of_each_limit_on_the_solid_part(change, limit_mm, below, at):
    for solid_mm, expected in ((limit_mm - 0.1, below), (limit_mm, at)):
        nodule = seen(20, "part-solid", change, solid_mm=solid_mm, solid_grew=True)
        assert result(nodule).category == expected


@pytest.mark.parametrize(
    ("size_mm", "days", "expected"),
    [
        (7, [167], "3"),
        (7, [168], "2"),
        (7, [90, 180], "2"),
        (10, [76], "4A"),
        (10, [77], "3"),
        (10, [365], "3"),
        (10, [90, 200], "3"),
        (10, [90, 270], "2"),
        (20, [365, 730], "4B"),
    ],
)
def test_a_stable_nodule_steps_down_once_it_has_had_its_interval(size_mm, days, expected):
    later = [seen(size_mm, change="stable", day=day) for day in days]
    assert result(seen(size_mm), *later).category == expected


def test_only_a_nodule_without_any_sign_of_growth_steps_down():
    assert result(seen(10), seen(7, change="shrinking", day=90)).category == "3"
    assert result(seen(7), seen(7, change="stable", day=200, uncertain=True)).category == "3"
    assert result(seen(10), seen(7, change="not comparable", day=200)).category == "4A"


def test_crossing_a_limit_reclassifies_once():
    crossed = [seen(5.9), seen(6.0, change="stable", day=365)]
    assert result(*crossed).category == "3"
    back_and_forth = [seen(5.9, change="stable", day=550), seen(6.0, change="stable", day=900)]
    assert result(*crossed, *back_and_forth).category == "2"


def test_growth_outside_the_solid_part_goes_by_size_and_to_a_human():
    grown = seen(14, "part-solid", "growing", 365, solid_mm=5)
    answer = result(seen(10, "part-solid", solid_mm=5), grown)
    assert answer.category == "3"
    assert topics(answer) == ["NO_ROW"]


def test_slow_growth_goes_to_a_human():
    assert topics(result(seen(5), seen(7, change="growing", days=401))) == ["SLOW_GROWTH"]
    assert topics(result(seen(5), seen(7, change="growing", days=400))) == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (ball(17, "part-solid", 3), ball(13, "part-solid", 6.5)),
        (ball(8, "ground-glass"), ball(7.6)),
        (ball(12, "part-solid", 2), ball(5)),
    ],
)
def test_a_growing_solid_part_decides_whatever_the_whole_does(before, after):
    assert followed([before, after], [0, 200]).category == "4B"


@pytest.mark.parametrize(("volume_mm3", "expected"), [(112, "2"), (113, "3"), (268, "4A")])
def test_a_tall_nodule_goes_by_its_volume(volume_mm3, expected):
    answer = result(seen(5, volume_mm3=volume_mm3))
    assert (answer.category, "volume" in answer.rule) == (expected, expected != "2")


@pytest.mark.parametrize(
    ("sizes_mm", "days", "expected"),
    [((28, 32), 1100, "2"), ((30, 34), 1100, "2"), ((29.5, 30.2), 365, "2"), ((28, 32), 365, "3")],
)
def test_ground_glass_that_grows_slowly_is_2_at_any_size(sizes_mm, days, expected):
    assert followed([ball(mm, "ground-glass") for mm in sizes_mm], [0, days]).category == expected


def test_what_was_typed_only_in_hindsight_gives_no_earlier_category():
    hindsight = seen(12, "part-solid", solid_mm=9, counted=False)
    assert result(hindsight, seen(12, "ground-glass", "stable", 365)).category == "2"
    assert result(hindsight, seen(7, change="not comparable", day=365)).category == "3"
    assert result(hindsight, seen(10, change="stable", day=365)).category == "3"
    assert result(hindsight, seen(10, change="stable", day=30)).category == "4A"


def test_what_was_not_measured_is_never_taken_as_harmless():
    assert result(seen(math.nan)).category == "0"
    assert result(seen(12, "part-solid")).category == "4B"


def test_the_rule_is_given_in_words():
    assert (
        result(seen(6.74, change="new")).rule
        == "N1: A new solid nodule of 6.7 mm (6 to under 8 mm)."
    )


@pytest.mark.parametrize(
    ("sizes_mm", "days", "first", "expected"),
    [
        ((5.8, 6.1), (0, 365), "baseline", "3"),
        ((7.7, 8.2), (0, 365), "baseline", "4A"),
        ((6.1, 6.1), (0, 365), "baseline", "2"),
        ((9, 9), (0, 91), "new", "4B"),
        ((4, 7, 7), (0, 365, 550), "baseline", "3"),
    ],
)
def test_a_nodule_gains_nothing_from_having_been_missed(sizes_mm, days, first, expected):
    *before, last = course("lung-rads", [ball(mm) for mm in sizes_mm], days, first)
    missed = [replace(each, counted=False) for each in before]
    assert [result(*each, last).category for each in (before, missed)] == [expected] * 2
