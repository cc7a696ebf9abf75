from dataclasses import replace
from pathlib import Path

import pytest

from ctsieve import InputError, evaluate
from ctsieve.assessment.readings import annotations_or_readings
from ctsieve.batch.run import open_run
from ctsieve.verdicts import Verdict
from ctsieve.verdicts.files import write_rows
from tests.batch.builders import write_chest

FILE = Path("run/verdicts/ann.csv")


@pytest.fixture
def rows(nodules, ctsieve, read):
    """Both nodules are accepted. Scan a is fully read, and has a lesion that the model missed."""
    ctsieve("detect scans -o run")
    run = open_run("run")
    a, b = (
        Verdict(name, tuple(centre), "accept", 12, reader="ann", scan_key=run.scan_key(name))
        for name, centre in nodules.items()
    )
    missed = replace(a, centre_mm=(-50, -30, -290), added=True)
    return [a, b, missed, replace(a, centre_mm=None, verdict="read")]


@pytest.mark.parametrize("given", ["run", "run/verdicts", FILE])
def test_only_fully_read_scans_are_a_reference(rows, given):
    write_rows(rows, FILE)
    (case,) = annotations_or_readings(given, "run").cases
    assert (case.id, case.fully_annotated, len(case.lesions)) == ("a", True, 2)
    assert annotations_or_readings("run/findings.csv", "run") == "run/findings.csv"


def test_an_added_lesion_is_a_miss_in_the_evaluation(rows):
    write_rows(rows, FILE)
    assert evaluate("run", "run/verdicts", resamples=0).cpm == 0.5


def test_a_reference_needs_a_full_reading_of_the_very_scan(rows, ctsieve):
    write_rows(rows[:-1], FILE)
    with pytest.raises(InputError, match="no scan is marked as fully read"):
        annotations_or_readings(FILE, "run")
    write_rows(rows, FILE)
    write_chest(Path("scans/a.nii"), seed=2)
    ctsieve("detect scans -o other")
    with pytest.raises(InputError, match="another scan"):
        annotations_or_readings(FILE, "other")
