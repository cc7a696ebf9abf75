"""Make a data set a new series in the study of its source, and write it."""

import hashlib
import io
import re
from datetime import datetime
from pathlib import Path

from pydicom import dcmwrite, uid
from pydicom.dataset import Dataset, FileMetaDataset

from ctsieve.core.model_id import ModelId
from ctsieve.exports.dicom.items import derived_uid, item
from ctsieve.exports.flagged import PRODUCT
from ctsieve.io.dicom.header import Header, parsing, read_header, text
from ctsieve.io.scans import ScanError
from ctsieve.io.sources.storage import File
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
COMMON = {
    "SpecificCharacterSet": UTF_8,
    "InstanceNumber": 1,
    "Manufacturer": PRODUCT,
    "ManufacturerModelName": PRODUCT,
    "DeviceSerialNumber": "0",
}


def save_in_study(dataset: Dataset, source: Header, model: ModelId, path: Path) -> None:
    """The UIDs come from all that the object says, except for the time of writing.

    So a PACS keeps one copy of an export that is repeated, and takes a changed one as new.
    """
    dataset.update(item(**COMMON, SoftwareVersions=[__version__, f"model {model}"]))
    _inherit(dataset, source)
    encoded = io.BytesIO()
    dcmwrite(encoded, dataset, implicit_vr=False, little_endian=True)
    digest = hashlib.sha256(encoded.getbuffer()).hexdigest()
    dataset.SeriesInstanceUID = derived_uid("series", digest)
    dataset.SOPInstanceUID = derived_uid("instance", digest)
    dataset.ContentDate, dataset.ContentTime = datetime.now().strftime("%Y%m%d %H%M%S").split()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dcmwrite(path, dataset, enforce_file_format=True)


def _inherit(dataset: Dataset, source: Header) -> None:
    """Copy the patient and the study as they are in the source."""
    dataset.StudyInstanceUID = source.study_uid
    with parsing(source.file):
        for keyword, pattern in REQUIRED.items():
            value = source.words(keyword)
            setattr(dataset, keyword, value if re.fullmatch(pattern or ".*", value) else "")
        for keyword in OPTIONAL:
            if source.words(keyword):
                setattr(dataset, keyword, source.dataset.get(keyword))
    if "DeidentificationMethod" in dataset and source.words("PatientIdentityRemoved") == "YES":
        dataset.PatientIdentityRemoved = "YES"


def is_our_dicom(path: Path) -> bool:
    try:
        header = read_header(File.at(path))
    except ScanError:
        return False
    return header is not None and text(header.dataset, "Manufacturer") == PRODUCT
