"""Whose a DICOM series is, and how it was acquired."""

import datetime
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from pydicom.valuerep import TM

from ctsieve.core.dataset import ScanSource
from ctsieve.core.identity import Identity, is_placeholder_date
from ctsieve.io.dicom.header import Header, decimals, text
from ctsieve.io.dicom.read import image_header
from ctsieve.io.dicom.slices import first_frame_macro
from ctsieve.io.dicom.spectral import is_conventional
from ctsieve.io.sources.storage import File

OLDEST = 120
AXIAL_COSINE = 0.8  # between the slices' normal and the body's axis, which a tilted gantry keeps
_AGE = re.compile(r"(\d{1,3}) ?([DWMY]?)")
_UNITS_A_YEAR = {"D": 365.25, "W": 52.18, "M": 12, "Y": 1, "": 1}


def series_identity(source: ScanSource, files: Sequence[File]) -> Identity:
    """From the first and the last file alone, since a run may have thousands of series."""
    ends = [image_header(file) for file in dict.fromkeys([files[0], files[-1]])]
    header, dataset = ends[0], ends[0].dataset
    times = [time for time in map(acquisition_time, ends) if time is not None]
    numbers = [n for end in ends for n in decimals(end.dataset, "AcquisitionNumber", 1) or ()]
    kernel = text(first_frame_macro(header, "CTReconstructionSequence"), "ConvolutionKernel")
    thickness = decimals(first_frame_macro(header, "PixelMeasuresSequence"), "SliceThickness", 1)
    written = list(_dates(header, "StudyDate", "SeriesDate", "AcquisitionDate"))
    date = next((each for each in written if not is_placeholder_date(each)), None)
    born = next(_dates(header, "PatientBirthDate"), None)
    if born and (is_placeholder_date(born, of_birth=True) or born in written):
        born = None
    plane = first_frame_macro(header, "PlaneOrientationSequence")
    xx, xy, _, yx, yy, _ = decimals(plane, "ImageOrientationPatient", 6) or (1, 0, 0, 0, 1, 0)
    series_number = decimals(dataset, "SeriesNumber", 1)
    return Identity(
        source,
        patient_id=header.words("PatientID"),
        study_uid=header.study_uid,
        date=date,
        description=header.words("SeriesDescription"),
        time=min(times, default=None),
        frame_of_reference_uid=text(dataset, "FrameOfReferenceUID"),
        acquisition_number=int(min(numbers)) if numbers else None,
        kernel=kernel.replace("\\", " "),
        slice_thickness_mm=thickness[0] if thickness else None,
        is_derived=text(dataset, "ImageType").upper().startswith("DERIVED"),
        is_axial=abs(xx * yy - xy * yx) >= AXIAL_COSINE,
        is_conventional=is_conventional(header),
        series_number=int(series_number[0]) if series_number else None,
        issuer=header.words("IssuerOfPatientID"),
        female={"F": True, "M": False}.get(text(dataset, "PatientSex").upper()),
        birth_date=born,
        age=_age(header, born, date),
        placeholder_date=written[0] if written and date is None else None,
    )


def _dates(header: Header, *keywords: str) -> Iterator[datetime.date]:
    """Those that are there. Anonymisers blank any."""
    for keyword in keywords:
        with suppress(ValueError):  # before DICOM 3, dates were written as 1993.08.22
            yield datetime.date.fromisoformat(text(header.dataset, keyword).replace(".", ""))


def _age(header: Header, born: datetime.date | None, date: datetime.date | None) -> float | None:
    """The stated age comes first, since anonymisers shift dates. They also write 000Y for none."""
    ages = [(date - born).days / 365.25] if born and date else []
    if found := _AGE.fullmatch(text(header.dataset, "PatientAge").upper()):
        ages.insert(0, int(found[1]) / _UNITS_A_YEAR[found[2]])
    return next((age for age in ages if 0 < age <= OLDEST), None)


def acquisition_time(header: Header) -> datetime.time | None:
    """The acquisition's own. That of a series or its content can be the reconstruction's."""
    in_date = text(header.dataset, "AcquisitionDateTime")[8:].replace("-", "+").partition("+")[0]
    for written in (text(header.dataset, "AcquisitionTime"), in_date):
        with suppress(ValueError):  # before DICOM 3, times were written as 10:15:02
            if (time := TM(written.replace(":", ""))) is not None:
                return datetime.time(time.hour, time.minute, time.second, time.microsecond)
    return None
