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
