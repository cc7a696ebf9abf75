"""What the node asks of an archive, in either protocol."""

from __future__ import annotations

import datetime
import re
from collections.abc import Mapping, MutableSequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Protocol

from pydicom.dataset import Dataset

from ctsieve.core.identity import Identity, is_placeholder_date

COUNT = "NumberOfSeriesRelatedInstances"
SERIES_KEYS = (
    *("SeriesInstanceUID", "Modality", "SeriesDescription", "BodyPartExamined"),
    COUNT,
)
STUDY_KEYS = (
    *("StudyInstanceUID", "StudyDescription", "ModalitiesInStudy"),
    *("IssuerOfPatientID", "PatientBirthDate", "PatientSex"),
)


class RemoteArchive(Protocol):
    """A `deadline` is a time of `time.time`. Any failure raises `PeerError`."""

    def find(self, level: str, keys: Mapping[str, str], deadline: float) -> list[Dataset]:
        """The matches of the keys that have values, with the values of those that have none."""

    def retrieve(self, study_uid: str, series_uid: str, deadline: float) -> int | None:
        """Have a series sent to the intake. Gives the number of its images, if the archive says."""


@dataclass(frozen=True)
class ArchivedSeries:
    uid: str
    description: str
    body_part: str
    count: int | None


def archived_series(
    archive: RemoteArchive, study_uid: str, deadline: float
) -> list[ArchivedSeries]:
    """Those of CT."""
    keys = dict.fromkeys(SERIES_KEYS, "") | {"StudyInstanceUID": study_uid}
    return [
        ArchivedSeries(
            _words(found, "SeriesInstanceUID"),
            _words(found, "SeriesDescription"),
            _words(found, "BodyPartExamined"),
            int(count) if (count := _words(found, COUNT)).isdigit() else None,
        )
        for found in archive.find("SERIES", keys, deadline)
        if _words(found, "Modality") in ("CT", "") and _words(found, "SeriesInstanceUID")
    ]


def archived_studies(
    archive: RemoteArchive,
    current: Identity,
    days: tuple[datetime.date, datetime.date],
    deadline: float,
) -> list[Identity]:
    """The CT studies under the patient's id in a span of days. Each has its own `description`.

    The answers are checked again, since archives ignore keys, and match ids loosely.
    """
    keys = dict.fromkeys(STUDY_KEYS, "") | {
        "PatientID": re.sub(r"[*\\,]", "?", current.patient_id),  # these would be patterns or lists
        "StudyDate": "-".join(f"{day:%Y%m%d}" for day in days),
    }
    found = []
    for answer in archive.find("STUDY", keys, deadline):
        date, born = _date(answer, "StudyDate"), _date(answer, "PatientBirthDate")
        is_ct = "CT" in (_words(answer, "ModalitiesInStudy") or "CT").split("\\")
        is_asked = _words(answer, "PatientID") == current.patient_id and is_ct
        if is_asked and date and days[0] <= date <= days[1]:
            is_born = born and born != date and not is_placeholder_date(born, of_birth=True)
            study = replace(
                current,
                study_uid=_words(answer, "StudyInstanceUID"),
                date=date,
                description=_words(answer, "StudyDescription"),
                issuer=_words(answer, "IssuerOfPatientID"),
                female={"F": True, "M": False}.get(_words(answer, "PatientSex")),
                birth_date=born if is_born else None,
            )
            found.append(study)
    return found


def _words(answer: Dataset, keyword: str) -> str:
    value = answer.get(keyword)
    values = value if isinstance(value, MutableSequence) else [value]
    return "\\".join(str(each) for each in values if each is not None).strip()


def _date(answer: Dataset, keyword: str) -> datetime.date | None:
    with suppress(ValueError):
        return datetime.date.fromisoformat(_words(answer, keyword))
    return None
