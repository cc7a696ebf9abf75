"""The SR as dcmqi reads it, and as 3D Slicer, which uses highdicom, would place its regions."""

import re
from dataclasses import replace

import numpy as np
import pytest
from pydicom import dcmread, uid
from pydicom.sr.codedict import codes

from ctsieve.exports.dicom.exam import FollowUp
from ctsieve.exports.flagged import Category, Tracking
from tests.exports.dicom import readers
from tests.exports.dicom.readers import exam_of, exported, report_by_dcmqi, validator_errors
from tests.exports.exports import FORMS, ORIGIN, voxels_mm, write_form

BOXED = ("axial", "uneven", "jittered, with duplicates", "anonymised")


def measured(group):
    return {m["quantity"]["CodeValue"]: float(m["value"]) for m in group["measurementItems"]}


def evaluations(group):
    pairs = [(e["conceptCode"], e["conceptValue"]) for e in group["qualitativeEvaluations"]]
    return {n["CodeValue"]: v if isinstance(v, str) else v["CodeValue"] for n, v in pairs}


def named(node, code):
    return [n for n in node.ContentSequence if n.ConceptNameCodeSequence[0].CodeValue == code.value]


@pytest.mark.parametrize("form", FORMS)
def test_dcmqi_reads_each_finding_and_the_report_is_valid(form, tmp_path):
    findings, path, _ = exported(write_form(form, tmp_path / "ct"), tmp_path)
    groups = report_by_dcmqi(path)["Measurements"]
    assert [group["TrackingIdentifier"] for group in groups] == ["Finding 1", "Finding 2"]
    for row, group in enumerate(groups):
        centre = re.findall(r"-?\d+\.\d+", evaluations(group)[codes.DCM.Comment.value])
        assert np.array(centre, float) == pytest.approx(findings.centres_mm[row], abs=0.006)
        assert measured(group) == {
            "NUMBER": row + 1,
            codes.DCM.CertaintyOfFinding.value: pytest.approx(100 * findings.probabilities[row]),
            codes.SCT.Diameter.value: 8,
            codes.SCT.Volume.value: 268,
        }
    assert validator_errors(path) == []


@pytest.mark.parametrize("form", FORMS)
def test_the_regions_lie_at_the_findings_by_the_standard_and_in_slicer(form, tmp_path):
    sr = readers.highdicom().sr
    source = write_form(form, tmp_path / "ct")
    findings, path, _ = exported(source, tmp_path)
    report, images = sr.srread(path), readers.images_in(source)
    kind = sr.GraphicTypeValues.POLYLINE if form in BOXED else sr.GraphicTypeValues3D.POINT
    groups = report.content.get_planar_roi_measurement_groups(
        reference_type=codes.DCM.ImageRegion, graphic_type=kind
    )
    assert len(groups) == 2
    assert (report.SOPClassUID == uid.ComprehensiveSRStorage) == (form in BOXED)
    for row, group in enumerate(groups):
        centre_mm = findings.centres_mm[row]
        assert group.finding_type == codes.SCT.Nodule
        assert group.finding_sites[0].laterality == codes.SCT.Left
        if form not in BOXED:
            assert group.roi.value[0] == pytest.approx(centre_mm, abs=0.001)
            image = next(iter(images.values()))
            assert group.roi.frame_of_reference_uid == image.FrameOfReferenceUID
            continue
        (purpose,) = group.get_qualitative_evaluations(name=codes.DCM.GeometricPurposeOfRegion)
        assert purpose.value.value == "75958009"  # bounded by, which makes it a box to Slicer
        plane = readers.plane_of(images, group.roi.ContentSequence[0].ReferencedSOPSequence[0])
        corners_mm = readers.to_mm(plane, group.roi.value - 0.5)
        assert (corners_mm[0] == corners_mm[4]).all()
        assert corners_mm[:4, :2].mean(axis=0) == pytest.approx(centre_mm[:2], abs=0.01)
        assert abs(corners_mm[0, 2] - centre_mm[2]) <= (2 if form == "uneven" else 1)
        voxels = voxels_mm(findings.outlines[row])[:, :2]
        margins = [voxels.min(axis=0) - corners_mm[0, :2], corners_mm[2, :2] - voxels.max(axis=0)]
        assert np.min(margins) > 0.34 and np.max(margins) < 1.1
        # Slicer ignores the orientation, and the half pixel between a corner and a centre.
        in_slicer_mm = np.array(plane[0][:2]) + group.roi.value[:4].mean(axis=0) * plane[2]
        assert in_slicer_mm == pytest.approx(centre_mm[:2], abs=0.351)


