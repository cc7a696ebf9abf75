"""The shared tool's awkward exports, made from two real scans, have their listed outcomes."""

import importlib.util
import json
from pathlib import Path

import numpy as np
import pytest

from ctsieve import read_scan
from ctsieve.batch.export import export_run
from tests.batch.builders import statuses

pytestmark = pytest.mark.usefixtures("read")


@pytest.fixture(scope="module", params=["LIDC-IDRI-0023", "QIN-LSC-0014"])
def source(request, shared):
    """The tool, and a scan for it with every third row and column, which is quicker."""
    spec = importlib.util.spec_from_file_location("tool", shared / "tools/make_awkward_cases.py")
    tool = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(tool)
    scan = read_scan(shared / f"data/scans/{request.param}.zip")
    spacing_mm = scan.spacing_mm[::-1] * (3, 3, 1)
    return tool, tool.Scan(np.array(scan.hu[:, ::3, ::3]), scan.affine[:3, 3], spacing_mm)


@pytest.fixture
def detected(source, ctsieve, tmp_path, monkeypatch):
    def run(case, *options):
        tool, scan = source
        monkeypatch.chdir(tmp_path)
        if not Path("input").exists():
            Path("input").mkdir()
            getattr(tool, case)(scan, Path("input"))
        ran = ctsieve("detect input -o run", *options)
        return ran, json.loads(Path("run/run.json").read_text())["scans"]

    return run


def test_projections_in_export(detected):
    ran, scans = detected("projections_in_export")
    assert ran.status == 0 and len(scans) == 1 and "MIP" in ran.err


def test_series_uid_per_slice(detected):
    ran, _ = detected("series_uid_per_slice")
    assert ran.status == 1 and "has its own series UID" in ran.errors[0]
    assert list(statuses(Path("run")).values()).count("failed") == 1


def test_sop_class_hashed(detected):
    assert detected("sop_class_hashed")[0].status == 0
    hashed, usual = export_run("run", to="dicom-sr", output="reports")
    assert "SOP class" in hashed.error and "\n" not in hashed.error and usual.path.is_file()


def test_patients_in_archives(detected):
    ran, scans = detected("patients_in_archives")
    assert ran.status == 0 and len(scans) == 3
    assert len({(scan["status"], scan["findings"]) for scan in scans}) == 1


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("identity_affine", "identity affine"),
        ("lps_array_labelled_ras", "spine lies in front"),
        ("clipped_at_minus_500", "below -500 HU"),
    ],
)
def test_volumes_that_went_through_an_array(detected, case, words):
    ran, (scan,) = detected(case)
    assert ran.status == 0 and scan["status"] == "limited"
    assert words in " ".join(scan["reasons"]) and words in ran.err and "warning" in ran.err
    if case == "lps_array_labelled_ras":
        ran, (scan,) = detected(case, "--trust-header")
        assert words not in " ".join(scan["reasons"]) + ran.err
