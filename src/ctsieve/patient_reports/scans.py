"""One patient's scans in a worker: read when needed, and only a few kept in memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial

from ctsieve.batch.run import Run
from ctsieve.core.errors import InputError
from ctsieve.core.findings import Findings
from ctsieve.core.identity import Identity
from ctsieve.core.scan import Floats, Scan
from ctsieve.measure.measurement import Measurement
from ctsieve.model.detector import Model
from ctsieve.patients.chest import Chest, chest_of
from ctsieve.patients.exams import Exam
from ctsieve.patients.visits import Visit
from ctsieve.verdicts import Verdict, Verdicts
from ctsieve.verdicts.findings import judged_findings
from ctsieve.verdicts.runs import exam_answers, verdicts_on
from ctsieve.version import __version__

SCANS_IN_MEMORY = 3


class PatientScans:
    """`unreadable` has the message for each scan that was needed and could not be read.

    With a `threshold`, findings are flagged from that probability on, whatever the run's was.
    """

    def __init__(
        self, run: Run, model: Model, verdicts: Verdicts | None, threshold: float | None = None
    ) -> None:
        self.run, self._model, self._verdicts, self._threshold = run, model, verdicts, threshold
        self.afresh = run.model.hash != model.hash or run.version != __version__
        self.unreadable: dict[str, str] = {}
        self.read = lru_cache(SCANS_IN_MEMORY)(self._read)
        self.chest = cache(self._chest)
        self.detected = cache(self._detected)
        self.verdicts = cache(self._verdicts_on)

    def close(self) -> None:
        """The caches refer back to this object, so the voxels would wait for the collector."""
        for cached in (self.read, self.chest, self.detected, self.verdicts):
            cached.cache_clear()

    def has_result(self, scan: Identity) -> bool:
        return self.run.has_result(scan.source.id)

    def visit(self, exam: Exam, scan: Identity, verdicts: Sequence[Verdict]) -> Visit:
        """An exam as one of its scans shows it, after these verdicts."""
        examined = [each.source.id for each in exam.scans if self.has_result(each)]
        return Visit(
            exam.date,
            judged_findings(self.detected(scan.source.id), verdicts),
            partial(self.read, scan.source.id),
            self._measure,
            scan.slice_thickness_mm or 0.0,
            scan.kernel,
            self.afresh,
            exam_answers(self.run, examined, self._verdicts),
            partial(self.chest, scan),
        )

    def _read(self, scan_id: str) -> Scan | None:
        try:
            return None if scan_id in self.unreadable else self.run.read_scan(scan_id)
        except (InputError, OSError) as error:
            self.unreadable[scan_id] = str(error)
            return None

    def _chest(self, scan: Identity) -> Chest | None:
        voxels = self.read(scan.source.id) if self.has_result(scan) else None
        return None if voxels is None else chest_of(voxels)

    def _detected(self, scan_id: str) -> Findings:
        findings = self.run.findings(scan_id)
        if self._threshold is None:
            return findings
        flagged = findings.probabilities >= self._threshold
        return replace(findings, columns={**findings.columns, "flagged": flagged})

    def _verdicts_on(self, scan_id: str) -> list[Verdict]:
        if self._verdicts is None:
            return []
        return verdicts_on(self.run, self.detected(scan_id), scan_id, self._verdicts)

    def _measure(self, scan: Scan, centre_mm: Floats, diameter_mm: float) -> Measurement:
        if not scan.contains(centre_mm):
            return Measurement()
        return self._model.measure(scan, [centre_mm], diameter_mm)[0]
