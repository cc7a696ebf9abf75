"""Exports are read back with highdicom, and placed by the source files' own tags."""

import json
import shutil
import subprocess

import highdicom as hd
import numpy as np
import pytest
from pydicom import dcmread
from pydicom.sr.codedict import codes
from scipy.spatial import KDTree

from ctsieve import Findings, InputError, Marks, find_scans, read_scan
from ctsieve.core.findings import Outline
from ctsieve.reports.dicom.segmentation import write_segmentation
from ctsieve.reports.dicom.series import read_source_series
from ctsieve.reports.dicom.structured_report import write_report
from ctsieve.reports.flagged import Origin
from ctsieve.reports.slicer import write_markups
from tests import dicom_files
from tests.small_scans import reoriented, small_scan, tilted

ORIGIN = Origin("0123abcd", "lung-nodule", "lung")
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


def findings_in(scan, shares=((0.3, 0.3, 0.27), (0.72, 0.6, 0.7)), limits=()):
    """Flagged balls at these shares of the scan's extent, and one mark that is not flagged."""
    centres = scan.to_mm(np.array([*shares, (0.5, 0.5, 0.5)]) * scan.hu.shape)
    flagged = np.arange(len(centres)) < len(shares)
    columns = {"flagged": flagged, "volume_mm3": 268.0, "mean_hu": np.nan, "side": "left"}
    probabilities = np.linspace(0.9, 0.1, len(centres))
    marks = Marks.of(scan.id, centres, diameters_mm=8, probabilities=probabilities, columns=columns)
    outlines = {row: ball(scan, centre) for row, centre in enumerate(centres)}
    return Findings(**vars(marks), limits=limits, outlines=outlines)


def exported(source, out, **options):
    findings = findings_in(read_scan(source), **options)
    series = read_source_series(find_scans(source).sources[0])
    write_report(out / "sr.dcm", findings, series, ORIGIN)
    write_segmentation(out / "seg.dcm", findings, series, ORIGIN)
    return findings, hd.sr.srread(out / "sr.dcm"), hd.seg.segread(out / "seg.dcm")


def validator_errors(path):
    if not shutil.which("dciodvfy"):
        pytest.skip("needs dciodvfy, from dicom3tools")
    output = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace")
    assert "Segmentation" in output.stderr or "ComprehensiveSR" in output.stderr
    return [line for line in output.stderr.splitlines() if "Error" in line]


def plane_of(images, instance, frame):
    """Position, orientation and pixel spacing of a referenced image."""
    image = images[instance]
    if frame is None:
        return image.ImagePositionPatient, image.ImageOrientationPatient, image.PixelSpacing
    shared = image.SharedFunctionalGroupsSequence[0]
    own = image.PerFrameFunctionalGroupsSequence[int(frame) - 1]
    return (
        own.PlanePositionSequence[0].ImagePositionPatient,
        shared.PlaneOrientationSequence[0].ImageOrientationPatient,
        shared.PixelMeasuresSequence[0].PixelSpacing,
    )


def check_report(report, findings, images, half_step_mm):
    groups = report.content.get_planar_roi_measurement_groups()
    assert len(groups) == findings.flagged.sum()
    for group, centre_mm, probability in zip(
        groups, findings.centres_mm, findings.probabilities, strict=False
    ):
        image = group.roi.ContentSequence[0].ReferencedSOPSequence[0]
        plane = plane_of(images, image.ReferencedSOPInstanceUID, image.get("ReferencedFrameNumber"))
        middle, edge = hd.spatial.ImageToReferenceTransformer(*plane)(group.roi.value)
        across_mm = abs((middle - centre_mm) @ np.cross(plane[1][:3], plane[1][3:]))
        assert across_mm <= half_step_mm + 0.01
        assert np.linalg.norm(middle - centre_mm) == pytest.approx(across_mm, abs=0.01)
        assert np.linalg.norm(edge - middle) == pytest.approx(RADIUS_MM, abs=0.01)
        (certainty,) = group.get_measurements(name=codes.DCM.CertaintyOfFinding)
        assert certainty.value == pytest.approx(100 * probability, abs=0.01)


def segment_points_mm(segmentation, number, images):
    points = []
    frames = segmentation.pixel_array.reshape(-1, segmentation.Rows, segmentation.Columns)
    shared = segmentation.SharedFunctionalGroupsSequence[0]
    for mask, group in zip(frames, segmentation.PerFrameFunctionalGroupsSequence, strict=True):
        owner = group if "SegmentIdentificationSequence" in group else shared
        if owner.SegmentIdentificationSequence[0].ReferencedSegmentNumber == number:
            image = group.DerivationImageSequence[0].SourceImageSequence[0]
            frame = image.get("ReferencedFrameNumber")
            plane = plane_of(images, image.ReferencedSOPInstanceUID, frame)
            own = (
                group.PlanePositionSequence[0].ImagePositionPatient,
                shared.PlaneOrientationSequence[0].ImageOrientationPatient,
                shared.PixelMeasuresSequence[0].PixelSpacing,
            )
            assert np.concatenate(own) == pytest.approx(np.concatenate(plane), abs=1e-4)
            points += list(hd.spatial.PixelToReferenceTransformer(*own)(np.argwhere(mask)[:, ::-1]))
    return np.array(points)


