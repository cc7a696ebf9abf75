import math
from dataclasses import replace

import pytest

from ctsieve.measure.columns import SizeNote
from ctsieve.measure.measurement import Measurement
from ctsieve.patients.growth import Conditions, change_between
from ctsieve.patients.guidelines import GUIDELINES

THIN = Conditions()


def ball(diameter_mm, **more):
    volume_mm3 = math.pi / 6 * diameter_mm**3
    sizes = {"diameter_mm": diameter_mm, "mean_axis_mm": diameter_mm, "volume_mm3": volume_mm3}
    return Measurement(**sizes | {"type": "solid"} | more)


def change(before, after, conditions=THIN, guideline="lung-rads"):
    return change_between(before, after, 200, GUIDELINES[guideline].step, conditions)


@pytest.mark.parametrize(
    ("guideline", "after_mm", "word"),
    [
        ("lung-rads", 15.5, "possibly growing"),
        ("lung-rads", 15.6, "growing"),
        ("fleischner", 15.9, "possibly growing"),
        ("fleischner", 16.0, "growing"),
    ],
)
def test_each_side_of_each_guidelines_step(guideline, after_mm, word):
    result = change(ball(14), ball(after_mm), guideline=guideline)
    assert (result.kind, result.uncertain) == (word, word != "growing")


@pytest.mark.parametrize("guideline", GUIDELINES)
@pytest.mark.parametrize("diameter_mm", [6, 8, 15, 30])
def test_a_doubling_is_growth_and_its_reverse_shrinkage(guideline, diameter_mm):
    small, large = ball(diameter_mm), ball(diameter_mm * 2 ** (1 / 3))
    result = change(small, large, guideline=guideline)
    assert result.kind == "growing"
    assert (result.volume_percent, result.doubling_days) == pytest.approx((100, 200))
    assert result.doubling_range_days[0] < 200 < result.doubling_range_days[1]
    assert change(large, small, guideline=guideline).kind == "shrinking"


@pytest.mark.parametrize(
    ("before_mm", "after_mm", "word"),
    [(4, 5.2, "possibly growing"), (8, 9, "possibly growing"), (30, 32, "stable")],
)
def test_growth_needs_both_the_guideline_and_the_repeat_limit(before_mm, after_mm, word):
    result = change(ball(before_mm), ball(after_mm))
    assert (result.kind, result.uncertain) == (word, True)
    assert math.isnan(result.doubling_days)


@pytest.mark.parametrize(
    ("before_mm", "after_mm", "word"),
    [(6, 7, "growing"), (6, 6.2, "stable"), (4, 5, "possibly growing")],
)
def test_clear_images_stand_in_for_the_step_but_not_for_the_limit(before_mm, after_mm, word):
    step = GUIDELINES["lung-rads"].step
    assert change_between(ball(before_mm), ball(after_mm), 200, step, THIN, clear=True).kind == word


def test_another_thickness_or_kernel_widens_the_limit():
    plain, kernel, thick = (
        change(ball(7), ball(7), conditions).limit_percent
        for conditions in (THIN, Conditions(other_kernel=True), Conditions((1, 3)))
    )
    assert 25 <= plain < kernel < thick


def test_what_cannot_be_compared():
    assert change(ball(4), ball(4), Conditions((1, 5))).kind == "not comparable"
    assert change(ball(20), ball(20), Conditions((1, 5))).kind == "stable"
    assert change(ball(8, size_note=SizeNote.CUT_OFF), ball(12)).kind == "not comparable"
    assert change(Measurement(), ball(12)).kind == "not comparable"


def test_a_solid_part_grows_inside_an_unchanged_nodule():
    result = change(
        ball(15, type="ground-glass", solid_mm=0), ball(15, type="part-solid", solid_mm=4)
    )
    assert (result.kind, result.solid_grew) == ("growing", True)


@pytest.mark.parametrize(
    ("denser", "word", "uncertain"),
    [(True, "growing", False), (None, "stable", True), (False, "shrinking", False)],
)
def test_a_core_that_grows_as_the_nodule_contracts_must_show_in_the_images(denser, word, uncertain):
    sizes = ball(17, type="part-solid", solid_mm=3), ball(13, type="part-solid", solid_mm=6.5)
    result = change_between(*sizes, 200, GUIDELINES["lung-rads"].step, THIN, denser=denser)
    assert (result.kind, result.uncertain) == (word, uncertain)


def test_what_is_larger_although_the_scan_cuts_it_has_grown():
    assert change(ball(8), ball(12, size_note=SizeNote.CUT_OFF)).kind == "growing"
    assert change(ball(12), ball(8, size_note=SizeNote.CUT_OFF)).kind == "not comparable"


def test_a_readers_axes_are_compared_with_axes():
    flat = ball(8, mean_axis_mm=10.0)
    corrected = replace(ball(10), volume_mm3=math.nan)
    assert change(flat, corrected, Conditions(by_reader=True)).volume_percent == 0


def test_tissue_is_never_stable_against_a_bare_marker():
    marker = ball(6, type="metal")
    assert change(marker, ball(6)).may_be_new
    assert [change(marker, ball(mm)).kind for mm in (6, 9)] == ["not comparable", "growing"]
    assert change(marker, marker).kind == change(marker, ball(6, type="calcified")).kind == "stable"
