import shutil

import pytest

import ctsieve
from ctsieve.batch.detect import run_scans
from ctsieve.geometry.resampling import rescaled
from tests.dicom_files import make_uid, write_series
from tests.patients.chests import STILL, Pose, above, exam, sites

WHO = {"PatientID": "P/1 <b>", "PatientName": "Surname^Given", "PatientBirthDate": "19511224"}


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """One patient with two exams, of which the first has two reconstructions, and a failed third.

    Two more scans share a placeholder id, and one of those shows only half a chest.
    """
    folder = tmp_path_factory.mktemp("cohort")
    scans, first = folder / "scans", exam("first", {1: 10, 4: 10}, STILL)
    thick = rescaled(first, (3, 1.2, 1.2))
    study = {"StudyDate": "20220307", "StudyInstanceUID": make_uid("study"), **WHO}
    write_series(first, scans / "first", **study)
    write_series(ctsieve.Scan(thick.hu, thick.affine, "thick"), scans / "thick", **study)
    write_series(
        exam("second", {1: 10, 4: 14}, Pose((12, -80, 300), 25, 4)),
        scans / "2",
        StudyDate="20220912",
        **WHO,
    )
    broken = write_series(exam("broken", {}), scans / "broken", StudyDate="20230301", **WHO)
    for number in range(50, 60):
        (broken / f"{number:04d}.dcm").unlink()
    write_series(exam("clear", {}), scans / "clear", PatientID="ANONYMOUS")
    write_series(above(exam("half", {}), sites()[4, 2]), scans / "half", PatientID="ANONYMOUS")
    run_scans([scans], folder / "run")
    return folder / "run"


@pytest.fixture(scope="session")
def report(run, tmp_path_factory):
    def contents():
        return {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}

    before = contents()
    result = ctsieve.report(run, tmp_path_factory.mktemp("report"), dicom_sr=True)
    assert contents() == before
    assert result.problems == ()
    return result


@pytest.fixture
def copy(report, tmp_path):
    return shutil.copytree(report.folder, tmp_path / "report")
