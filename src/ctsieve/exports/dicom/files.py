"""One scan's DICOM objects as the files of an export."""

import glob
from pathlib import Path

from ctsieve.exports.dicom.exam import Examined, ExamResults
from ctsieve.exports.dicom.formats import DicomFormat
from ctsieve.exports.dicom.instance import is_our_dicom
from ctsieve.exports.dicom.results import dicom_objects
from ctsieve.exports.dicom.series import read_source_series
from ctsieve.exports.job import ScanExport, Written, refuse_to_replace
from ctsieve.store.atomic import atomic_write

TABLES: dict[str, list[str]] = {}


def export_scan(job: ScanExport) -> Written:
    scan = Examined(read_source_series(job.source()), job.findings, job.read_scan)
    kind = DicomFormat(job.options.to.removeprefix("dicom-"))
    return Written(write_dicom(ExamResults(scan, job.origin), kind, job.stem))


def write_dicom(exam: ExamResults, kind: DicomFormat, stem: Path) -> list[Path]:
    """The files are `stem` with their suffixes. Captures left from an earlier export go."""
    objects = dicom_objects(exam, [kind])
    files = {stem.with_name(stem.name + each.name.suffix): each.data for each in objects}
    for path in files:
        refuse_to_replace(path, is_our_dicom)
    for path, data in files.items():
        with atomic_write(path) as temporary:
            temporary.write_bytes(data)
    for path in stem.parent.glob(f"{glob.escape(stem.name)}.{kind}-[0-9][0-9][0-9].dcm"):
        if path not in files and is_our_dicom(path):
            path.unlink()
    return list(files)
