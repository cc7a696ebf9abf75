"""What an exam's other scans add to the one that it is measured on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ctsieve.core.identity import Identity
from ctsieve.core.scan import Floats
from ctsieve.patient_reports.scans import PatientScans
from ctsieve.patients.exams import Exam
from ctsieve.patients.visits import UNKNOWN_DIAMETER_MM, ExamLesion
from ctsieve.verdicts import Verdict

SAME_FINDING_MM = 10.0  # beyond its radius, for one that is not named a second time
SAME_NODULE_MM = 3.5  # beyond its radius, for one that takes over a verdict

Mapped = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class OtherSeries:
    """A scan of another breath is registered with the best one, when a place has to be found."""

    scans: PatientScans
    exam: Exam
    _maps: dict[Identity, Mapped | None] = field(default_factory=dict)

    def verdicts(self) -> list[Verdict]:
        """Those on the best scan, and what readers accepted or answered on the others.

        A rejection stays where it was made, since a worse series may simply not show the nodule.
        """
        rows = list(self.scans.verdicts(self.exam.scan_id))
        for scan in self._others():
            for row in self.scans.verdicts(scan.source.id):
                affirms = row.verdict == "accept" or (row.answers and row.verdict != "reject")
                if row.centre_mm and affirms and (mapped := self._map(scan)):
                    rows = _with_row(rows, self._moved(row, mapped))
        return rows

    def only_elsewhere(self, known_mm: Sequence[Floats]) -> Iterator[tuple[str, ExamLesion, bool]]:
        """Each flagged finding that lies at none of these places, and whether it was accepted."""
        known_mm = list(known_mm)
        for scan in self._others():
            visit = self.scans.visit(self.exam, scan, self.scans.verdicts(scan.source.id))
            findings = visit.findings
            for row in np.flatnonzero(findings.flagged).tolist():
                place_mm = (self._map(scan) or np.asarray)(findings.centres_mm[row])
                reach_mm = SAME_FINDING_MM + np.nan_to_num(findings.diameters_mm[row]) / 2
                if all(np.linalg.norm(place_mm - other) > reach_mm for other in known_mm):
                    known_mm.append(place_mm)
                    lesion = visit.lesion(row)
                    yield scan.source.id, lesion, visit.says("verdict", lesion) == "accept"

    def _others(self) -> Iterator[Identity]:
        return filter(self.scans.has_result, self.exam.scans[1:])

    def _map(self, scan: Identity) -> Mapped | None:
        """From a scan into the best one. None if they cannot be aligned."""
        from ctsieve.patients.acquisitions import in_one_place  # slow to import, and seldom needed
        from ctsieve.patients.registration import register_chests

        if scan not in self._maps:
            own, best = self.scans.chest(scan), self.scans.chest(self.exam.best)
            if own and best and in_one_place(own, best):
                self._maps[scan] = np.asarray
            else:
                found = register_chests(best, own)
                self._maps[scan] = None if found.refusal else found.to_earlier
        return self._maps[scan]

    def _moved(self, row: Verdict, mapped: Mapped) -> Verdict:
        """To the best scan's finding on that lesion, if it has one. Sizes stay behind."""
        place_mm, findings = mapped(np.array(row.centre_mm)), self.scans.detected(self.exam.scan_id)
        radii_mm = np.nan_to_num(findings.diameters_mm, nan=UNKNOWN_DIAMETER_MM) / 2
        apart_mm = np.linalg.norm(findings.centres_mm - place_mm, axis=1)
        near = np.flatnonzero(apart_mm <= SAME_NODULE_MM + radii_mm * findings.flagged)
        if len(near):
            place_mm = findings.centres_mm[
                min(near, key=lambda n: (not findings.flagged[n], apart_mm[n]))
            ]
        return Verdict(
            self.exam.scan_id,
            tuple(place_mm.tolist()),
            row.verdict,
            row.diameter_mm,
            reader=row.reader,
            added=not len(near),
            answers=row.answers,
        )


def _with_row(rows: Sequence[Verdict], moved: Verdict) -> list[Verdict]:
    """What the same reader said on the best scan comes first."""
    own = next((row for row in rows if row.same_subject(moved)), None)
    if own is None:
        return [*rows, moved]
    joined = replace(
        own, verdict=own.verdict or moved.verdict, answers={**moved.answers, **own.answers}
    )
    return [joined if row is own else row for row in rows]
