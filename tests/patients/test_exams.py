from datetime import date, time
from pathlib import Path

import pytest

from ctsieve.core.dataset import ScanSource
from ctsieve.core.identity import Identity
from ctsieve.patients.exams import is_placeholder, patients_of

DAY, NEXT = date(2020, 5, 1), date(2021, 5, 1)


def scan(name, patient="P", study="", day=DAY, **more):
    return Identity(ScanSource(name, Path(name)), patient, study, day, **more)


def exams(*scans, **statuses):
    patients = patients_of(scans, {s.source.id: "ok" for s in scans} | statuses)
    return {p.id: [[s.source.id for s in exam.scans] for exam in p.exams] for p in patients}


@pytest.mark.parametrize(
    "text", ["", " ", "-", "0", "0000", "ANONYMOUS", "Anon", "No ID", "N/A", "Patient ID", "123456"]
)
def test_placeholders(text):
    assert is_placeholder(text)


@pytest.mark.parametrize("text", ["1", "ANON-17", "Patient 3", "007", "LIDC-IDRI-0001", "Nadia"])
def test_real_ids(text):
    assert not is_placeholder(text)


def test_a_table_may_number_its_patients_from_zero():
    assert not is_placeholder("0", typed=True)
    assert is_placeholder("unknown", typed=True)
    assert is_placeholder("#REF!", typed=True)


def test_exams_are_in_order_of_date_and_undated_ones_stand_alone():
    scans = scan("a", day=None), scan("b", day=NEXT), scan("c"), scan("d", day=None)
    assert exams(*scans) == {"P": [["c"], ["b"], ["a"], ["d"]]}


def test_the_thinnest_whole_reconstruction_is_measured():
    scans = [scan(n, study="1", slice_thickness_mm=t) for n, t in (("a", 5), ("b", 1), ("c", 0.5))]
    assert exams(*scans) == {"P": [["c", "b", "a"]]}
    assert exams(*scans, c="limited", b="failed") == {"P": [["a", "c", "b"]]}


def test_two_studies_of_one_day_are_one_exam_only_if_acquired_together():
    together = {"time": time(9), "frame_of_reference_uid": "7"}
    assert exams(scan("a", study="1"), scan("b", study="2")) == {"P": [["a"], ["b"]]}
    both = scan("a", study="1", **together), scan("b", study="2", **together)
    assert exams(*both) == {"P": [["a", "b"]]}


def test_a_scan_without_a_patient_joins_nobody_who_shares_its_name():
    assert exams(scan("P", patient=""), scan("b")) == {"P (scan)": [["P"]], "P": [["b"]]}


@pytest.mark.parametrize(
    ("worse", "better"),
    [
        ({"slice_thickness_mm": 5}, {"slice_thickness_mm": 1, "is_derived": True}),
        ({"slice_thickness_mm": 1, "is_conventional": False}, {"slice_thickness_mm": 2}),
        ({"slice_thickness_mm": 1, "is_axial": False}, {"slice_thickness_mm": 2}),
        ({"series_number": 3}, {"series_number": 2}),
    ],
)
def test_which_series_is_measured_never_depends_on_its_id(worse, better):
    for first, second in ("ab", "ba"):
        scans = scan(first, study="1", **worse), scan(second, study="1", **better)
        assert exams(*scans) == {"P": [[second, first]]}


@pytest.mark.parametrize(
    ("field", "values", "ids"),
    [
        ("issuer", ("NORTH", "SOUTH"), ["P (NORTH)", "P (SOUTH)"]),
        ("female", (True, False), ["P (1)", "P (2)"]),
        ("birth_date", (date(1950, 1, 1), date(1970, 1, 1)), ["P (1)", "P (2)"]),
    ],
)
def test_two_people_under_one_id_are_parted_and_a_blank_parts_nobody(field, values, ids):
    first, second = scan("a", **{field: values[0]}), scan("b", day=NEXT, **{field: values[1]})
    assert exams(first, second) == {ids[0]: [["a"]], ids[1]: [["b"]]}
    assert exams(first, scan("b", day=NEXT)) == {"P": [["a"], ["b"]]}
    (joined,) = patients_of([first, second], {"a": "ok", "b": "ok"}, vouched={"P"})
    assert len(joined.notes) == (field != "issuer")


def test_a_scan_that_could_be_either_persons_goes_by_its_study_or_stands_alone():
    known = scan("a", study="1", female=True), scan("b", study="2", day=NEXT, female=False)
    assert exams(*known, scan("c", study="2", day=NEXT))["P (2)"] == [["b", "c"]]
    assert len(exams(*known, scan("c", study="3", day=NEXT))) == 3


@pytest.mark.parametrize(
    ("ids", "are_alike"),
    [
        *((pair, True) for pair in (("0017", "17"), ("ab12", "AB12"), ("P-017", "P17"))),
        *((pair, True) for pair in (("12-034", "12034"), ("1-02", "1-2"))),
        *((pair, False) for pair in (("17", "170"), ("107", "17"), ("A17", "B17"))),
    ],
)
def test_ids_that_look_alike_are_named_and_never_joined(ids, are_alike):
    found = patients_of([scan(name, name) for name in ids], dict.fromkeys(ids, "ok"))
    named = [all(repr(name) in str(p.notes) for name in ids) for p in found]
    assert named == [are_alike] * 2
