from dataclasses import replace
from datetime import date
from functools import cache

import numpy as np
import pytest
from scipy import ndimage

from ctsieve.candidates.regions import known_region
from ctsieve.geometry.resampling import resampled
from ctsieve.patients.acquisitions import one_acquisition, regrouped
from ctsieve.patients.chest import chest_of
from tests.patients.chests import Pose, above, exam, sites
from tests.patients.test_exams import scan


def sharpened(source):
    hu = source.hu.astype(np.float32)
    return replace(source, hu=(2 * hu - ndimage.gaussian_filter(hu, (0, 1, 1))).astype(np.int16))


@cache
def chest(name):
    scans = {
        "first": lambda: exam("first", {1: 7}),
        "sharp": lambda: sharpened(exam("first", {1: 7})),
        "thick": lambda: exam("first", {1: 7}, slice_mm=5),
        "moved": lambda: exam("moved", {1: 7}, Pose((1.5, 0, 0))),
        "grown": lambda: exam("grown", {1: 8.5}),
        "deeper": lambda: exam("deeper", {1: 7}, Pose(breath_mm=40)),
    }
    return chest_of(scans[name]())


@pytest.mark.parametrize(
    ("other", "expected"), [("sharp", True), ("thick", True), ("moved", False), ("grown", False)]
)
def test_only_a_reconstruction_shows_one_acquisition(other, expected):
    assert one_acquisition(chest("first"), chest(other)) == expected


def grouped(*scans):
    statuses = {each.source.id: "ok" for each in scans}
    found = regrouped(scans, statuses, lambda each: chest(each.source.id))
    return [(each.date.year, [s.source.id for s in each.scans]) for each in found]


def test_one_acquisition_is_one_exam_whatever_its_dates_and_studies():
    days = [date(year, 1, 2) for year in (2020, 2021, 2022)]
    scans = (
        scan("thick", study="1", day=days[0], slice_thickness_mm=5),
        scan("sharp", study="2", day=days[1], slice_thickness_mm=1),
        scan("moved", study="2", day=days[2]),
    )
    assert grouped(*scans) == [(2020, ["sharp", "thick"]), (2022, ["moved"])]


def test_the_fullest_breath_is_measured():
    shallow = scan("first", study="1", slice_thickness_mm=1)
    full = scan("deeper", study="1", slice_thickness_mm=2)
    assert grouped(shallow, full) == [(2020, ["deeper", "first"])]


def test_a_chest_is_the_same_after_a_model_has_searched_its_scan():
    searched = exam("first", {1: 7})
    known_region(searched, "lung", coarse=resampled(above(searched, sites()[7, 2]), 2.5))
    assert np.array_equal(chest_of(searched).fine.lung, chest("first").fine.lung)
