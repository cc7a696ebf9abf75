"""Write both DICOM exports, and read them back with other people's programs."""

import json
import shutil
import subprocess
import sysconfig

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import dcmread

from ctsieve import find_scans, read_scan
from ctsieve.exports.dicom.exam import Examined, ExamResults
from ctsieve.exports.dicom.files import write_dicom
from ctsieve.exports.dicom.formats import DicomFormat
from ctsieve.exports.dicom.series import read_source_series
from tests.exports.exports import ORIGIN, findings_in


def exam_of(source, origin=ORIGIN, followed=None, **options):
    scan, series = read_scan(source), read_source_series(find_scans(source).sources[0])
    findings = findings_in(scan, **options)
    return ExamResults(Examined(series, findings, lambda: scan, followed or {}), origin)


def written(exam, kind, out):
    return write_dicom(exam, DicomFormat(kind), out / "results")


def exported(source, out, origin=ORIGIN, **options):
    exam = exam_of(source, origin, **options)
    return exam.scan.findings, *written(exam, "sr", out), *written(exam, "seg", out)


def images_in(folder):
    images = (dcmread(path, stop_before_pixels=True) for path in folder.iterdir())
    return {image.SOPInstanceUID: image for image in images}


def plane_of(images, reference):
    """Position, orientation and pixel spacing of a referenced image, from its own tags."""
    image = images[reference.ReferencedSOPInstanceUID]
    if "ReferencedFrameNumber" not in reference:
        return image.ImagePositionPatient, image.ImageOrientationPatient, image.PixelSpacing
    return plane_of_frame(image, reference.ReferencedFrameNumber - 1)


def plane_of_frame(image, index):
    shared = image.SharedFunctionalGroupsSequence[0]
    return (
        image.PerFrameFunctionalGroupsSequence[index].PlanePositionSequence[0].ImagePositionPatient,
        shared.PlaneOrientationSequence[0].ImageOrientationPatient,
        shared.PixelMeasuresSequence[0].PixelSpacing,
    )


def to_mm(plane, columns_and_rows):
    """PS3.3 C.7.6.2.1.1."""
    position, cosines, spacing = (np.array(part, float) for part in plane)
    return position + (np.asarray(columns_and_rows) * spacing[::-1]) @ cosines.reshape(2, 3)


def validator_errors(path):
    if not shutil.which("dciodvfy"):
        pytest.skip("needs dciodvfy, from dicom3tools")
    output = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace")
    kinds = {"Segmentation", "ComprehensiveSR", "Comprehensive3DSR", "SCImage"}
    assert kinds & set(output.stderr.split())
    return [line for line in output.stderr.splitlines() if "Error" in line]


def dcmqi(program, *arguments):
    pytest.importorskip("dcmqi")
    found = shutil.which(program, path=sysconfig.get_path("scripts"))
    output = subprocess.run([found, *arguments], capture_output=True, text=True, errors="replace")
    assert output.returncode == 0, output.stderr
    assert not [line for line in output.stderr.splitlines() if line.startswith(("E:", "ERROR"))]


def report_by_dcmqi(path):
    dcmqi("tid1500reader", "--inputDICOM", path, "--outputMetadata", path.with_suffix(".json"))
    return json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))


def segments_by_dcmqi(path):
    """The LPS centres of each segment's voxels."""
    folder = path.with_suffix("")
    folder.mkdir()
    dcmqi("segimage2itkimage", "--inputDICOM", path, "--outputDirectory", folder)
    files = sorted(folder.glob("*.nrrd"), key=lambda file: int(file.stem))
    return [labelled_mm(sitk.ReadImage(file)) for file in files]


def labelled_mm(image, label=None):
    values = sitk.GetArrayViewFromImage(image)
    indices = np.argwhere(values if label is None else values == label)[:, ::-1]
    return np.array([image.TransformIndexToPhysicalPoint(index) for index in indices.tolist()])


def highdicom():
    return pytest.importorskip("highdicom", reason="highdicom needs a compiler on this Python")
