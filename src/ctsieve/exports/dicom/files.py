"""One scan's DICOM objects as the files of an export."""

import glob
from pathlib import Path

from ctsieve.core.errors import InputError
from ctsieve.exports.dicom.exam import ExamResults
from ctsieve.exports.dicom.formats import DicomFormat
from ctsieve.exports.dicom.instance import is_our_dicom
from ctsieve.exports.dicom.results import dicom_objects
from ctsieve.store.atomic import atomic_write


def write_dicom(exam: ExamResults, kind: DicomFormat, stem: Path) -> list[Path]:
    """The files are `stem` with their suffixes. Captures left from an earlier export go."""
    objects = dicom_objects(exam, [kind])
    files = {stem.with_name(stem.name + each.name.suffix): each.data for each in objects}
    for path in files:
        if path.exists() and not (path.is_file() and is_our_dicom(path)):
            raise InputError(
                f"{path}: is not an export of ctsieve's, or has been saved by another program "
                "since. Move it, or export into another folder."
            )
    for path, data in files.items():
        with atomic_write(path) as temporary:
            temporary.write_bytes(data)
    for path in stem.parent.glob(f"{glob.escape(stem.name)}.{kind}-[0-9][0-9][0-9].dcm"):
        if path not in files and is_our_dicom(path):
            path.unlink()
    return list(files)
