"""An id of a run folder belongs to one scan."""

import json
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from ctsieve.batch.run import open_run
from tests.batch.builders import write_chest

pytestmark = pytest.mark.usefixtures("read", "nodules")
PUBLIC = ("findings.csv", "run.json", "report.html")


@pytest.fixture
def patients(nodules):
    return [write_chest(Path(name, "ct.nii"), seed) for seed, name in enumerate(("Doe", "Roe"))]


def public_files():
    return [Path("run", name).read_bytes() for name in PUBLIC]


@pytest.mark.parametrize("meanwhile", ["nothing", "other scans", "first release"])
def test_another_patient_does_not_take_over_an_id(ctsieve, patients, meanwhile):
    ctsieve("detect Doe -o run")
    if meanwhile == "other scans":
        ctsieve("detect scans -o run")
    elif meanwhile == "first release":
        index = json.loads(Path("run/ctsieve-work/index.json").read_text())
        del index["owners"]
        Path("run/ctsieve-work/index.json").write_text(json.dumps(index))
    before = public_files()
    ran = ctsieve("detect Roe -o run")
    assert ran.status == 1 and "ct belongs to another scan" in ran.errors[0]
    assert "Doe/ct.nii" in ran.errors[0] and public_files() == before
    assert ctsieve("detect Doe Roe -o run").status == 0
    run = open_run("run")
    found = [run.findings(scan_id).centres_mm[0].tolist() for scan_id in run.scan_ids]
    np.testing.assert_allclose(sorted(found), sorted(map(list, patients)), atol=0.01)


def test_a_merge_does_not_either(ctsieve, patients):
    ctsieve("detect Doe -o run")
    ctsieve("detect Roe -o other")
    assert "belongs to another scan" in ctsieve("merge other -o run").errors[0]


def test_a_scan_that_is_moved_or_converted_keeps_its_id(ctsieve, patients):
    ctsieve("detect Doe -o run")
    Path("Doe").rename("moved")
    sitk.WriteImage(sitk.ReadImage("moved/ct.nii"), "ct.mha")
    for place in ("moved", "ct.mha"):
        ran = ctsieve(f"detect {place} -o run")
        assert ran.status == 0 and "warning" not in ran.err


def test_a_scan_that_is_overwritten_gets_a_warning_and_another_key(ctsieve, patients):
    ctsieve("detect Doe -o run")
    key = open_run("run").scan_key("ct")
    Path("Roe/ct.nii").replace("Doe/ct.nii")
    assert "has changed since the run" in ctsieve("detect Doe -o run").err
    assert open_run("run").scan_key("ct") != key
