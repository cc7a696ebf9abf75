"""The SEG as dcmqi stacks it, as OHIF lays it on its source, and as its own tags place it."""

import shutil

import numpy as np
import pytest
from pydicom import dcmread
from scipy.spatial import KDTree

from ctsieve import read_scan
from tests.exports.dicom import readers
from tests.exports.dicom.readers import exported, segments_by_dcmqi, validator_errors
from tests.exports.exports import FORMS, voxels_mm, write_form


def segment_points_mm(segmentation, number, images):
    """By each frame's own tags, which must be those of its source image if it names one."""
    points = []
    frames = segmentation.pixel_array.reshape(-1, segmentation.Rows, segmentation.Columns)
    for n, group in enumerate(segmentation.PerFrameFunctionalGroupsSequence):
        if group.SegmentIdentificationSequence[0].ReferencedSegmentNumber == number:
            own = readers.plane_of_frame(segmentation, n)
            for derivation in group.get("DerivationImageSequence", []):
                plane = readers.plane_of(images, derivation.SourceImageSequence[0])
                assert np.concatenate(own) == pytest.approx(np.concatenate(plane), abs=1e-4)
            points += list(readers.to_mm(own, np.argwhere(frames[n])[:, ::-1]))
    return np.array(points)


def check_segments(segments, findings, scan, *, whole=True, on_voxels=True):
    """Every voxel that is read back lies in one of the outline's, and together they fill it."""
    assert len(segments) == findings.flagged.sum()
    for row, points in enumerate(segments):
        voxels = scan.to_index(voxels_mm(findings.outlines[row]))
        apart = KDTree(voxels).query(scan.to_index(points), p=np.inf)[0]
        assert apart.max() < (0.01 if on_voxels else 0.501)
        assert np.abs(scan.to_index(points).mean(axis=0) - voxels.mean(axis=0)).max() <= 0.5
        assert len(points) == len(voxels) if whole else len(points) > len(voxels) / 3


@pytest.mark.parametrize("form", FORMS)
def test_the_outlines_lie_at_the_findings_for_every_reader(form, tmp_path):
    source = write_form(form, tmp_path / "ct")
    findings, _, path = exported(source, tmp_path)
    scan, images, segmentation = read_scan(source), readers.images_in(source), dcmread(path)
    exactness = {"whole": "uneven" not in form, "on_voxels": "tilted" not in form}
    by_tags = [segment_points_mm(segmentation, number, images) for number in (1, 2)]
    check_segments(by_tags, findings, scan, **exactness)
    # OHIF lays a frame on the image that it names, so only frames with its pixels may name one.
    groups = segmentation.PerFrameFunctionalGroupsSequence
    assert {"DerivationImageSequence" in group for group in groups} == {"tilted" not in form}
    assert "SourceImageSequence" not in segmentation
    assert segmentation.StudyInstanceUID == next(iter(images.values())).StudyInstanceUID
    check_segments(segments_by_dcmqi(path), findings, scan, **exactness)
    assert validator_errors(path) == []


def test_outlines_in_the_corners_of_a_tilted_scan_are_whole(tmp_path):
    for form in ("tilted", "tilted the other way"):
        source = write_form(form, tmp_path / form / "ct")
        corners = [(slices, rows, 0.5) for slices in (0.01, 0.93) for rows in (0.01, 0.97)]
        findings, _, path = exported(source, source.parent, shares=corners)
        check_segments(segments_by_dcmqi(path), findings, read_scan(source), on_voxels=False)


def test_the_segmentation_of_a_real_scan(shared, tmp_path):
    shutil.unpack_archive(shared / "data/abdomen/HCC_048.zip", tmp_path / "ct")
    findings, report, path = exported(tmp_path / "ct", tmp_path)
    check_segments(segments_by_dcmqi(path), findings, read_scan(tmp_path / "ct"))
    assert len(readers.report_by_dcmqi(report)["Measurements"]) == 2
    assert validator_errors(path) + validator_errors(report) == []


@pytest.mark.parametrize("form", ["axial", "tilted"])
def test_highdicom_reads_the_volume(form, tmp_path):
    findings, _, path = exported(write_form(form, tmp_path / "ct"), tmp_path)
    volume = readers.highdicom().seg.segread(path).get_volume(combine_segments=True)
    for row in (0, 1):
        points = volume.map_indices_to_reference(np.argwhere(volume.array == row + 1))
        assert points.mean(axis=0) == pytest.approx(findings.centres_mm[row], abs=0.35)


def test_overlapping_outlines_both_stay_whole_and_are_linked_to_the_report(tmp_path):
    source = write_form("axial", tmp_path / "ct")
    findings, report, path = exported(source, tmp_path, shares=[(0.5, 0.5, 0.5)] * 2)
    check_segments(segments_by_dcmqi(path), findings, read_scan(source))
    linked = [
        g["TrackingUniqueIdentifier"] for g in readers.report_by_dcmqi(report)["Measurements"]
    ]
    assert [segment.TrackingUID for segment in dcmread(path).SegmentSequence] == linked
    assert len(set(linked)) == 2
    assert dcmread(path).SegmentsOverlap == "YES"


@pytest.mark.parametrize("form", ["axial", "uneven and tilted"])
def test_a_scan_without_findings_has_one_blank_segment(form, tmp_path):
    source = write_form(form, tmp_path / "ct")
    *_, path = exported(source, tmp_path, shares=[], limits=("Little lung.",))
    assert [len(points) for points in segments_by_dcmqi(path)] == [0]
    assert "limited" in dcmread(path).SeriesDescription
    assert validator_errors(path) == []
