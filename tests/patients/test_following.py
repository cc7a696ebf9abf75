"""The findings are set by hand, so nothing here depends on the detector."""

import datetime
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from ctsieve import load_model
from ctsieve.core.findings import Findings
from ctsieve.core.marks import Marks
from ctsieve.core.scan import AIR_HU
from ctsieve.patients.assessment import assess_exam
from ctsieve.patients.following import follow
from ctsieve.patients.guidelines.lung_rads import LUNG_RADS
from ctsieve.patients.notes import sentences
from ctsieve.patients.pairs import Pair
from ctsieve.patients.person import Person
from ctsieve.patients.visits import Visit
from tests.patients.chests import STILL, Pose, above, exam

POSES = STILL, Pose((20, -70, 300), 30, 5), Pose((-15, 40, -90), -15, -4)
model = cache(load_model)


def measure(scan, centre_mm, diameter_mm):
    return model().measure(scan, [centre_mm], diameter_mm)[0]


def visit(number, nodules, *, missed=(), faint=(), rejected=(), edit=None, person=0, day=None):
    """`missed` nodules have no finding, and `faint` ones a finding below the threshold."""
    scan = exam(f"exam {number}", nodules, POSES[number], person=person)
    scan = edit(scan) if edit else scan
    listed = [site for site in nodules if site not in missed]
    marks = Marks.of(
        scan.id,
        [POSES[number].place(site, person) for site in listed],
        diameters_mm=[np.ravel(nodules[site])[0] for site in listed],
        columns={
            "flagged": np.array([site not in (*faint, *rejected) for site in listed], bool),
            "verdict": ["reject" if site in rejected else "" for site in listed],
        },
    )
    date = datetime.date(2020, 1, 1) + datetime.timedelta(182 * number if day is None else day)
    return Visit(date, Findings(**vars(marks)), lambda: scan, measure)


def stories(course):
    return {n.id: {s.visit: s.change.kind for s in n.sightings} for n in course.nodules}


def exams(visits, course):
    return [assess_exam(visits, course, n, LUNG_RADS, Person()).exam for n in range(len(visits))]


@pytest.fixture(scope="module")
def three():
    visits = [
        visit(0, {0: 7, 1: 8, 2: 12, 3: 7, 5: 7, 6: 9, 7: 10}, missed=[5], faint=[6]),
        visit(1, {0: 7, 1: 11, 2: 8, 4: 7, 5: 7, 6: 9, 7: 11.1}, missed=[0]),
        visit(2, {0: 7, 1: 11, 2: 8, 3: 7, 4: 7, 5: 7, 6: 9, 7: 12.2}, faint=[4], rejected=[5]),
    ]
    return visits, follow(visits, LUNG_RADS.step)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("N1", ["baseline", "stable", "stable"]),  # missed in the second exam, and not gone
        ("N2", ["baseline", "growing", "stable"]),
        ("N3", ["baseline", "shrinking", "stable"]),
        ("N4", ["baseline", "gone", "new"]),
        ("N5", ["baseline", "possibly growing", "growing"]),  # two small steps
        ("N6", [None, "new", "stable"]),
        ("N7", ["baseline", "stable", "rejected"]),  # missed in the first exam, and not new
        ("N8", ["baseline", "stable", "stable"]),  # below the threshold there
    ],
)
def test_each_nodule_keeps_its_id_and_has_its_story(three, name, words):
    assert stories(three[1])[name] == {n: word for n, word in enumerate(words) if word}
    assert len(three[1].nodules) == 8


def test_what_counts(three):
    counted = {n.id: [s.counted for s in n.sightings] for n in three[1].nodules}
    assert counted["N1"] == [True, True, True]
    assert counted["N6"] == [True, True]
    assert counted["N7"] == [False, True, False]
    assert "N7 can be seen here too" in sentences(exams(*three)[0].notes)


def test_a_gone_nodule_has_its_place_and_gradual_growth_its_exam(three):
    gone, gradual = three[1].nodules[3].sightings[1], three[1].nodules[4].sightings[2]
    assert np.linalg.norm(gone.lesion.centre_mm - POSES[1].place(3)) < 2.5
    new = three[1].nodules[5].before
    assert np.linalg.norm(new.lesion.centre_mm - POSES[new.visit].place(4)) < 2.5
    assert (gradual.change.since, gradual.change.days) == (0, 364)


def test_an_outline_that_slips_is_no_growth(three):
    visits, course = three
    before, after = (s.lesion for s in course.nodules[7].sightings[:2])
    size = replace(after.size, volume_mm3=2 * after.size.volume_mm3, mean_axis_mm=12)
    change = Pair(*visits[:2]).change(before, replace(after, size=size), LUNG_RADS.step)
    assert change.kind == "not comparable"


def cut(scan):
    return above(scan, POSES[1].place(7)[2] + 15)


