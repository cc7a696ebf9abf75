"""Sort scans into patients, and each patient's scans into exams."""

from __future__ import annotations

import datetime
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, count, islice
from typing import Any

from ctsieve.core.identity import Identity
from ctsieve.io.tables.names import key
from ctsieve.measure.density import TOO_THICK_MM
from ctsieve.patients.notes import Note, Topic

STATUSES = ("ok", "limited", "failed", "missing")
FULL_BREATH = 0.9  # of the air in the exam's fullest scan

# What anonymisers and operators write in place of an id, without case and punctuation.
_NO_ID_WORDS = re.compile(
    r"(no|unknown|anon|anonym|anonymous|anonymi[sz]ed|deidentified|dummy|test|default|temp|xx++"
    r"|patient|subject|id|name|number|none|null|nan|na|nil|blank|empty|missing|removed|redacted"
    r"|unspecified|notavailable|notspecified|notprovided|novalue|tbd|unk)*"
)
_SPREADSHEET_ERROR = re.compile(r"#\S+[!?]")
_ZEROS = re.compile(r"(?<!\d)0+(?=\d)")
_NO_ID_NUMBERS = re.compile(r"0+|9{4,}|1{5,}|0?1234(5(6(7(8(90?)?)?)?)?)?")


class PatientNote(Topic):
    PARTED = (
        "The scans with the id {name!r} differ in {fields}, so they are reported as several "
        "patients: {ids}. If they are one person's, say yes in the column same_person of "
        "--patients."
    )
    JOINED = (
        "The scans that a table gives to {name!r} differ in their headers' {fields}. Check that "
        "they are one person's."
    )
    LOOKALIKE = (
        "The ids {ids} look alike, but are reported as different patients. If they are one "
        "person's, give them one id with --patients."
    )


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
        """The earliest, since a reconstruction can be dated later than its acquisition."""
        return min((scan.date for scan in self.scans if scan.date), default=None)


@dataclass(frozen=True)
class Patient:
    """`exams` are in order of date, and undated ones come last.

    A scan with no known patient stands for one of its own, who is not `named` and has its id.
    `notes` say why these may not be all of one person's scans, or not only one person's.
    """

    id: str
    exams: tuple[Exam, ...]
    named: bool = True
    notes: tuple[Note, ...] = ()


def is_placeholder(patient_id: str, *, typed: bool = False) -> bool:
    """Whether an id stands for nobody. A number `typed` into a table is always meant."""
    word = "" if _SPREADSHEET_ERROR.fullmatch(patient_id) else key(patient_id)
    return bool(_NO_ID_WORDS.fullmatch(word) or (not typed and _NO_ID_NUMBERS.fullmatch(word)))


def patients_of(
    scans: Iterable[Identity], statuses: Mapping[str, str], vouched: Collection[str] = ()
) -> list[Patient]:
    """In order of id. `statuses` has one of `STATUSES` for each scan's id.

    Scans of one id are parted where their headers show two people, unless a table has `vouched`
    that they are one person's.
    """
    groups: dict[tuple[str, bool], list[Identity]] = {}
    for scan in sorted(scans, key=lambda scan: merit(scan, statuses[scan.source.id])):
        groups.setdefault((scan.patient, bool(scan.patient_id)), []).append(scan)
    patients, taken = [], {name for name, named in groups if named}
    for (name, named), own in sorted(groups.items()):
        if not named:
            patients.append(
                Patient(f"{name} (scan)" if name in taken else name, _exams(own), False)
            )
        elif not (differing := _conflicts(own)):
            patients.append(Patient(name, _exams(own)))
        elif name in vouched:
            note = PatientNote.JOINED.note(name=name, fields=differing)
            patients.append(Patient(name, _exams(own), notes=(note,) * (differing != "issuer")))
        else:
            people = _people(own)
            ids = _labels(name, people, taken)
            note = PatientNote.PARTED.note(name=name, fields=differing, ids=", ".join(ids))
            parts = zip(ids, people, strict=True)
            patients += [Patient(id, _exams(each), notes=(note,)) for id, each in parts]
    return _with_lookalikes(patients)


