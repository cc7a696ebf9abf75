import json
import re
import subprocess
import sys
from base64 import b64decode
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from ctsieve.core.scan import transform
from ctsieve.io.scans import read_scan
from ctsieve.review.page import pictures
from ctsieve.review.page.stored import LEVEL_HU
from ctsieve.review.page.template import ReportEntry
from tests.dicom_files import write_series
from tests.measure.chest import chest
from tests.measure.shapes import LUNG, ball, scanned
from tests.review.page.builders import MIDDLE, chest_review, entry, report, review_of, run_data


def test_a_cube_holds_the_scans_hu_at_the_places_that_it_states():
    scan = scanned(LUNG, [(ball(6, (5, -8, 3)), 40)], width=70, shear=0.4, noise=0)
    cube = pictures.cube(scan, np.array([1.0, 2.0, 3.0]), np.nan, None)
    levels = np.asarray(Image.open(BytesIO(b64decode(cube["jpeg"])))).reshape(cube["size"][::-1])
    affine = np.c_[np.diag(cube["step"]), cube["origin"]]
    points = transform(affine, np.moveaxis(np.indices(levels.shape)[::-1], 0, -1))
    assert np.abs(LEVEL_HU[levels] - scan.sample(points)).mean() < 6
    assert points[LEVEL_HU[levels] > -400].mean(axis=0) == pytest.approx((5, -8, 3), abs=0.2)


@pytest.mark.parametrize(
    ("scores", "kept"), [((0.9, 0.5, 0.4, 0.3, 0.2, 0.1), 5), ((0.1, 0.1, 0.1, 0.1), 3), ((), 0)]
)
def test_all_that_the_slider_reveals_and_the_best_few_have_pictures(scores, kept):
    review = json.loads(chest_review(scores))
    assert len(review["findings"]) == len(review["pictures"]["findings"]) == kept


def test_the_page_names_no_patient_and_no_path(tmp_path):
    (tmp_path / "Doe_Jane").mkdir()
    write_series(
        chest(MIDDLE), tmp_path / "Doe_Jane", PatientName="Doe^Jane", SeriesDescription="Doe, Jane"
    )
    scan = read_scan(tmp_path / "Doe_Jane")
    text = report(tmp_path, [entry(tmp_path, scan.id, review_of(scan))]).read_text("utf-8")
    assert scan.id in text and scan.description == "Doe, Jane"
    assert not re.search(rf"Doe..?Jane|19500102|{tmp_path.name}", text)


def test_the_policy_allows_no_source_on_a_network(tmp_path):
    text = report(tmp_path, [entry(tmp_path, "a", chest_review())]).read_text("utf-8")
    policy = re.search(r'Security-Policy" content="(.*?)"', text)[1].replace("&#39;", "'")
    sources = {word for rule in policy.split("; ") for word in rule.split()[1:]}
    assert policy.startswith("default-src 'none'")
    assert {word for word in sources if not word.startswith("'sha256-")} == {"'none'", "data:"}


def test_pictures_move_beside_a_large_page_and_only_ours_are_cleared(tmp_path):
    entries = [entry(tmp_path, "a", chest_review()), entry(tmp_path, "b", chest_review((0.9,)))]
    whole = report(tmp_path, entries).read_bytes()
    assert not (tmp_path / "report_data").exists()
    assert b'"jpeg"' not in report(tmp_path, entries, one_file_bytes=0).read_bytes()
    assert len(list((tmp_path / "report_data").iterdir())) == 2
    (tmp_path / "report_data/scan-notes.js").write_text("mine")
    assert report(tmp_path, entries).read_bytes() == whole
    assert [path.name for path in (tmp_path / "report_data").iterdir()] == ["scan-notes.js"]


@pytest.mark.parametrize("text", [None, "{", '{"format_version": 99}'])
def test_a_scan_whose_review_is_unusable_is_not_shown_as_clear(tmp_path, text):
    if text:
        (tmp_path / "review").write_text(text)
    (scan,) = run_data(report(tmp_path, [ReportEntry("a", "ok", (), tmp_path / "review")]))["scans"]
    assert scan["status"] == "failed"
    assert "Detect in it again" in scan["reasons"][0]


def test_a_rate_between_the_models_points_gets_a_stop_of_its_own(tmp_path):
    def stops(rate):
        run = run_data(report(tmp_path, [], fp_per_scan=rate))
        return [(stop["rate"], stop["extrapolated"]) for stop in run["stops"]]

    assert stops(3) == [(0.125, True), (1, False), (3, False), (8, False)]
    assert stops(0.5)[1] == (0.5, True)


def test_writing_the_page_loads_no_heavy_library():
    code = (
        "import sys, ctsieve.review.page.standalone; print({'numba', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
