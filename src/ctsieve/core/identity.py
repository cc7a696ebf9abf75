"""Who a scan belongs to."""

from __future__ import annotations

import datetime
from dataclasses import dataclass

from ctsieve.core.dataset import ScanSource


@dataclass(frozen=True)
class Identity:
    """A scan's patient, study and date, and where it lies. What is not known is blank or None.

    It is looked up when needed and never stored with findings, so that those can be passed on.
    `description` is the series' own, as the scanner's operator typed it.
    """

    source: ScanSource
    patient_id: str = ""
    study_uid: str = ""
    date: datetime.date | None = None
    description: str = ""

    @property
    def patient(self) -> str:
        """What to group scans by. A scan with no known patient stands for one of its own."""
        return self.patient_id or self.source.id
