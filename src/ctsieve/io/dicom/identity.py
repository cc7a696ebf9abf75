"""Whose a DICOM series is, and how it was acquired."""

import datetime
from collections.abc import Sequence
from contextlib import suppress

from pydicom.valuerep import TM

from ctsieve.core.dataset import ScanSource
from ctsieve.core.identity import Identity
from ctsieve.io.dicom.header import Header, decimals, text
from ctsieve.io.dicom.read import image_header
from ctsieve.io.dicom.slices import first_frame_macro
from ctsieve.io.sources.storage import File


def series_identity(source: ScanSource, files: Sequence[File]) -> Identity:
    """From the first and the last file alone, since a run may have thousands of series."""
    ends = [image_header(file) for file in dict.fromkeys([files[0], files[-1]])]
    header, dataset = ends[0], ends[0].dataset
    times = [time for time in map(_time, ends) if time is not None]
    numbers = [n for end in ends for n in decimals(end.dataset, "AcquisitionNumber", 1) or ()]
    kernel = text(first_frame_macro(header, "CTReconstructionSequence"), "ConvolutionKernel")
    thickness = decimals(first_frame_macro(header, "PixelMeasuresSequence"), "SliceThickness", 1)
    return Identity(
        source,
        patient_id=header.words("PatientID"),
        study_uid=header.study_uid,
        date=header.date,
        description=header.words("SeriesDescription"),
        time=min(times, default=None),
        frame_of_reference_uid=text(dataset, "FrameOfReferenceUID"),
        acquisition_number=int(min(numbers)) if numbers else None,
        kernel=kernel.replace("\\", " "),
        slice_thickness_mm=thickness[0] if thickness else None,
        is_derived=text(dataset, "ImageType").upper().startswith("DERIVED"),
    )


def _time(header: Header) -> datetime.time | None:
    """The acquisition's own. That of a series or its content can be the reconstruction's."""
    in_date = text(header.dataset, "AcquisitionDateTime")[8:].replace("-", "+").partition("+")[0]
    for written in (text(header.dataset, "AcquisitionTime"), in_date):
        with suppress(ValueError):  # before DICOM 3, times were written as 10:15:02
            if (time := TM(written.replace(":", ""))) is not None:
                return datetime.time(time.hour, time.minute, time.second, time.microsecond)
    return None
