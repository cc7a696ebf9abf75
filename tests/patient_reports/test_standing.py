"""Which category is open for a patient, from rows alone."""

import pytest

from ctsieve.patient_reports.rows import from_version_1
from ctsieve.patient_reports.standing import Standing


def patient(*exams):
    """Each exam is its category, its nodules as (id, category, change, mm), and further cells."""
    rows, nodules = [], []
    for number, (category, own, *cells) in enumerate(exams, 1):
        where = {"patient_id": "P", "date": f"202{number}-01-31", "seriesuid": f"scan {number}"}
        row = {"exam": number, "measured": True, "status": "ok", "guideline": "Lung-RADS 2022"}
        rows.append(where | row | {"category": category} | dict(*cells))
        names = ("nodule_id", "category", "change", "mean_axis_mm")
        nodules += [where | dict(zip(names, nodule, strict=True)) for nodule in own]
    return Standing(*from_version_1(rows, nodules))


def final(category):
    return category, [], {"final_category": category, "category_by": "reader"}


MASS = "4B", [("N1", "4B", "baseline", 20)]
FAILED = "0", [], {"status": "failed"}


@pytest.mark.parametrize(
    ("exams", "category", "nodule", "recall", "due"),
    [
        ([MASS, FAILED], "4B", "N1", True, "2021-01-31"),
        ([MASS, ("0", [], {"status": "missing"})], "4B", "N1", True, "2021-01-31"),
        ([MASS, ("3", [("N2", "3", "not comparable", 7)])], "4B", "N1", True, "2021-01-31"),
        ([MASS, ("0", [("N1", None, "not comparable", None)])], "4B", "N1", True, "2021-01-31"),
        ([MASS, ("1", [("N1", None, "gone", None)])], "1", None, False, "2023-01-31"),
        ([MASS, ("1", [("N1", None, "rejected", 20)])], "1", None, False, "2023-01-31"),
        ([MASS, FAILED, final("2")], "2", None, False, "2024-01-31"),
        ([final("4B"), FAILED], "4B", None, True, "2021-01-31"),
        ([final("4B"), ("1", [])], "4B", None, True, "2021-01-31"),
        ([final("4X"), ("2", [("N1", "2", "stable", 7)])], "4X", "N1", True, "2021-01-31"),
        ([final("4B"), ("1", []), final("1")], "1", None, False, "2024-01-31"),
        ([final("3"), ("1", [])], "1", None, False, "2023-01-31"),
        ([("2", [("N1", "2", "baseline", 4)]), FAILED], "0", "N1", True, "2022-01-31"),
        ([("4A", [("N1", "4A", "baseline", 9)])], "4A", "N1", True, "2021-04-30"),
    ],
)
def test_a_category_is_open_until_an_exam_deals_with_it(exams, category, nodule, recall, due):
    row = patient(*exams).row()
    cells = [row[name] for name in ("open_category", "nodule_id", "recall", "due_date")]
    assert cells == [category, nodule, recall, due]
    assert row["latest_category"] == exams[-1][0]


def test_patients_are_ordered_by_category_growth_and_size():
    in_order = [
        patient(("4B", [("N1", "4B", "growing", 9)])),
        patient(("4B", [("N1", "4B", "baseline", 40)])),
        patient(MASS, FAILED),
        patient(("3", [("N1", "3", "baseline", 7)])),
        patient(FAILED),
        patient(("1", [])),
    ]
    assert sorted([*in_order[3:], *in_order[2::-1]], key=lambda each: each.sort_key) == in_order
