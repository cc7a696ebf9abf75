"""What a format is given to export one scan, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

from ctsieve.core.dataset import Case, ScanSource
from ctsieve.core.errors import InputError
from ctsieve.core.findings import Findings
from ctsieve.core.scan import MAX_SPACING_MM, MIN_SPACING_MM, Scan
from ctsieve.exports.flagged import Origin

Row = Mapping[str, Any]

CROP_MM, CROP_SPACING_MM = 64.0, 1.0
MOST_CROP_VOXELS = 512  # along an edge
# A format's module is imported when it is asked for, since pydicom and nibabel are slow to load.
FORMATS = {
    "slicer": "slicer",
    "mask": "mask",
    "crops": "crops",
    **dict.fromkeys(("dicom-sr", "dicom-seg", "dicom-sc"), "dicom.files"),
}


@dataclass(frozen=True)
class ExportOptions:
    to: str
    size_mm: float = CROP_MM
    spacing_mm: float = CROP_SPACING_MM
    with_ct: bool = False

    def __post_init__(self) -> None:
        check_crop(self.size_mm, self.spacing_mm)
        if self.to != "crops" and (self.size_mm, self.spacing_mm) != (CROP_MM, CROP_SPACING_MM):
            raise InputError("--size-mm and --spacing-mm are only for --to crops.")
        if self.to != "mask" and self.with_ct:
            raise InputError("--with-ct is only for --to mask.")


@dataclass(frozen=True, eq=False)
class ScanExport:
    """`stem` is the output folder with the scan's id as a safe file name, without a suffix.

    The functions refuse a scan that has changed. `case` tells its patient and its split.
    """

    scan_id: str
    findings: Findings
    origin: Origin
    stem: Path
    options: ExportOptions
    source: Callable[[], ScanSource]
    read_scan: Callable[[], Scan]
    case: Callable[[], Case]

    def path(self, suffix: str) -> Path:
        return self.stem.with_name(self.stem.name + suffix)


@dataclass(frozen=True)
class Written:
    """A scan's files, and its rows of each of the format's tables.

    `copy` is the first file again, as NRRD.
    """

    paths: Sequence[Path]
    rows: Mapping[str, Sequence[Row]] = field(default_factory=dict)
    copy: Path | None = None


class FormatModule(Protocol):
    """`TABLES` has the columns of each table that it can write for the run as a whole."""

    TABLES: Mapping[str, Sequence[str]]

    def export_scan(self, job: ScanExport) -> Written: ...


def format_module(to: str) -> FormatModule:
    if to not in FORMATS:
        raise InputError(f"cannot export to {to!r}. Give one of: {', '.join(FORMATS)}.")
    module: Any = import_module(f"ctsieve.exports.{FORMATS[to]}")
    return module


def check_crop(size_mm: float, spacing_mm: float) -> None:
    if not MIN_SPACING_MM <= spacing_mm <= MAX_SPACING_MM:
        raise InputError(
            f"a crop's spacing must be from {MIN_SPACING_MM:g} to {MAX_SPACING_MM:g} mm, "
            f"and is {spacing_mm:g}."
        )
    if not 2 <= size_mm / spacing_mm <= MOST_CROP_VOXELS:
        raise InputError(
            f"a crop must be 2 to {MOST_CROP_VOXELS} voxels wide, which {size_mm:g} mm at a "
            f"spacing of {spacing_mm:g} mm is not. Change its size or its spacing."
        )


def refuse_to_replace(path: Path, is_ours: Callable[[Path], bool]) -> None:
    if path.exists() and not (path.is_file() and is_ours(path)):
        raise InputError(
            f"{path}: is not an export of ctsieve's, or has been saved by another program since. "
            "Move it, or export into another folder."
        )