def padded(scan):
    """As outside a round field of view."""
    hu, (_, _, column) = scan.hu.copy(), scan.to_index(POSES[1].place(7)).astype(int)
    hu[:, :, column - 8 : column + 9] = AIR_HU
    return replace(scan, hu=hu)


@pytest.mark.parametrize("edit", [cut, padded])
def test_a_place_that_is_not_covered_is_neither_gone_nor_clear(edit):
    visits = [visit(0, {7: 9}), visit(1, {}, edit=edit), visit(2, {7: 12})]
    course = follow(visits, LUNG_RADS.step)
    assert stories(course) == {"N1": {0: "baseline", 1: "not comparable", 2: "growing"}}
    assert [each.category for each in exams(visits, course)] == ["4A", "0", "4B"]


def test_a_nodule_where_the_earlier_exam_ends_is_not_new():
    visits = [visit(1, {}, edit=cut), visit(2, {7: 7})]
    assert stories(follow(visits, LUNG_RADS.step)) == {"N1": {1: "not comparable"}}


def test_a_strangers_exam_is_passed_over():
    visits = [visit(0, {1: 8}), visit(1, {2: 7}, person=1), visit(2, {1: 8})]
    course = follow(visits, LUNG_RADS.step)
    assert stories(course) == {"N1": {0: "baseline", 2: "stable"}, "N2": {1: "not comparable"}}
    assert "different people" in sentences(exams(visits, course)[1].for_human)


@pytest.fixture(scope="module")
def two():
    haze = (8, -520)
    visits = [
        visit(0, {0: haze, 1: haze, 2: 9, 3: 9, 4: 4, 6: (8, -580)}, faint=[6], rejected=[3]),
        visit(1, {0: 7.6, 1: haze, 2: 9, 3: 9, 5: 9, 6: 7.6}, rejected=[2, 5]),
    ]
    return visits, follow(visits, LUNG_RADS.step)


def test_ground_glass_that_turns_solid_is_growing(two):
    assert stories(two[1])["N1"] == {0: "baseline", 1: "growing"}
    assert stories(two[1])["N6"] == {0: "baseline", 1: "growing"}  # seen only in hindsight
    assert [each.category for each in exams(*two)] == ["4A", "4B"]


def test_a_type_that_flips_is_no_growth(two):
    before, after = (s.lesion for s in two[1].nodules[1].sightings)
    flipped = replace(after, size=replace(after.size, type="solid"))
    assert Pair(*two[0]).change(before, flipped, LUNG_RADS.step).is_stable


def test_no_growth_rests_on_what_a_reader_rejected(two):
    assert stories(two[1])["N3"] == {0: "baseline", 1: "rejected"}
    assert stories(two[1])["N5"] == {0: "rejected", 1: "not comparable"}
    changes = [s.change for index in (2, 4) for s in two[1].nodules[index].sightings]
    assert all(np.isnan(change.volume_percent) for change in changes)


def test_a_rejection_never_makes_an_exam_incomplete():
    """The small nodule's place is not covered, and the only other finding is rejected."""
    visits = [visit(0, {1: 9, 7: 4}), visit(1, {1: 9}, rejected=[1], edit=padded)]
    assert exams(visits, follow(visits, LUNG_RADS.step))[1].category == "2"


def test_metal_raises_no_category():
    visits = [visit(0, {}), visit(1, {2: (5, 3071)})]
    course = follow(visits, LUNG_RADS.step)
    assert [s.lesion.size.type for s in course.nodules[0].sightings] == ["metal"]
    assert exams(visits, course)[1].category == "1"


def test_nothing_changes_within_a_day_or_without_a_date():
    first, second = visit(0, {0: 7, 1: 8, 3: 7}), visit(1, {0: 7, 1: 11, 4: 7}, day=0)
    words = [story[1] for story in stories(follow([first, second], LUNG_RADS.step)).values()]
    assert words == ["stable", *["not comparable"] * 3]
    undated = stories(follow([first, replace(second, date=None)], LUNG_RADS.step))
    assert {story[1] for story in undated.values() if 1 in story} == {"not comparable"}


def test_a_rough_candidate_does_not_change_what_is_measured_at_a_place():
    first, without = visit(0, {1: 8}), visit(1, {1: 8}, missed=[1])
    rough = visit(1, {1: 8}, faint=[1])
    rough.findings.centres_mm[:] += 1.2
    rough.findings.diameters_mm[:] = 14
    plain, beside = (
        Pair(first, later).look(first.lesion(0), forward=True, taken=()).lesion
        for later in (without, rough)
    )
    assert (beside.row, beside.size.volume_mm3) == (0, plain.size.volume_mm3)


def test_a_solid_part_has_a_long_axis_unless_a_reader_gave_the_sizes():
    only = visit(0, {1: 10})
    typed = replace(only.lesion(0), size=replace(only.lesion(0).size, type="part-solid"))
    assert only.solid_long_mm(typed) == pytest.approx(10, abs=1.5)
    only.findings.columns["corrected"] = np.array([True])
    assert only.solid_long_mm(typed) == 0
