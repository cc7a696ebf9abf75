"""Over seeded patients: a lesion that is worse never makes the exam's result less urgent.

The guidelines' own exceptions are these.

- Types are compared only within a followed nodule. At first sight, a part-solid nodule may well
  rank above a solid one of its size.
- Lung-RADS puts a growing solid part of 4 mm at 4B, and a growing solid nodule only from 8 mm. So
  a nodule that was solid before is not made denser here.
- BTS goes by the Brock model, whose risk falls with the number of nodules.
"""

import random
from dataclasses import dataclass, replace

import pytest

from ctsieve.patients.guidelines import GUIDELINES
from ctsieve.patients.person import Person
from tests.patients.guidelines.observed import ball, course, exam

TYPES = ("ground-glass", "part-solid", "solid")
PATIENTS = 500


@dataclass(frozen=True)
class Drawn:
    """A nodule's mean diameter, type and solid part in each exam that shows it."""

    sizes: tuple
    height: float
    first: str

    def history(self, guideline, days):
        sizes = [ball(mm, type, min(solid, mm), self.height) for mm, type, solid in self.sizes]
        return course(guideline, sizes, days[-len(sizes) :], self.first)

    def ending(self, *last):
        return replace(self, sizes=(*self.sizes[:-1], last))


def drawn(rng, exams):
    mm, type = 3 * 13 ** rng.random(), rng.choice([*TYPES, "solid"])
    solid, sizes = rng.uniform(2, max(2, 0.8 * mm)), []
    for _ in range(count := rng.choice([exams, exams, 1])):
        sizes.append((mm, type, solid))
        mm, solid = mm * rng.choice([1, 1, rng.uniform(0.7, 1.3)]), solid * rng.uniform(0.9, 1.2)
        type = rng.choice([type, type, type, *TYPES])
    first = "baseline" if count == exams else "new"
    return Drawn(tuple(sizes), rng.choice([1, 1, rng.uniform(0.6, 2.5)]), first)


def larger(nodule, rng):
    """In the last exam, so a followed nodule is also faster."""
    mm, type, solid = nodule.sizes[-1]
    return [nodule.ending(mm * rng.uniform(1, 1.4), type, min(solid, mm))]


def taller(nodule, rng):
    is_first = len(nodule.sizes) == 1
    return [replace(nodule, height=nodule.height * rng.uniform(1, 2) ** is_first)]


def more_solid(nodule, rng):
    mm, type, solid = nodule.sizes[-1]
    return [nodule.ending(mm, type, solid + rng.uniform(0, 4))]


def denser(nodule, rng):
    mm, type, solid = nodule.sizes[-1]
    if len(nodule.sizes) == 1 or "solid" in (type, nodule.sizes[-2][1]):
        return [nodule]
    return [nodule.ending(mm, rng.choice(TYPES[TYPES.index(type) + 1 :]), solid)]


def further(nodule, rng):
    return [nodule, drawn(rng, len(nodule.sizes))]


def result(guideline, nodules, days, person):
    found = exam(guideline, *(each.history(guideline, days) for each in nodules), person=person)
    return found.exam.rank, found.exam.rule


@pytest.mark.parametrize("guideline", GUIDELINES)
@pytest.mark.parametrize("worsened", [larger, taller, more_solid, denser, further])
def test_worse_never_scores_lower(guideline, worsened):
    rng, raised = random.Random(f"{guideline} {worsened.__name__}"), 0
    for _ in range(PATIENTS):
        days = [0]
        for _ in range(rng.choice([0, 1, 1, 2])):
            days.append(days[-1] + rng.choice([45, 91, 182, 365, 730]))
        first, *rest = (drawn(rng, len(days)) for _ in range(rng.choice([1, 1, 2, 3])))
        person = Person(62, True, False, False, rng.choice([None, True, False]), False)
        before, rule = result(guideline, [first, *rest], days, person)
        worse = worsened(first, rng)
        after, new_rule = result(guideline, [*worse, *rest], days, person)
        by_count = guideline == "bts" and worsened is further and "Brock" in rule
        assert after >= before or by_count, (days, first, worse, rest, rule, new_rule)
        raised += after > before
    assert raised  # or the change would test nothing
