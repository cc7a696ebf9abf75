import ctsieve
from ctsieve.batch.run import open_run
from tests.compatibility.test_version_1 import home  # noqa: F401


def test_a_run_without_the_newer_columns_is_reported(home):  # noqa: F811
    run = open_run(home / "dicom-run")
    flagged = sum(run.findings(scan_id).flagged.sum() for scan_id in run.scan_ids)
    report = ctsieve.report(run.folder, home / "report", dicom_sr=True)
    assert report.problems == ()
    assert len(report.nodules) == flagged > 0
    assert all(row["image_number"] and row["category"] for row in report.nodules)
