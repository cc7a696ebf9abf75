"""The Brock model 2b. McWilliams et al., N Engl J Med 2013;369:910-919, table 2."""

from __future__ import annotations

import math
from itertools import product

from ctsieve.patients.guidelines.terms import Attenuation, Observed
from ctsieve.patients.person import Person

CONSTANT = -6.7892
COEFFICIENTS = {
    "age": 0.0287,
    "female": 0.6011,
    "family_history": 0.2961,
    "emphysema": 0.2953,
    "size": -5.3854,
    "non_solid": -0.1276,
    "part_solid": 0.3770,
    "upper_lobe": 0.6581,
    "count": -0.0824,
    "spiculated": 0.7729,
}


def brock(
    person: Person,
    diameter_mm: float,
    kind: Attenuation,
    count: int,
    *,
    upper_lobe: bool,
    spiculated: bool,
) -> float | None:
    """The probability of cancer, or None if one of the patient's four inputs is missing.

    `diameter_mm` is the longest, and `count` includes this nodule.
    """
    terms = {
        "age": None if person.age is None else person.age - 62,
        "female": person.female,
        "family_history": person.family_history,
        "emphysema": person.emphysema,
        "size": (diameter_mm / 10) ** -0.5 - 0.4**-0.5,
        "non_solid": kind == Attenuation.NON_SOLID,
        "part_solid": kind == Attenuation.PART_SOLID,
        "upper_lobe": upper_lobe,
        "count": count - 4,
        "spiculated": spiculated,
    }
    if None in terms.values():
        return None
    logit = CONSTANT + sum(COEFFICIENTS[name] * value for name, value in terms.items())
    return 1 / (1 + math.exp(-logit))


def brock_range(
    person: Person, seen: Observed, count: int, spiculated: bool | None
) -> tuple[float, float] | None:
    """The lowest and highest probability, which differ if the lobe or spiculation is unknown."""
    if not (long_mm := seen.size.long_axis_mm) > 0:
        return None
    lobes = [seen.size.lobe in ("RUL", "LUL")] if seen.size.lobe else [False, True]
    risks = [
        risk
        for upper, spicules in product(lobes, [False, True] if spiculated is None else [spiculated])
        if (
            risk := brock(
                person, long_mm, seen.attenuation, count, upper_lobe=upper, spiculated=spicules
            )
        )
    ]
    return (min(risks), max(risks)) if risks else None
