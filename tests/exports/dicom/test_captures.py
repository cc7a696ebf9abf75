"""The secondary captures: what they say, what they show, and that they are no scan."""

from dataclasses import replace

import numpy as np
from pydicom import dcmread

from ctsieve import find_scans
from ctsieve.exports.dicom import captures
from ctsieve.exports.dicom.exam import EarlierSelf, FollowUp, Unexamined
from ctsieve.exports.drawing import OUTLINE_COLOUR
from ctsieve.exports.flagged import Tracking
from tests.exports.dicom.readers import exam_of, report_by_dcmqi, validator_errors, written
from tests.exports.exports import write_form


def outlined_rows(page):
    return np.flatnonzero((page.pixel_array == OUTLINE_COLOUR).all(axis=-1)[:700].any(axis=1))


def test_a_summary_and_a_page_for_each_finding_with_its_earlier_self(tmp_path):
    exam = exam_of(write_form("axial", tmp_path / "ct"))
    found = exam.scan.findings
    earlier = EarlierSelf("Earlier", exam.scan.read, found.centres_mm[0], found.outlines[0])
    followed = {0: FollowUp(4, Tracking("N4", "2.25.4"), change="growing", earlier=earlier)}
    paths = written(replace(exam, scan=replace(exam.scan, followed=followed)), "sc", tmp_path)
    summary, second, first = pages = list(map(dcmread, paths))
    assert summary.ImageComments.startswith("2 findings flagged")
    assert all(word in first.ImageComments for word in ("N4", "268 mm³", "growing"))
    assert all("research use" in page.ImageComments for page in pages)
    assert [page.InstanceNumber for page in pages] == [1, 2, 3]
    assert len({page.SeriesInstanceUID for page in pages}) == 1
    assert np.ptp(outlined_rows(first)) > captures.TILE_PIXELS > np.ptp(outlined_rows(second)) > 30
    assert validator_errors(paths[0]) + validator_errors(paths[1]) == []
    assert len(find_scans(tmp_path).sources) == 1


def test_every_one_of_many_findings_is_listed_and_old_pages_go(tmp_path, monkeypatch):
    monkeypatch.setattr(captures, "MOST_PICTURED", 2)
    source = write_form("axial", tmp_path / "ct")
    many = exam_of(source, shares=np.random.default_rng(0).uniform(0.2, 0.8, (40, 3)))
    *summary, _, _ = (dcmread(path).ImageComments for path in written(many, "sc", tmp_path))
    assert len(summary) == 2 and "Only the 2 largest" in summary[0]
    assert all(f"Finding {number}:" in "".join(summary) for number in range(1, 41))
    (path,) = written(exam_of(source, shares=[], limits=("Little lung.",)), "sc", tmp_path)
    assert list(tmp_path.glob("*.dcm")) == [path]
    assert dcmread(path).ImageComments.startswith("Nothing flagged, but the scan is limited")


def test_a_study_that_was_not_examined_says_why_and_never_that_it_is_clear(tmp_path):
    exam = exam_of(write_form("axial", tmp_path / "ct"))
    exam = replace(exam, scan=Unexamined(exam.header, "a slice is missing."))
    assert written(exam, "seg", tmp_path) == []
    for (path,) in (written(exam, kind, tmp_path) for kind in ("sc", "sr")):
        assert b"Not examined, because: a slice is missing." in path.read_bytes()
        assert b"flagged" not in path.read_bytes()
        assert "NOT EXAMINED" in dcmread(path).SeriesDescription
        assert validator_errors(path) == []
    assert report_by_dcmqi(path)["Measurements"] == []