def one_visit(a: Identity, b: Identity) -> bool | None:
    """Whether the headers put two scans of a patient in one exam. None for the same day alone."""
    one_study = bool(a.study_uid) and a.study_uid == b.study_uid
    if a.date != b.date:  # a study may last past midnight
        return one_study and bool(a.date and b.date and abs((a.date - b.date).days) == 1)
    if not (a.study_uid and b.study_uid):
        return None if a.date else False
    return one_study or bool(a.time and a.time == b.time and one_frame(a, b))


def one_frame(a: Identity, b: Identity) -> bool:
    return bool(a.frame_of_reference_uid) and a.frame_of_reference_uid == b.frame_of_reference_uid


def in_order(exams: Iterable[Exam]) -> tuple[Exam, ...]:
    def when(exam: Exam) -> tuple[Any, ...]:
        return exam.date or datetime.date.max, exam.best.time or datetime.time(), exam.scan_id

    return tuple(sorted(exams, key=when))


def merit(scan: Identity, status: str, air_share: float = 1.0) -> tuple[Any, ...]:
    """The best scan of an exam sorts first. `air_share` is its air against the fullest breath's.

    Whole comes before limited, conventional values before others, and then thin axial slices at
    full inspiration. Among equals the kernel's name decides, so that every year's exam picks the
    same kernel. The id only keeps the order fixed among scans that nothing else tells apart.
    """
    thickness_mm = round(scan.slice_thickness_mm or math.inf, 2)
    return (
        *(STATUSES.index(status), not scan.is_conventional, thickness_mm > TOO_THICK_MM),
        *(air_share < FULL_BREATH, not scan.is_axial, thickness_mm, scan.is_derived, scan.kernel),
        *(-round(air_share, 2), scan.time or datetime.time(), scan.series_number or 0, -air_share),
        scan.source.id,
    )


def _exams(scans: list[Identity]) -> tuple[Exam, ...]:
    visits: list[list[Identity]] = []
    for scan in scans:
        if visit := next((v for v in visits if one_visit(v[0], scan) is not False), None):
            visit.append(scan)
        else:
            visits.append([scan])
    return in_order(Exam(tuple(visit)) for visit in visits)


def _conflicts(scans: Sequence[Identity]) -> str:
    fields = (name for a, b in combinations(scans, 2) for name in a.conflicts_with(b))
    return ", ".join(sorted(set(fields)))


def _people(scans: Sequence[Identity]) -> list[list[Identity]]:
    """In order of their first exam. A scan that could be either's goes by its study, or alone."""

    def blanks(scan: Identity) -> int:
        return [scan.issuer or None, scan.female, scan.birth_date].count(None)

    people: list[list[Identity]] = []
    for scan in sorted(scans, key=blanks):
        fitting = [p for p in people if not any(map(scan.conflicts_with, p))]
        if len(fitting) > 1:
            fitting = [p for p in fitting if any(one_visit(scan, other) for other in p)]
        if fitting:
            fitting[0].append(scan)
        else:
            people.append([scan])
    people = [sorted(person, key=scans.index) for person in people]
    return sorted(people, key=lambda p: min((s.date or datetime.date.max, s.source.id) for s in p))


def _labels(name: str, people: Sequence[Sequence[Identity]], taken: Collection[str]) -> list[str]:
    """By the issuers if those tell them apart, since such an id stays when exams are added."""
    issuers = [max(scan.issuer for scan in person) for person in people]
    by_issuer = [f"{name} ({issuer})" for issuer in issuers]
    if all(issuers) and len(set(by_issuer) - set(taken)) == len(people):
        return by_issuer
    numbered = (f"{name} ({number})" for number in count(1))
    return list(islice((label for label in numbered if label not in taken), len(people)))


def _with_lookalikes(patients: list[Patient]) -> list[Patient]:
    """Ids that differ only in case, leading zeros or punctuation are named, and never joined."""
    alike: dict[tuple[int, str], set[str]] = {}
    for name in {patient.exams[0].best.patient_id for patient in patients} - {""}:
        for form in enumerate((_ZEROS.sub("", key(name)), key(_ZEROS.sub("", name)))):
            alike.setdefault(form, set()).add(name)
    notes: dict[str, dict[Note, None]] = {}
    for names in (names for names in alike.values() if len(names) > 1):
        note = PatientNote.LOOKALIKE.note(ids=" and ".join(map(repr, sorted(names))))
        for name in names:
            notes.setdefault(name, {})[note] = None
    return [
        replace(p, notes=(*p.notes, *notes.get(p.exams[0].best.patient_id, ()))) for p in patients
    ]
