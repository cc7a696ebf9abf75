"""Who a scan belongs to."""

from __future__ import annotations

import datetime
from dataclasses import dataclass

from ctsieve.core.dataset import ScanSource

# Anonymisers shift dates by decades either way, so only what lies beyond these is no date.
EARLIEST, LATEST = datetime.date(1901, 1, 2), datetime.date(2200, 12, 31)
UNIX_EPOCH = datetime.date(1970, 1, 1)


def is_placeholder_date(date: datetime.date, *, of_birth: bool = False) -> bool:
    """Whether it is what programs write for no date, such as 0001-01-01 or 1900-01-01."""
    return not EARLIEST <= date <= LATEST or (date == UNIX_EPOCH and not of_birth)


@dataclass(frozen=True)
class Identity:
    """A scan's patient, study and date, and where it lies. What is not known is blank or None.

    It is looked up when needed and never stored with findings, so that those can be passed on.
    `description` is the series' own, as the scanner's operator typed it. `issuer` is that of the
    patient's id, and `age` is in years. `placeholder_date` is what stood in place of a `date`.
    A scan `is_gone` if its header can no longer be read, so that the rest is from other sources.

    Reconstructions of one acquisition share `time`, `frame_of_reference_uid` and
    `acquisition_number`, and differ in `kernel` or `slice_thickness_mm`. The time and the number
    are the lowest of the first and the last file's. `is_derived` is the header's word, which
    some scanners also give to their thin slices. Values are not `is_conventional` if spectral CT
    has changed them, as in a virtual non-contrast image.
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
    is_axial: bool = True
    is_conventional: bool = True
    series_number: int | None = None
    issuer: str = ""
    female: bool | None = None
    birth_date: datetime.date | None = None
    age: float | None = None
    placeholder_date: datetime.date | None = None
    is_gone: bool = False

    @property
    def patient(self) -> str:
        """What to group scans by. A scan with no known patient stands for one of its own."""
        return self.patient_id or self.source.id

    def conflicts_with(self, other: Identity) -> tuple[str, ...]:
        """What shows that two scans of one id are of two people. A blank separates nobody."""
        pairs = {
            "issuer": (self.issuer.casefold() or None, other.issuer.casefold() or None),
            "sex": (self.female, other.female),
            "birth date": (self.birth_date, other.birth_date),
        }
        return tuple(name for name, (a, b) in pairs.items() if None not in (a, b) and a != b)
