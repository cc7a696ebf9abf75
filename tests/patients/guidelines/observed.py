"""Nodules as the guidelines get them."""

import datetime
import math

from ctsieve.measure.measurement import Measurement
from ctsieve.patients.categories import Circumstances, assess_nodules
from ctsieve.patients.growth import Change, ChangeKind, Conditions, change_between
from ctsieve.patients.guidelines import GUIDELINES
from ctsieve.patients.guidelines.terms import Observed
from ctsieve.patients.person import Person
from ctsieve.verdicts.answers import NoduleAnswers

FIRST_DAY = datetime.date(2020, 1, 1)
ANYBODY = Person()


def seen(mean_mm, type="solid", change="baseline", day=0, solid_mm=math.nan, **more):
    """`more` are fields of the measurement, of the change or of the observation."""
    sizes, observed = (
        {name: more.pop(name) for name in list(more) if name in kind.__dataclass_fields__}
        for kind in (Measurement, Observed)
    )
    sizes = {"mean_axis_mm": mean_mm, "long_axis_mm": mean_mm, "pleura_mm": 20.0} | sizes
    size = Measurement(solid_mm=solid_mm, type=type, **sizes)
    date = FIRST_DAY + datetime.timedelta(day)
    return Observed(date, size, Change(ChangeKind(change), **more), **observed)


def said(**answers):
    return {"answers": NoduleAnswers(**answers)}


def ball(mean_mm, type="solid", solid_mm=0.0, height=1.0):
    """`height` is its length along the body, against its width."""
    volume_mm3 = math.pi / 6 * mean_mm**3 * height
    return Measurement(
        diameter_mm=mean_mm * height ** (1 / 3),
        long_axis_mm=mean_mm,
        mean_axis_mm=mean_mm,
        volume_mm3=volume_mm3,
        type=type,
        solid_mm={"solid": mean_mm, "ground-glass": 0.0}.get(type, solid_mm),
    )


def course(guideline, sizes, days, first="baseline"):
    """A nodule with these measurements on these days, and the changes that follow from them."""
    step, history = GUIDELINES[guideline].step, []
    for number, (size, day) in enumerate(zip(sizes, days, strict=True)):
        change = Change(ChangeKind(first))
        if number:
            elapsed = day - days[number - 1]
            change = change_between(sizes[number - 1], size, elapsed, step, Conditions())
        history.append(Observed(FIRST_DAY + datetime.timedelta(day), size, change))
    return history


def exam(guideline, *histories, person=ANYBODY, **given):
    """The exam in which each history ends. Its nodules are N1, N2 and so on."""
    named = {f"N{number}": history for number, history in enumerate(histories, 1)}
    date = histories[0][-1].date if histories else FIRST_DAY
    return assess_nodules(named, GUIDELINES[guideline], person, Circumstances(date, **given))


def topics(result):
    return [note.topic.name for note in result.for_human]
