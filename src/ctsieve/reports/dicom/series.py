"""The DICOM series that findings refer to, and what a new object inherits from it."""

from __future__ import annotations

import re
import uuid
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset

from ctsieve.core.dataset import ScanSource
from ctsieve.core.scan import Floats
from ctsieve.io.dicom.header import Header, parsing, read_header, tag, text
from ctsieve.io.dicom.read import image_header, series_stack
from ctsieve.io.dicom.slices import Frame
from ctsieve.io.dicom.stack import Stack
from ctsieve.io.scans import ScanError, open_files, volume_id
from ctsieve.io.sources.storage import File
from ctsieve.reports.flagged import PRODUCT, Flagged, Origin
from ctsieve.version import __version__

UTF_8 = "ISO_IR 192"
DATE, TIME = r"\d{8}", r"\d{2}(\d{2}(\d{2}(\.\d{1,6})?)?)?"
# These must be present, if only empty. Anonymisers remove them, or write "ANON" into a date.
REQUIRED = {
    "PatientName": None,
    "PatientID": None,
    "PatientBirthDate": DATE,
    "PatientSex": "[MFO]",
    "StudyDate": DATE,
    "StudyTime": TIME,
    "StudyID": None,
    "AccessionNumber": None,
    "ReferringPhysicianName": None,
}
OPTIONAL = ("IssuerOfPatientID", "StudyDescription", "DeidentificationMethod")


@dataclass(frozen=True, eq=False)
class Series:
    """The slices as they are in the files, which after resampling are not those of the scan."""

    stack: Stack

    @property
    def frames(self) -> list[Frame]:
        return [frames[0] for frames in self.stack.slices]

    @property
    def header(self) -> Header:
        return self.stack.slices[0][0].header

    @property
    def shape(self) -> tuple[int, int]:
        return self.header.unsigned("Rows") or 0, self.header.unsigned("Columns") or 0

    @property
    def positions_mm(self) -> Floats:
        return np.array([frame.position_mm for frame in self.frames])

    @property
    def in_plane_mm(self) -> Floats:
        """The steps to the next row and to the next column, as the columns of a (3, 2)."""
        return self.stack.affine[:3, 1:3]

    @property
    def normal(self) -> Floats:
        across = np.cross(self.in_plane_mm[:, 1], self.in_plane_mm[:, 0])
        return across / np.linalg.norm(across)

    def locate(self, point_mm: Floats) -> tuple[int, Floats]:
        """The nearest slice, and the (row, column) of the point's projection onto it."""
        offsets_mm = point_mm - self.positions_mm
        nearest = int(np.abs(offsets_mm @ self.normal).argmin())
        pixel = np.linalg.pinv(self.in_plane_mm) @ offsets_mm[nearest]
        return nearest, pixel.clip(-0.5, np.array(self.shape) - 0.5)

    def instances(self) -> list[Dataset]:
        """For each file, its UIDs alone, which is all that highdicom is shown of it."""
        headers = {instance_uid(frame): frame.header for frame in self.frames}
        return [self.stand_in(header.sop_class, name) for name, header in headers.items()]

    def stand_in(self, sop_class: str, sop_instance: str) -> Dataset:
        dataset = Dataset()
        for keyword in REQUIRED:
            setattr(dataset, keyword, None)
        dataset.SOPClassUID, dataset.SOPInstanceUID = sop_class, sop_instance
        dataset.StudyInstanceUID = text(self.header.dataset, "StudyInstanceUID")
        dataset.SeriesInstanceUID = self.header.series_uid
        dataset.Modality = "CT"
        dataset.Rows, dataset.Columns = self.shape
        dataset.FrameOfReferenceUID = text(
            self.header.dataset, "FrameOfReferenceUID"
        ) or derived_uid(self.header.series_uid, "frame of reference")
        return dataset


def read_source_series(source: ScanSource) -> Series:
    """Reads headers only."""
    with open_files(source) as files:
        if volume_id(files[0].name):
            raise ScanError(
                files[0],
                "this scan is not DICOM, and a DICOM SR or SEG must refer to the original images. "
                "Export with --to slicer, or run `ctsieve detect` on the DICOM series.",
            )
        # Any gap has already been allowed, or there would be no findings.
        series = Series(series_stack(source.path, list(map(image_header, files)), allow_gaps=True))
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID"):
        if not all(text(frame.header.dataset, keyword) for frame in series.frames):
            raise ScanError(
                source.path,
                f"its images have no {keyword}, so a DICOM SR or SEG cannot refer to them. "
                "Export with --to slicer, or anonymise the series with a tool that replaces UIDs.",
            )
    if len({(instance_uid(frame), frame.index) for frame in series.frames}) < len(series.frames):
        raise ScanError(
            source.path,
            "its images share a SOPInstanceUID, so a DICOM SR or SEG cannot tell them apart. "
            "Export with --to slicer, or give each image a UID of its own.",
        )
    return series


def instance_uid(frame: Frame) -> str:
    return text(frame.header.dataset, "SOPInstanceUID")


def frame_number(frame: Frame) -> int | None:
    """Only a reference to a multi-frame image names a frame."""
    is_multi_frame = tag("PerFrameFunctionalGroupsSequence") in frame.header.dataset
    return frame.index + 1 if is_multi_frame else None


def derived_uid(*parts: object) -> str:
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, repr((PRODUCT, *parts))).int}"


def tracking_uid(series: Series, finding: Flagged, origin: Origin) -> str:
    """The same in the SR and in the SEG, which is how a viewer links them."""
    place = finding.centre_mm.round(2).tolist()
    return derived_uid(series.header.series_uid, origin.model_hash, finding.number, place)


def new_instance(series_number: int, description: str) -> dict[str, Any]:
    """The arguments that highdicom's SR and SEG have in common."""
    return {
        "series_instance_uid": uid.generate_uid(None),
        "series_number": series_number,
        "series_description": description,
        "sop_instance_uid": uid.generate_uid(None),
        "instance_number": 1,
        "manufacturer": PRODUCT,
        "manufacturer_model_name": PRODUCT,
        "software_versions": __version__,
        "device_serial_number": "0",
        "specific_character_set": UTF_8,
    }


def save_in_study(dataset: Dataset, series: Series, path: Path) -> None:
    """Copy the patient and the study from the source, as they are there, and write the file."""
    source = series.header
    with parsing(source.file):
        for keyword, pattern in REQUIRED.items():
            value = source.words(keyword)
            setattr(dataset, keyword, value if re.fullmatch(pattern or ".*", value) else "")
        for keyword in OPTIONAL:
            if source.words(keyword):
                setattr(dataset, keyword, source.dataset.get(keyword))
    if "DeidentificationMethod" in dataset and source.words("PatientIdentityRemoved") == "YES":
        dataset.PatientIdentityRemoved = "YES"
    with warnings.catch_warnings(action="ignore"):  # about inherited values that are too long
        dataset.save_as(path, enforce_file_format=True)


def is_our_dicom(path: Path) -> bool:
    try:
        header = read_header(File.at(path))
    except ScanError:
        return False
    return header is not None and text(header.dataset, "Manufacturer") == PRODUCT
