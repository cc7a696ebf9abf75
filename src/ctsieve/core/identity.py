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

    Reconstructions of one acquisition share `time`, `frame_of_reference_uid` and
    `acquisition_number`, and differ in `kernel` or `slice_thickness_mm`. The time and the number
    are the lowest of the first and the last file's. `is_derived` marks reformatted images.
    """

    source: ScanSource
    patient_id: str = ""
    study_uid: str = ""
    date: datetime.date | None = None
    description: str = ""
    time: datetime.time | None = None
    frame_of_reference_uid: str = ""
    acquisition_number: int | None = None
    kernel: str = ""
    slice_thickness_mm: float | None = None
    is_derived: bool = False

    @property
    def patient(self) -> str:
        """What to group scans by. A scan with no known patient stands for one of its own."""
        return self.patient_id or self.source.id
