"""The one builder of DICOM results, for `export`, `report` and the node."""

import warnings
from collections.abc import Collection

from ctsieve.exports.dicom.exam import Examined, ExamResults
from ctsieve.exports.dicom.formats import DicomFormat, DicomObject
from ctsieve.exports.dicom.instance import as_series
from ctsieve.exports.dicom.segmentation import segmentation
from ctsieve.exports.dicom.structured_report import structured_report


def dicom_objects(exam: ExamResults, formats: Collection[DicomFormat]) -> list[DicomObject]:
    """Each format is one series, whose bytes do not depend on which others are asked for.

    A study that was not examined has no SEG.
    """
    objects = []
    with warnings.catch_warnings(action="ignore"):  # about the source's values, which we must keep
        if DicomFormat.SC in formats:
            from ctsieve.exports.dicom.captures import captures  # only pictures need SciPy

            objects += as_series(captures(exam), DicomFormat.SC, exam)
        if DicomFormat.SEG in formats and isinstance(exam.scan, Examined):
            objects += as_series([segmentation(exam, exam.scan)], DicomFormat.SEG, exam)
        if DicomFormat.SR in formats:
            objects += as_series([structured_report(exam)], DicomFormat.SR, exam)
    return objects
