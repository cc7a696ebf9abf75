"""Make data sets a new series in the study of their source, and encode them."""

import hashlib
import io
import re
from collections.abc import Sequence
from pathlib import Path

from pydicom import dcmwrite, uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.sr.coding import Code

from ctsieve.exports.dicom.exam import ExamResults
from ctsieve.exports.dicom.formats import DicomFormat, DicomObject, ObjectName
from ctsieve.exports.dicom.items import coded, derived_uid, item
from ctsieve.exports.dicom.patient import DATE, TIME, inherit
from ctsieve.exports.flagged import PRODUCT
from ctsieve.io.dicom.header import Header, read_header, text
from ctsieve.io.scans import ScanError
from ctsieve.io.sources.storage import File
from ctsieve.version import __version__

DEVICE_UID = derived_uid("device")
PROCESSING_EQUIPMENT = Code("109102", "DCM", "Processing Equipment")
UNDATED = "19000101", "000000"


def as_series(
    datasets: Sequence[Dataset], kind: DicomFormat, exam: ExamResults
) -> list[DicomObject]:
    """The UIDs come from all that the objects say, and nothing in them from the time of writing.

    So a PACS keeps one copy of results that are sent again, and takes changed ones as new.
    """
    digest = hashlib.sha256()
    for number, dataset in enumerate(datasets, 1):
        dataset.update(_common(kind, exam))
        dataset.InstanceNumber = number
        inherit(dataset, exam.header, names=exam.names)
        dcmwrite(encoded := io.BytesIO(), dataset, implicit_vr=False, little_endian=True)
        digest.update(encoded.getbuffer())
    objects = []
    for number, dataset in enumerate(datasets, 1):
        dataset.SeriesInstanceUID = derived_uid("series", digest.hexdigest())
        dataset.SOPInstanceUID = derived_uid("instance", digest.hexdigest(), number)
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        dcmwrite(encoded := io.BytesIO(), dataset, enforce_file_format=True)
        uids = dataset.SeriesInstanceUID, dataset.SOPClassUID, dataset.SOPInstanceUID
        objects.append(DicomObject(ObjectName(kind, number, *map(str, uids)), encoded.getvalue()))
    return objects


def _common(kind: DicomFormat, exam: ExamResults) -> Dataset:
    equipment = {
        "Manufacturer": PRODUCT,
        "ManufacturerModelName": PRODUCT,
        "DeviceSerialNumber": "0",
        "SoftwareVersions": [__version__, f"model {exam.origin.model}"],
    }
    purpose = coded(PROCESSING_EQUIPMENT)
    algorithm = item(**equipment, DeviceUID=DEVICE_UID, PurposeOfReferenceCodeSequence=purpose)
    common = item(
        **equipment,
        ContributingEquipmentSequence=[algorithm],
        SeriesNumber=exam.series_number(kind),
    )
    common.ContentDate, common.ContentTime = _moment(exam.header)
    # An SR has a place of its own for its predecessor.
    replaced = {name.series_uid for name in exam.predecessors if name.format is kind}
    if replaced and kind is not DicomFormat.SR:
        study = {"StudyInstanceUID": exam.header.study_uid, "PurposeOfReferenceCodeSequence": []}
        common.RelatedSeriesSequence = [item(**study, SeriesInstanceUID=each) for each in replaced]
    return common


def _moment(source: Header) -> tuple[str, str]:
    for event in ("Content", "Series", "Study"):
        date, time = (text(source.dataset, f"{event}{part}") for part in ("Date", "Time"))
        if re.fullmatch(DATE, date):
            return date, time if re.fullmatch(TIME, time) else UNDATED[1]
    return UNDATED


def is_our_dicom(path: Path) -> bool:
    try:
        header = read_header(File.at(path))
    except ScanError:
        return False
    return header is not None and text(header.dataset, "Manufacturer") == PRODUCT
