"""What a worker is asked about one patient, and what it answers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ctsieve.batch.record import Threshold
from ctsieve.core.model_id import ModelId
from ctsieve.patients.exams import Patient
from ctsieve.patients.person import Person
from ctsieve.verdicts import Verdicts

Row = dict[str, Any]  # of a table, with None for a blank cell


@dataclass(frozen=True)
class ReportSetup:
    """`attempt` is new for every call, so a long-lived worker remembers nothing across calls."""

    run: Path
    run_model: ModelId
    guideline: str
    point: Threshold
    model: Path | None
    dicom_sr: bool
    attempt: str


@dataclass(frozen=True, eq=False)
class PatientJob:
    """`page` and `dicom_files` name the patient's files, the latter by scan id and format."""

    setup: ReportSetup
    patient: Patient
    persons: Mapping[str, Person]
    verdicts: Verdicts | None
    page: str
    dicom_files: Mapping[str, Mapping[str, str]]


@dataclass(frozen=True, eq=False)
class PatientResult:
    """`problems` may name paths, and are never stored. With any, the patient is tried again.

    One that `is_degraded` was made without some of its scans, or not at all. A stored one has
    `files` without content, and the SHA-256 of each in `digests`.
    """

    exams: list[Row]
    nodules: list[Row]
    files: Mapping[str, bytes] = field(default_factory=dict)
    problems: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    is_degraded: bool = False
    digests: Mapping[str, str] = field(default_factory=dict)