def check_segmentation(segmentation, findings, images, *, exact=True):
    assert segmentation.number_of_segments == findings.flagged.sum()
    for row in range(segmentation.number_of_segments):
        points = segment_points_mm(segmentation, row + 1, images)
        outline = findings.outlines[row]
        voxels = np.argwhere(outline.mask) @ outline.affine[:3, :3].T + outline.affine[:3, 3]
        assert KDTree(voxels).query(points)[0].max() < (0.01 if exact else 1.01)
        assert len(points) == len(voxels) if exact else len(points) > len(voxels) / 3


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
    "prone feet first": lambda s: dicom_files.slices(reoriented(s, (0, 1, 2), (0, 1))),
    "coronal": lambda s: dicom_files.slices(reoriented(s, (1, 0, 2), (1,))),
    "sagittal": lambda s: dicom_files.slices(reoriented(s, (2, 0, 1), (1,))),
    "tilted": lambda s: dicom_files.slices(tilted(s, 20)),
    "uneven": uneven,
    "jittered, with duplicates": jittered,
    "enhanced": lambda s: [dicom_files.enhanced(s, np.random.default_rng(0).permutation(16))],
    "enhanced, in two files": lambda s: [
        dicom_files.enhanced(s, range(8)),
        dicom_files.enhanced(s, range(8, 16), SOPInstanceUID="2.25.7"),
    ],
    "anonymised": lambda s: dicom_files.slices(s, **dict.fromkeys(TYPE_2.split())),
}


@pytest.mark.parametrize("form", FORMS)
def test_dicom_exports_lie_at_the_findings_and_are_valid(form, tmp_path):
    source = dicom_files.save(FORMS[form](small_scan()), tmp_path / "ct")
    images = {image.SOPInstanceUID: image for image in map(dcmread, source.iterdir())}
    findings, report, segmentation = exported(source, tmp_path)
    check_report(report, findings, images, half_step_mm=2 if form == "uneven" else 1)
    check_segmentation(segmentation, findings, images, exact=form != "uneven")
    study = next(iter(images.values())).StudyInstanceUID
    assert report.StudyInstanceUID == segmentation.StudyInstanceUID == study
    assert validator_errors(tmp_path / "sr.dcm") + validator_errors(tmp_path / "seg.dcm") == []


def test_exports_of_a_real_scan(shared, tmp_path):
    source = shared / "data/abdomen/HCC_048.zip"
    shutil.unpack_archive(source, tmp_path / "ct")
    images = {image.SOPInstanceUID: image for image in map(dcmread, (tmp_path / "ct").iterdir())}
    findings, report, segmentation = exported(source, tmp_path)
    check_report(report, findings, images, half_step_mm=1.25)
    check_segmentation(segmentation, findings, images)
    centre_mm = findings.centres_mm[0]
    volume = segmentation.get_volume(combine_segments=True)
    assert volume.array[*np.rint(volume.map_reference_to_indices(centre_mm[None])[0]).astype(int)]
    assert validator_errors(tmp_path / "sr.dcm") + validator_errors(tmp_path / "seg.dcm") == []


def test_overlapping_outlines_both_stay_whole(tmp_path):
    source = dicom_files.write_series(small_scan(), tmp_path / "ct")
    images = {image.SOPInstanceUID: image for image in map(dcmread, source.iterdir())}
    findings, report, segmentation = exported(source, tmp_path, shares=[(0.5, 0.5, 0.5)] * 2)
    check_segmentation(segmentation, findings, images)
    linked = [group.tracking_uid for group in report.content.get_planar_roi_measurement_groups()]
    assert [segment.TrackingUID for segment in segmentation.SegmentSequence] == linked
    assert len(set(linked)) == 2


def test_a_scan_without_findings_says_so_and_keeps_its_limits(tmp_path):
    source = dicom_files.write_series(small_scan(), tmp_path / "ct")
    _, report, segmentation = exported(source, tmp_path, shares=[], limits=("Little lung.",))
    assert report.content.get_planar_roi_measurement_groups() == []
    remarks = [item.TextValue for item in report.ContentSequence[-1].ContentSequence]
    assert remarks[:2] == ["No finding was flagged.", "Little lung."]
    assert not segmentation.pixel_array.any()
    assert "limited" in segmentation.SeriesDescription
    assert validator_errors(tmp_path / "sr.dcm") + validator_errors(tmp_path / "seg.dcm") == []


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_the_patient_is_inherited_but_impossible_values_are_not(tmp_path):
    tags = {"PatientName": "Müller^Zoë", "PatientBirthDate": "ANON", "PatientSex": "U"}
    source = dicom_files.write_series(
        small_scan(), tmp_path / "ct", SpecificCharacterSet="ISO_IR 100", **tags
    )
    for result in exported(source, tmp_path)[1:]:
        assert (result.PatientName, result.PatientID) == ("Müller^Zoë", "PHANTOM")
        assert not result.PatientBirthDate
        assert not result.PatientSex


@pytest.mark.parametrize(
    ("tags", "cause"),
    [({"StudyInstanceUID": None}, "no StudyInstanceUID"), ({"SOPInstanceUID": "2.25.1"}, "share")],
)
def test_images_that_cannot_be_referred_to_are_refused(tags, cause, tmp_path):
    source = dicom_files.write_series(small_scan(), tmp_path, **tags)
    with pytest.raises(InputError, match=cause):
        read_source_series(find_scans(source).sources[0])


def test_markups_hold_the_flagged_findings_in_lps(tmp_path):
    findings = findings_in(small_scan())
    write_markups(tmp_path / "a.mrk.json", findings, ORIGIN)
    (markup,) = json.loads((tmp_path / "a.mrk.json").read_text())["markups"]
    assert (markup["type"], markup["coordinateSystem"]) == ("Fiducial", "LPS")
    positions = np.array([point["position"] for point in markup["controlPoints"]])
    assert positions == pytest.approx(findings.centres_mm[:2], abs=1e-3)
