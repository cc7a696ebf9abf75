"""What the page is told of a run's scans: at once their findings, and later whose they are."""

from __future__ import annotations

from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ctsieve.batch.run import Run
from ctsieve.patient_reports.roster import run_patients
from ctsieve.reports.review.page import ReportEntry, described_run, described_scan


def run_description(run: Run) -> dict[str, Any]:
    """This page is private, so a failed scan's reason may name its path."""
    failures = run.failures

    def entry(scan: dict[str, Any]) -> ReportEntry:
        name = scan["id"]
        if name in failures:
            return ReportEntry(name, "failed", [failures[name].message])
        review = run.store.review_path(run.result_name(name))
        return ReportEntry(name, scan["status"], scan["reasons"], review, run.scan_key(name))

    return described_run(
        (described_scan(entry(scan), pictures=False) for scan in run.info["scans"]),
        run.info["task"],
        [SimpleNamespace(**point) for point in run.info["operating_points"]],
        run.info["options"]["fp_per_scan"],
    )


def exams_by_scan(run: Run, patients: Path | None) -> dict[str, dict[str, Any]]:
    """Each scan's patient and date, and the best scans of their earlier exams, latest first."""
    examined, described = set(run.scan_ids), {}
    for patient in run_patients(run, patients).patients:
        earlier: list[str] = []
        for exam in patient.exams:
            for scan in exam.scans:
                described[scan.source.id] = {
                    "patient": patient.id if patient.named else "",
                    "date": exam.date.isoformat() if exam.date else "",
                    "earlier": earlier if exam.date else [],
                }
            if exam.scan_id in examined:
                earlier = [exam.scan_id, *earlier]
    return described
