"""Findings of known shape, and the forms of DICOM series that they are exported on."""

import numpy as np

from ctsieve import Findings, Marks, Scan
from ctsieve.core.findings import Outline
from ctsieve.core.model_id import ModelId
from ctsieve.exports.flagged import Origin
from tests import dicom_files
from tests.small_scans import reoriented, small_scan, tilted

ORIGIN = Origin(ModelId("0123abcd", "lung-nodule", "2"), "lung-nodule", "lung")
RADIUS_MM = 4.0
TYPE_2 = (
    "PatientName PatientID PatientBirthDate PatientSex StudyID StudyDate StudyTime AccessionNumber "
    "ReferringPhysicianName FrameOfReferenceUID SliceThickness SeriesNumber InstanceNumber"
)


def ball(scan, centre_mm):
    low = np.maximum(np.rint(scan.to_index(centre_mm)) - 8, 0).astype(int)
    high = np.minimum(low + 17, scan.hu.shape)
    index = np.stack(np.indices(high - low), axis=-1) + low
    affine = scan.affine.copy()
    affine[:3, 3] = scan.to_mm(low)
    return Outline(np.linalg.norm(scan.to_mm(index) - centre_mm, axis=-1) < RADIUS_MM, affine)


def findings_in(scan, shares=((0.3, 0.3, 0.27), (0.72, 0.6, 0.7)), limits=(), **columns):
    """Flagged balls at these shares of the scan's extent, and one mark that is not flagged."""
    centres = scan.to_mm(np.array([*shares, (0.5, 0.5, 0.5)]) * scan.hu.shape)
    flagged = np.arange(len(centres)) < len(shares)
    columns |= {"flagged": flagged, "volume_mm3": 268.0, "mean_hu": np.nan, "side": "left"}
    probabilities = np.linspace(0.9, 0.1, len(centres))
    marks = Marks.of(scan.id, centres, diameters_mm=8, probabilities=probabilities, columns=columns)
    outlines = {row: ball(scan, centre) for row, centre in enumerate(centres)}
    return Findings(**vars(marks), limits=limits, outlines=outlines)


def voxels_mm(outline):
    return np.argwhere(outline.mask) @ outline.affine[:3, :3].T + outline.affine[:3, 3]


def with_square_pixels(scan):
    affine = scan.affine.copy()
    affine[1, 1] = affine[0, 2]
    return Scan(scan.hu, affine, scan.id)


def uneven(scan):
    kept = [*range(8), *range(9, len(scan.hu), 2)]
    every = list(dicom_files.slices(scan, InstanceNumber=None))
    return [every[k] for k in kept]


def jittered(scan):
    for k, image in enumerate(dicom_files.slices(scan)):
        image.ImageOrientationPatient = dicom_files.decimals([1, 1e-6 * (k % 3), 0, 0, 1, 0])
        yield from [image] * (1 + k % 2)


FORMS = {
    "axial": dicom_files.slices,
    "oblong pixels": lambda s: dicom_files.slices(small_scan()),
    "prone feet first": lambda s: dicom_files.slices(reoriented(s, (0, 1, 2), (0, 1))),
    "coronal": lambda s: dicom_files.slices(reoriented(s, (1, 0, 2), (1,))),
    "sagittal": lambda s: dicom_files.slices(reoriented(s, (2, 0, 1), (1,))),
    "tilted": lambda s: dicom_files.slices(tilted(s, 20)),
    "tilted the other way": lambda s: dicom_files.slices(tilted(s, -7)),
    "uneven": uneven,
    "uneven and tilted": lambda s: uneven(tilted(s, 15)),
    "jittered, with duplicates": jittered,
    "enhanced": lambda s: [dicom_files.enhanced(s, np.random.default_rng(0).permutation(16))],
    "enhanced, in two files": lambda s: [
        dicom_files.enhanced(s, range(8)),
        dicom_files.enhanced(s, range(8, 16), SOPInstanceUID="2.25.7"),
    ],
    "anonymised": lambda s: dicom_files.slices(s, **dict.fromkeys(TYPE_2.split())),
}


def write_form(form, folder):
    return dicom_files.save(FORMS[form](with_square_pixels(small_scan())), folder)
