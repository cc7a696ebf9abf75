"""A command loads only the libraries that its work needs."""

import subprocess
import sys

import pytest

COMPARE = """
import ctsieve
marks = ctsieve.Marks.of("a", [(0, 0, 0), (50, 0, 0)], probabilities=(0.9, 0.5))
ctsieve.compare(marks, marks.take([1]), marks.take([0]), scans=["a"]).as_dict()
"""


@pytest.mark.parametrize(
    ("code", "unused"),
    [
        (COMPARE, {"matplotlib", "pydicom"}),
        ("import ctsieve.patient_reports.report", {"scipy.optimize", "scipy.interpolate"}),
        ("import ctsieve.patients.pairs", {"scipy.signal", "scipy.stats"}),
        ("import ctsieve.datasets.checks.wording", {"ctsieve.recipe"}),
        ("import ctsieve.study.scoring", {"torch"}),
        ("import ctsieve.exports.dicom.results", {"scipy"}),
    ],
    ids=["compare", "report", "registration", "check", "study-worker", "dicom-export"],
)
def test_slow_libraries_stay_unloaded(code, unused):
    program = f"{code}\nimport sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert not unused & set(loaded.stdout.decode().split())
