"""Sort scans into patients, and each patient's scans into exams."""

from __future__ import annotations

import datetime
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ctsieve.core.identity import Identity
from ctsieve.io.tables.names import key

STATUSES = ("ok", "limited", "failed")

# What anonymisers and operators write in place of an id, without case and punctuation.
_NO_ID_WORDS = re.compile(
    r"(no|unknown|anon|anonym|anonymous|anonymi[sz]ed|deidentified|dummy|test|default|temp|xx++"
    r"|patient|subject|id|name|number|none|null|nan|na|nil|blank|empty|missing|removed|redacted"
    r"|unspecified|notavailable|notspecified|notprovided|novalue|tbd|unk)*"
)
_SPREADSHEET_ERROR = re.compile(r"#\S+[!?]")
_NO_ID_NUMBERS = re.compile(r"0+|9{4,}|1{5,}|0?1234(5(6(7(8(90?)?)?)?)?)?")


@dataclass(frozen=True)
class Exam:
    """The scans of one visit, best first. That one is measured."""

    scans: tuple[Identity, ...]

    @property
    def best(self) -> Identity:
        return self.scans[0]

    @property
    def scan_id(self) -> str:
        return self.best.source.id

    @property
    def date(self) -> datetime.date | None:
        return self.best.date


@dataclass(frozen=True)
class Patient:
    """`exams` are in order of date, and undated ones come last.

    A scan with no known patient stands for one of its own, who is not `named` and has its id.
    """

    id: str
    exams: tuple[Exam, ...]
    named: bool = True


def is_placeholder(patient_id: str, *, typed: bool = False) -> bool:
    """Whether an id stands for nobody. A number `typed` into a table is always meant."""
    word = "" if _SPREADSHEET_ERROR.fullmatch(patient_id) else key(patient_id)
    return bool(_NO_ID_WORDS.fullmatch(word) or (not typed and _NO_ID_NUMBERS.fullmatch(word)))


def patients_of(scans: Iterable[Identity], statuses: Mapping[str, str]) -> list[Patient]:
    """In order of id. `statuses` has one of `STATUSES` for each scan's id."""
    groups: dict[tuple[str, bool], list[Identity]] = {}
    for scan in sorted(scans, key=lambda scan: _merit(scan, statuses[scan.source.id])):
        groups.setdefault((scan.patient, bool(scan.patient_id)), []).append(scan)
    return [
        Patient(
            name if named or (name, True) not in groups else f"{name} (scan)", _exams(of), named
        )
        for (name, named), of in sorted(groups.items())
    ]


def one_visit(a: Identity, b: Identity) -> bool | None:
    """Whether two scans of a patient belong to one exam. None if only their voxels can tell."""
    if a.date != b.date:
        return False
    if not (a.study_uid and b.study_uid):
        return None if a.date else False
    one_acquisition = bool(a.time and a.time == b.time and one_frame(a, b))
    return a.study_uid == b.study_uid or one_acquisition


def one_frame(a: Identity, b: Identity) -> bool:
    return bool(a.frame_of_reference_uid) and a.frame_of_reference_uid == b.frame_of_reference_uid


def in_order(exams: Iterable[Exam]) -> tuple[Exam, ...]:
    return tuple(
        sorted(
            exams,
            key=lambda e: (e.date or datetime.date.max, e.best.time or datetime.time(), e.scan_id),
        )
    )


def _exams(scans: list[Identity]) -> tuple[Exam, ...]:
    visits: list[list[Identity]] = []
    for scan in scans:
        if visit := next((v for v in visits if one_visit(v[0], scan) is not False), None):
            visit.append(scan)
        else:
            visits.append([scan])
    return in_order(Exam(tuple(visit)) for visit in visits)


def _merit(scan: Identity, status: str) -> tuple[Any, ...]:
    """Whole before limited, original before reformatted, and thin before thick.

    Among equals the kernel's name decides, so that every year's exam picks the same kernel.
    """
    thickness_mm = round(scan.slice_thickness_mm or math.inf, 2)
    return STATUSES.index(status), scan.is_derived, thickness_mm, scan.kernel, scan.source.id
