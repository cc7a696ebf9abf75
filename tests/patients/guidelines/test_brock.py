from dataclasses import replace

import pytest

from ctsieve.patients.guidelines.brock import brock, brock_range
from ctsieve.patients.person import Person
from tests.patients.guidelines.observed import seen

WOMAN = Person(age=62, female=True, family_history=False, emphysema=False)


def test_the_worked_examples():
    plain = brock(WOMAN, 10, "solid", 4, upper_lobe=False, spiculated=False)
    assert plain == pytest.approx(0.0449, abs=5e-5)
    older = Person(age=70, female=True, family_history=True, emphysema=True)
    grave = brock(older, 15, "part-solid", 1, upper_lobe=True, spiculated=True)
    assert grave == pytest.approx(0.6913, abs=5e-5)


@pytest.mark.parametrize("missing", ["age", "female", "family_history", "emphysema"])
def test_no_input_is_assumed(missing):
    assert brock_range(replace(WOMAN, **{missing: None}), seen(10), 4) is None


def test_an_unknown_lobe_or_margin_gives_a_range():
    # The logit is -3.0584, and rises by 0.6581 in an upper lobe and by 0.7729 with spicules.
    assert brock_range(WOMAN, seen(10), 4) == pytest.approx((0.0449, 0.1642), abs=1e-4)
    upper = replace(seen(10), size=replace(seen(10).size, lobe="LUL"))
    assert brock_range(replace(WOMAN, spiculated=False), upper, 4) == pytest.approx(
        (0.0832, 0.0832), abs=1e-4
    )
