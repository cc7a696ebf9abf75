"""The kinds of DICOM object that results are written as."""

from dataclasses import dataclass
from enum import StrEnum


class DicomFormat(StrEnum):
    """A node's queue stores these values, so none may change."""

    SEG = "seg"
    SC = "sc"
    SR = "sr"


@dataclass(frozen=True)
class ObjectName:
    """What it takes to refer to an object. `number` counts those of its series, from 1."""

    format: DicomFormat
    number: int
    series_uid: str
    sop_class: str
    sop_uid: str

    @property
    def suffix(self) -> str:
        """Of its file."""
        number = f"-{self.number:03d}" if self.format is DicomFormat.SC else ""
        return f".{self.format}{number}.dcm"


@dataclass(frozen=True, eq=False)
class DicomObject:
    """`data` is a whole DICOM file."""

    name: ObjectName
    data: bytes
