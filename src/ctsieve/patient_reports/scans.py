"""One patient's scans in a worker: read when needed, and only a few kept in memory."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, lru_cache, partial

import numpy as np

from ctsieve.batch.run import Run
from ctsieve.core.errors import InputError
from ctsieve.core.identity import Identity
from ctsieve.core.scan import Floats, Scan
from ctsieve.measure.measurement import Measurement
from ctsieve.model.detector import Model
from ctsieve.patients.chest import in_one_place
from ctsieve.patients.exams import Exam, Patient, in_order, one_visit
from ctsieve.patients.notes import Note, Topic
from ctsieve.patients.visits import Visit
from ctsieve.verdicts import Verdicts
from ctsieve.verdicts.runs import reviewed_findings

SCANS_IN_MEMORY = 3
SAME_FINDING_MM = 10.0  # beyond its radius, in another series of the exam


class ScanNote(Topic):
    NO_PATIENT = "The scan has no patient id, or only a placeholder, so it stands alone."
    AFRESH = "The run was made with another model, so its nodules were measured again."
    UNREADABLE = (
        "The scan has been moved or changed since the run, so it was compared with no other."
    )
    FAILED = "The scan failed: {reason}"
    REPORT_FAILED = "This patient's report failed: {reason}"
    NOT_MEASURED = "This exam is measured on {best}."
    STATUS = "{reason}"
    FLAGGED_ELSEWHERE = (
        "A finding of {size_mm:.1f} mm at LPS ({place}) is flagged only in this exam's scan "
        "{scan}. Accept it in {best} to have it count."
    )
    ACCEPTED_ELSEWHERE = (
        "A finding of {size_mm:.1f} mm at LPS ({place}) is accepted only in this exam's scan "
        "{scan}. Accept it in {best} to have it count."
    )


class PatientScans:
    """`unreadable` has the message for each scan that was needed and could not be read."""

    def __init__(self, run: Run, model: Model, verdicts: Verdicts | None) -> None:
        self._run, self._model, self._verdicts = run, model, verdicts
        self.afresh = run.model.hash != model.hash
        self.unreadable: dict[str, str] = {}
        self.read = lru_cache(SCANS_IN_MEMORY)(self._read)
        self.visit = cache(self._visit)

    def close(self) -> None:
        """The caches refer back to this object, so the voxels would wait for the collector."""
        self.read.cache_clear()
        self.visit.cache_clear()

    def has_result(self, scan: Identity) -> bool:
        return self._run.has_result(scan.source.id)

    def exams(self, patient: Patient) -> tuple[Exam, ...]:
        """Scans that share only a date are parted, unless their voxels show one acquisition."""
        exams: list[list[Identity]] = []
        for exam in patient.exams:
            groups: list[list[Identity]] = []
            for scan in exam.scans:
                if group := next((g for g in groups if self._together(g[0], scan)), None):
                    group.append(scan)
                else:
                    groups.append([scan])
            exams += groups
        return in_order(Exam(tuple(scans)) for scans in exams)

    def only_elsewhere(self, exam: Exam, counted_mm: list[Floats]) -> Iterator[Note]:
        """On each finding that only another scan of the exam flags."""
        best = self.visit(exam.best).findings
        judged_mm = [*counted_mm, *best.centres_mm[best.columns["verdict"] == "reject"]]
        for scan in filter(self.has_result, exam.scans[1:]):
            findings = self.visit(scan).findings
            for row in np.flatnonzero(findings.flagged):
                centre_mm, size_mm = findings.centres_mm[row], findings.diameters_mm[row]
                reach_mm = SAME_FINDING_MM + np.nan_to_num(size_mm) / 2
                accepted = findings.columns["verdict"][row] == "accept"
                known_mm = counted_mm if accepted else judged_mm
                if all(np.linalg.norm(centre_mm - other) > reach_mm for other in known_mm):
                    place = ", ".join(f"{value:.0f}" for value in centre_mm)
                    topic = ScanNote.ACCEPTED_ELSEWHERE if accepted else ScanNote.FLAGGED_ELSEWHERE
                    yield topic.note(
                        size_mm=size_mm, place=place, scan=scan.source.id, best=exam.scan_id
                    )

    def _together(self, a: Identity, b: Identity) -> bool:
        if one_visit(a, b) or not (self.has_result(a) and self.has_result(b)):
            return True
        if self.read(a.source.id) is None or self.read(b.source.id) is None:
            return False
        first, second = self.visit(a).chest, self.visit(b).chest
        return first is None or second is None or in_one_place(first, second)

    def _read(self, scan_id: str) -> Scan | None:
        try:
            return None if scan_id in self.unreadable else self._run.read_scan(scan_id)
        except (InputError, OSError) as error:
            self.unreadable[scan_id] = str(error)
            return None

    def _visit(self, scan: Identity) -> Visit:
        return Visit(
            scan.date,
            reviewed_findings(self._run, scan.source.id, self._verdicts),
            partial(self.read, scan.source.id),
            self._measure,
            scan.slice_thickness_mm or 0.0,
            scan.kernel,
            self.afresh,
        )

    def _measure(self, scan: Scan, centre_mm: Floats, diameter_mm: float) -> Measurement:
        if not scan.contains(centre_mm):
            return Measurement()
        return self._model.measure(scan, [centre_mm], diameter_mm)[0]
