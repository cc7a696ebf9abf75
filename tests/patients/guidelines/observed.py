"""Nodules as the guidelines get them."""

import datetime
import math

from ctsieve.measure.measurement import Measurement
from ctsieve.patients.growth import Change, ChangeKind
from ctsieve.patients.guidelines.terms import Observed


def seen(mean_mm, type="solid", change="baseline", day=0, solid_mm=math.nan, **changed):
    size = Measurement(mean_axis_mm=mean_mm, long_axis_mm=mean_mm, solid_mm=solid_mm, type=type)
    date = datetime.date(2020, 1, 1) + datetime.timedelta(day)
    return Observed(date, size, Change(ChangeKind(change), **changed))
