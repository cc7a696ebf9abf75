"""What the page is told of a run's scans: at once their findings, and later whose they are."""

from __future__ import annotations

import threading
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from ctsieve.batch.folder import INDEX, INFO
from ctsieve.batch.record import ScanEntry
from ctsieve.batch.results import Failure
from ctsieve.batch.run import Run, open_run
from ctsieve.core.errors import CtsieveError
from ctsieve.patient_reports.cohort import run_patients
from ctsieve.review.page.template import ReportEntry, described_run, described_scan

WAIT_SECONDS = 1.0


class Worklist:
    """The run as the page lists it, which follows the run as it grows or is renewed.

    A scan goes by a number, which it keeps while its result stays the same. So a page that has not
    yet heard of a renewal is never given another result's pictures.
    """

    def __init__(self, run: Run, patients: Path | None = None) -> None:
        self._patients, self._turn = patients, threading.Lock()
        self._stamp = _stamp(run.folder)
        self._scans: dict[ReportEntry, dict[str, Any]] = {}
        self._ids: dict[int, str] = {}
        self._numbers = count()
        if patients is not None:  # so that a fault in the table stops the command
            run_patients(run, patients, headers=False)
        self._take(run, edition=0)

    def follow(self) -> None:
        """While a run is being written, the last finished one stays."""
        with self._turn, suppress(CtsieveError, OSError):
            if (stamp := _stamp(self.run.folder)) != self._stamp:
                self._take(open_run(self.run.folder), self.described["edition"] + 1)
                self._stamp = stamp

    def scan_id(self, number: int) -> str | None:
        return self._ids.get(number)

    def _take(self, run: Run, edition: int) -> None:
        exams, failures, scans = Exams(run, self._patients), run.failures, {}
        for scan in run.scans.values():
            entry = _entry(run, scan, failures)
            scans[entry] = self._scans.get(entry) or described_scan(entry, pictures=False)
        described = described_run(
            scans.values(), run.task, run.operating_points, run.fp_per_scan, run.model
        )
        for listed in (each for each in described["scans"] if "number" not in each):
            listed["number"] = next(self._numbers)
        self.run, self.exams, self._scans = run, exams, scans
        self._ids = {listed["number"]: listed["id"] for listed in described["scans"]}
        self.described: dict[str, Any] = described | {"served": True, "edition": edition}


def _entry(run: Run, scan: ScanEntry, failures: dict[str, Failure]) -> ReportEntry:
    """This page is private, so a failed scan's reason may name its path."""
    if scan.id in failures:
        return ReportEntry(scan.id, "failed", (failures[scan.id].message,))
    review = run.store.review_path(run.result_name(scan.id))
    return ReportEntry(scan.id, scan.status, scan.reasons, review, run.scan_key(scan.id))


def _stamp(folder: Path) -> list[tuple[int, int]]:
    return [
        ((status := (folder / name).stat()).st_ino, status.st_mtime_ns) for name in (INFO, INDEX)
    ]


class Exams:
    """Whose the scans are: at once what tables say, and later what their headers do.

    A data set does not list its scans' files, so their headers can take minutes to find.
    """

    def __init__(self, run: Run, patients: Path | None) -> None:
        self._run, self._patients, self._asked = run, patients, threading.Lock()
        self._known: dict[str, Any] = {"scans": {}, "complete": False}
        self._reader = threading.Thread(target=self._read, daemon=True)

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