def test_a_scan_without_findings_has_the_measurements_container_and_says_why(tmp_path):
    source = write_form("axial", tmp_path / "ct")
    _, path, _ = exported(source, tmp_path, shares=[], limits=("Little lung.",))
    report = dcmread(path)
    (measurements,) = named(report, codes.DCM.ImagingMeasurements)
    assert measurements.ContentSequence and not named(measurements, codes.DCM.MeasurementGroup)
    remarks = [item.TextValue for item in report.ContentSequence[-1].ContentSequence]
    assert remarks[:2] == ["No finding was flagged.", "Little lung."]
    assert report_by_dcmqi(path)["Measurements"] == []
    assert validator_errors(path) == []
    assert readers.highdicom().sr.srread(path).content.get_planar_roi_measurement_groups() == []


def test_a_finding_outside_any_known_organ_still_has_a_site(tmp_path):
    origin = replace(ORIGIN, task="own", region="body")
    _, path, _ = exported(write_form("axial", tmp_path / "ct"), tmp_path, origin, type="solid")
    group = report_by_dcmqi(path)["Measurements"][0]
    assert group["FindingSite"]["CodeValue"] == codes.SCT.AnatomicalStructure.value
    assert "RID6037" not in evaluations(group)  # those codes are for lung nodules


def test_the_report_carries_lobe_sizes_tracking_and_categories(tmp_path):
    columns = {"type": "part-solid", "mean_axis_mm": 7.5, "solid_mm": [3.25, np.nan, 0]}
    lung_rads = Category("Lung-RADS 2022", "4A", "solid part ≥ 6 mm")
    fleischner = Category("Fleischner 2017", "CT at 3 to 6 months")
    followed = {
        2: FollowUp(7, Tracking("Nodule 7", "2.25.77"), lung_rads, "growing", 80, 210),
        1: FollowUp(2, Tracking("Finding 2", "2.25.78"), fleischner),
    }
    source = write_form("axial", tmp_path / "ct")
    exam = exam_of(source, followed=followed, lobe=["LLL", "", "RUL"], **columns)
    exam = replace(
        exam,
        scan=replace(exam.scan, findings=exam.scan.findings.take([2, 1, 0])),
        category=Category("Lung-RADS 2022", "4B"),
        reader_category=Category("Lung-RADS 2022", "4X", "by ann"),
    )
    (path,) = readers.written(exam, "sr", tmp_path)
    second, first = report_by_dcmqi(path)["Measurements"]
    assert (first["TrackingIdentifier"], second["TrackingIdentifier"]) == ("Nodule 7", "Finding 2")
    assert first["TrackingUniqueIdentifier"] == "2.25.77"
    assert [g["FindingSite"]["CodeValue"] for g in (first, second)] == ["90572001", "39607008"]
    assert first["Laterality"]["CodeValue"] == "7771000"
    assert (measured(first)["RID50155"], measured(first)["RID50154"]) == (7.5, 3.25)
    assert "RID50154" not in measured(second)
    said = {"RID6037": "RID50152", "RID50134": "RID50139"}
    assert said.items() <= evaluations(first).items()
    assert evaluations(first)["111005"] == "Lung-RADS 2022: 4A (solid part ≥ 6 mm)"
    assert evaluations(second)["111005"] == "Fleischner 2017: CT at 3 to 6 months"
    assert "RID50134" not in evaluations(second)
    # OHIF labels a region with its first five numbers.
    assert list(measured(first))[:4] == ["NUMBER", codes.SCT.Volume.value, "RID50155", "RID50154"]
    assert [measured(first)[n] for n in ("NUMBER", "VOLUMECHANGE", "DOUBLINGTIME")] == [7, 80, 210]
    coded, _, final, *_ = dcmread(path).ContentSequence[-1].ContentSequence
    assert coded.ConceptCodeSequence[0].CodeValue == "RID50140"
    assert "reader" in final.ConceptNameCodeSequence[0].CodeMeaning
    assert final.TextValue == "Lung-RADS 2022: 4X (by ann)"
    assert validator_errors(path) == []
