"""The Brock model 2b. McWilliams et al., N Engl J Med 2013;369:910-919, table 2."""

from __future__ import annotations

import math
from dataclasses import replace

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
INPUTS = ("age", "female", "family_history", "emphysema")  # of a `Person`
FITTED_AGES = (50, 75)
SMOOTH_BELOW, SPICULATED_FROM = 0.05, 0.9  # of the measured spiculation; in between it is unknown


def brock(
    person: Person,
    diameter_mm: float,
    kind: Attenuation,
    count: int,
    *,
    upper_lobe: bool,
    spiculated: bool,
) -> float:
    """The probability of cancer, for a person whose four inputs are known.

    `diameter_mm` is the longest, and `count` includes this nodule.
    """
    terms = {name: getattr(person, name) for name in INPUTS}
    terms |= {
        "age": terms["age"] - 62,
        "size": (diameter_mm / 10) ** -0.5 - 0.4**-0.5,
        "non_solid": kind == Attenuation.NON_SOLID,
        "part_solid": kind == Attenuation.PART_SOLID,
        "upper_lobe": upper_lobe,
        "count": count - 4,
        "spiculated": spiculated,
    }
    logit = CONSTANT + sum(COEFFICIENTS[name] * value for name, value in terms.items())
    return 1 / (1 + math.exp(-logit))


def brock_bounds(person: Person, seen: Observed, count: int) -> tuple[float, float]:
    """The lowest and highest probability that what is not known of either allows."""

    def bound(worst: bool) -> float:
        assumed = dict.fromkeys(INPUTS, worst) | {"age": FITTED_AGES[worst]}
        unknown = {name: value for name, value in assumed.items() if getattr(person, name) is None}
        return brock(
            replace(person, **unknown),  # type: ignore[arg-type]
            seen.size.long_axis_mm if seen.size.long_axis_mm > 0 else seen.mean_mm,
            seen.attenuation,
            count,
            upper_lobe=seen.size.lobe in ("RUL", "LUL") if seen.size.lobe else worst,
            spiculated=worst if person.spiculated is None else bool(person.spiculated),
        )

    return bound(False), bound(True)


def brock_range(person: Person, seen: Observed, count: int) -> tuple[float, float] | None:
    """`brock_bounds` for the tables. None without the nodule's axes or the person's inputs.

    Only here does the measured spiculation stand in for a reader's, so that it lowers no category.
    """
    if not seen.size.long_axis_mm > 0 or any(getattr(person, name) is None for name in INPUTS):
        return None
    spiculation = seen.size.spiculation
    if person.spiculated is None and (spiculation < SMOOTH_BELOW or spiculation >= SPICULATED_FROM):
        person = replace(person, spiculated=spiculation >= SPICULATED_FROM)
    return brock_bounds(person, seen, count)
