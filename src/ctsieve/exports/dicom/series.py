"""The DICOM series that findings refer to."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydicom.dataset import Dataset

from ctsieve.core.dataset import ScanSource
from ctsieve.core.scan import Floats
from ctsieve.exports.dicom.items import derived_uid, item
from ctsieve.exports.planes import SlicePlanes
from ctsieve.io.dicom.header import Header, tag, text
from ctsieve.io.dicom.read import image_header, series_stack
from ctsieve.io.dicom.slices import Frame
from ctsieve.io.dicom.stack import Stack
from ctsieve.io.scans import ScanError, open_files, volume_id


@dataclass(frozen=True, eq=False)
class SourceSeries:
    """The slices as they are in the files, which after resampling are not those of the scan."""

    stack: Stack

    @cached_property
    def frames(self) -> list[Frame]:
        return [frames[0] for frames in self.stack.slices]

    @property
    def header(self) -> Header:
        return self.frames[0].header

    @cached_property
    def planes(self) -> SlicePlanes:
        shape = self.header.unsigned("Rows") or 0, self.header.unsigned("Columns") or 0
        positions_mm = np.array([frame.position_mm for frame in self.frames])
        return SlicePlanes(positions_mm, self.stack.affine[:3, 1:3], shape)

    @property
    def frame_of_reference_uid(self) -> str:
        given = text(self.header.dataset, "FrameOfReferenceUID")
        return given or derived_uid(self.header.series_uid, "frame of reference")

    def instances(self) -> list[Dataset]:
        """A reference to each file."""
        headers = {instance_uid(frame): frame.header for frame in self.frames}
        return [
            item(ReferencedSOPClassUID=header.sop_class, ReferencedSOPInstanceUID=name)
            for name, header in headers.items()
        ]

    def reference(self, k: int) -> Dataset:
        """A reference to slice k. Only one to a multi-frame image names a frame."""
        frame = self.frames[k]
        image = item(
            ReferencedSOPClassUID=frame.header.sop_class,
            ReferencedSOPInstanceUID=instance_uid(frame),
        )
        if is_multi_frame(frame.header):
            image.ReferencedFrameNumber = frame.index + 1
        return image


def tracking_uid(series_uid: str, centre_mm: Floats, twins: int = 0) -> str:
    """Of a lesion where it first counted. Viewers link an SR's groups and a SEG's segments by it.

    `twins` counts the findings before it at the very same place.
    """
    return derived_uid("lesion", series_uid, (centre_mm.round(2) + 0).tolist(), twins)


def read_source_series(source: ScanSource) -> SourceSeries:
    """Reads headers only."""
    with open_files(source) as files:
        if volume_id(files[0].name):
            raise ScanError(
                files[0],
                "this scan is not DICOM, and a DICOM SR or SEG must refer to the original images. "
                "Export with --to slicer or mask, or run `ctsieve detect` on the DICOM series.",
            )
        # Any gap has already been allowed, or there would be no findings.
        series = SourceSeries(
            series_stack(source.path, list(map(image_header, files)), allow_gaps=True)
        )
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID"):
        if not all(text(frame.header.dataset, keyword) for frame in series.frames):
            raise ScanError(
                source.path,
                f"its images have no {keyword}, so a DICOM SR or SEG cannot refer to them. "
                "Export with --to slicer or mask, or anonymise it with a tool that replaces UIDs.",
            )
    if len({(instance_uid(frame), frame.index) for frame in series.frames}) < len(series.frames):
        raise ScanError(
            source.path,
            "its images share a SOPInstanceUID, so a DICOM SR or SEG cannot tell them apart. "
            "Export with --to slicer or mask, or give each image a UID of its own.",
        )
    return series


def instance_uid(frame: Frame) -> str:
    return text(frame.header.dataset, "SOPInstanceUID")


def is_multi_frame(header: Header) -> bool:
    return tag("PerFrameFunctionalGroupsSequence") in header.dataset
