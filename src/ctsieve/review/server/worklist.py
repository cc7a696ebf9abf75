"""What the page is told of a run's scans: at once their findings, and later whose they are."""

from __future__ import annotations

import threading
from pathlib import Path
from typing import Any

from ctsieve.batch.record import ScanEntry
from ctsieve.batch.run import Run
from ctsieve.core.errors import CtsieveError
from ctsieve.patient_reports.cohort import run_patients
from ctsieve.review.page.template import ReportEntry, described_run, described_scan

WAIT_SECONDS = 1.0


def run_description(run: Run) -> dict[str, Any]:
    """This page is private, so a failed scan's reason may name its path."""
    failures = run.failures

    def entry(scan: ScanEntry) -> ReportEntry:
        name = scan.id
        if name in failures:
            return ReportEntry(name, "failed", [failures[name].message])
        review = run.store.review_path(run.result_name(name))
        return ReportEntry(name, scan.status, scan.reasons, review, run.scan_key(name))

    return described_run(
        (described_scan(entry(scan), pictures=False) for scan in run.scans.values()),
        run.task,
        run.operating_points,
        run.fp_per_scan,
        run.model,
    )


class Exams:
    """Whose the scans are: at once what tables say, and later what their headers do.

    A data set does not list its scans' files, so their headers can take minutes to find.
    """

    def __init__(self, run: Run, patients: Path | None) -> None:
        self._run, self._patients, self._asked = run, patients, threading.Lock()
        self._known: dict[str, Any] = {"scans": {}, "complete": False}
        self._reader = threading.Thread(target=self._read, daemon=True)
        if patients is not None:  # so that a fault in the table stops the command
            run_patients(run, patients, headers=False)

    def known(self) -> dict[str, Any]:
        """What is known by now. The first call starts the reading."""
        with self._asked:
            if self._reader.ident is None:
                self._reader.start()
        self._reader.join(WAIT_SECONDS)
        return self._known

    def _read(self) -> None:
        try:
            for headers in (False, True):
                scans = _exams_by_scan(self._run, self._patients, headers=headers)
                self._known = {"scans": scans, "complete": headers}
        except (CtsieveError, OSError) as error:
            self._known = self._known | {"complete": True, "fault": str(error)}


def _exams_by_scan(run: Run, patients: Path | None, *, headers: bool) -> dict[str, dict[str, Any]]:
    """Each scan's patient and date, and the best scans of their earlier exams, latest first."""
    examined, described = set(run.scan_ids), {}
    for patient in run_patients(run, patients, headers=headers).patients:
        earlier: list[str] = []
        for exam in patient.exams:
            for scan in exam.scans:
                described[scan.source.id] = {
                    "patient": patient.id if patient.named else "",
                    "date": exam.date.isoformat() if exam.date else "",
                    "earlier": earlier if exam.date and headers else [],
                }
            if exam.scan_id in examined:
                earlier = [exam.scan_id, *earlier]
    return described
