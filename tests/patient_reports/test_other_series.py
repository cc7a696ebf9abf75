import ctsieve
from ctsieve.batch.detect import run_scans
from ctsieve.geometry.resampling import rescaled
from tests.dicom_files import make_uid, write_series
from tests.patients.chests import STILL, exam


def test_a_large_nodule_on_only_the_thick_series_leaves_the_exam_open(tmp_path):
    study = {"StudyDate": "20220307", "StudyInstanceUID": make_uid("study"), "PatientID": "P1"}
    thick = rescaled(exam("thick", {4: 20}, STILL), (3, 1.2, 1.2))
    write_series(exam("thin", {}, STILL), tmp_path / "scans/thin", **study)
    write_series(ctsieve.Scan(thick.hu, thick.affine, "thick"), tmp_path / "scans/thick", **study)
    run_scans([tmp_path / "scans"], tmp_path / "run")
    rows = ctsieve.report(tmp_path / "run", tmp_path / "report").exams
    (measured,) = [row for row in rows if row["measured"]]
    assert (measured["status"], measured["nodules"], measured["category"]) == ("ok", 0, "0")
    assert "only" in measured["rule"]
