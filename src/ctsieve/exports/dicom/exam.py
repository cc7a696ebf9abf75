"""All that the DICOM objects of one exam say."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ctsieve.core.findings import Findings, Outline
from ctsieve.core.scan import Floats, Scan
from ctsieve.exports.dicom.formats import DicomFormat, ObjectName
from ctsieve.exports.dicom.series import SourceSeries, tracking_uid
from ctsieve.exports.flagged import Category, FlaggedFinding, Origin, Tracking, flagged_findings
from ctsieve.io.dicom.header import Header

NOTICE = "Made by research software, which is not a medical device."
UNREVIEWED, REVIEWED = "Not reviewed by a reader.", "A reader's verdicts have been applied."
SERIES_NUMBERS = {DicomFormat.SR: 9001, DicomFormat.SEG: 9002, DicomFormat.SC: 9003}
SERIES_NUMBERS_PER_VERSION = 10


@dataclass(frozen=True, eq=False)
class EarlierSelf:
    """A nodule in an earlier exam, or the empty place where it has since appeared."""

    caption: str
    read: Callable[[], Scan | None]
    centre_mm: Floats
    outline: Outline | None


@dataclass(frozen=True, eq=False)
class FollowUp:
    """What is known of a finding beyond its own scan. `change` says it in words."""

    number: int
    tracking: Tracking
    category: Category | None = None
    change: str = ""
    volume_percent: float = math.nan
    doubling_days: float = math.nan
    earlier: EarlierSelf | None = None
    remarks: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Examined:
    """A scan with its findings. `followed` goes by their rows, and need not have every row."""

    series: SourceSeries
    findings: Findings
    read: Callable[[], Scan | None]
    followed: Mapping[int, FollowUp] = field(default_factory=dict)

    @cached_property
    def flagged(self) -> list[tuple[FlaggedFinding, FollowUp]]:
        """In the order of their numbers."""
        pairs = [
            (finding, self.followed.get(finding.row) or self._alone(finding))
            for finding in flagged_findings(self.findings)
        ]
        return sorted(pairs, key=lambda pair: pair[1].number)

    def _alone(self, finding: FlaggedFinding) -> FollowUp:
        # Only findings that a user brought can share a place.
        twins = (self.findings.centres_mm[: finding.row] == finding.centre_mm).all(axis=1).sum()
        name = tracking_uid(self.series.header.series_uid, finding.centre_mm, int(twins))
        return FollowUp(finding.number, Tracking(finding.label, name))


@dataclass(frozen=True, eq=False)
class Unexamined:
    """A study without findings, and why. `header` is that of any of its images."""

    header: Header
    reason: str


@dataclass(frozen=True, eq=False)
class ExamResults:
    """`remarks` are whole sentences for the reader, beside the scan's limits.

    `cautions` are those that say why this series alone cannot clear the study.
    `category` is the guideline's, and `reader_category` the final one that a reader gave. A
    `version` above 1 replaces the objects in `predecessors`. Without `names`, the patient is given
    by the id alone.
    """

    scan: Examined | Unexamined
    origin: Origin
    category: Category | None = None
    reader_category: Category | None = None
    remarks: tuple[str, ...] = ()
    version: int = 1
    predecessors: tuple[ObjectName, ...] = ()
    names: bool = True
    cautions: tuple[str, ...] = ()

    @property
    def header(self) -> Header:
        return self.scan.series.header if isinstance(self.scan, Examined) else self.scan.header

    @property
    def limits(self) -> tuple[str, ...]:
        return self.scan.findings.limits if isinstance(self.scan, Examined) else ()

    @property
    def statements(self) -> list[str]:
        """What a reader must know of the exam as a whole, the weightiest first."""
        if isinstance(self.scan, Unexamined):
            first = [f"Not examined, because: {self.scan.reason}"]
        else:
            where = " in this series" * bool(self.cautions)
            first = [] if self.scan.flagged else [f"No finding was flagged{where}."]
        later = [f"This is version {self.version} of the results, and replaces those before it."]
        said = [
            *first,
            *self.limits,
            *self.cautions,
            *self.remarks,
            *later * bool(self.predecessors),
        ]
        return list(dict.fromkeys(said))

    @property
    def notice(self) -> str:
        return f"{NOTICE} {REVIEWED if self.origin.is_reviewed else UNREVIEWED}"

    def series_number(self, kind: DicomFormat) -> int:
        return SERIES_NUMBERS[kind] + SERIES_NUMBERS_PER_VERSION * (self.version - 1)

    def description(self, noun: str) -> str:
        """For a PACS's list of series. It fits the 64 characters that DICOM allows."""
        version = f" v{self.version}" if self.version > 1 else ""
        words = ["research use", *["reviewed"] * self.origin.is_reviewed]
        words += ["limited scan"] * bool(self.limits)
        noun = "NOT EXAMINED" if isinstance(self.scan, Unexamined) else noun
        return f"ctsieve {noun}{version} ({', '.join(words)})"
