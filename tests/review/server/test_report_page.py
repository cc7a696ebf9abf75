"""What only report.html does. It is tested here to share the browsers with the server's page."""

import json
import shutil
from dataclasses import replace
from itertools import permutations, product

import nibabel
import numpy as np
import pytest

from ctsieve.io.scans import read_scan
from ctsieve.review.page.template import ReportEntry
from ctsieve.verdicts import read_verdicts
from tests.measure.chest import NODULE, chest
from tests.review.page.builders import MIDDLE, chest_review, entry, report, review_of
from tests.review.server.builders import MARKUP, in_chromium, is_white, labels_towards, spot

RIGHT, UP = "\ue014", "\ue013"
ODD_ID = '=1+2,"é"; <i>'


def middle(page):
    image = page.pixels("axial")
    return image[len(image) // 2, image.shape[1] // 2, 0]


def is_yellow(image):
    return image[..., 0] - image[..., 2] > 100


def cards(page):
    return page.texts("#findings small:last-child")


@pytest.fixture
def one_scan(tmp_path):
    return report(tmp_path, [entry(tmp_path, "a", chest_review())]).as_uri()


def test_scrolling_windows_slab_and_outline(page, one_scan):
    def grey(hu, level, width):
        return pytest.approx(((hu - level) / width + 0.5) * 255, abs=9)

    page.open(one_scan)
    assert (middle(page), is_yellow(page.pixels("axial")).any()) == (grey(30, -600, 1500), True)
    page.press("3", "o")
    assert (middle(page), is_yellow(page.pixels("axial")).any()) == (grey(30, 400, 1800), False)
    page.press("1", UP, UP, UP)
    assert page.text("#axial .place") == "z -81.0 mm"
    assert middle(page) == grey(-850, -600, 1500)
    page.press("m")
    assert middle(page) > 200
    page.press("m", "c")
    page.wheel("sagittal", 120)
    page.expect("#sagittal .place", "x -132.0 mm")
    assert page.text("#axial .place") == "z -90.0 mm"


def test_the_slider_names_its_rate_and_reveals_findings_with_pictures(page, one_scan):
    page.open(one_scan)
    assert cards(page) == ["Flagged", "Flagged", "Below threshold"]
    page.press("-")
    assert page.text("#rate-name") == "Expect 1/8 false positive per scan (extrapolated)"
    assert "Nothing is flagged" in page.text("#list-note")
    page.press("+", "+")
    assert page.text("#rate-name") == "Expect 8 false positives per scan"
    assert cards(page) == ["Flagged"] * 5
    page.click("#findings button:last-child")
    assert "0.30, flagged" in page.text("#facts")
    assert middle(page) == pytest.approx(85, abs=9)


def test_verdicts_survive_a_reload_and_a_trip_through_csv(page, tmp_path):
    entries = [entry(tmp_path, "a", chest_review()), entry(tmp_path, ODD_ID, chest_review((0.8,)))]
    page.open(report(tmp_path, entries, one_file_bytes=0).as_uri())
    page.press("a", RIGHT, "r", RIGHT, "r", "x", "n", "u")
    page.driver.refresh()
    page.expect("#verdicts [aria-pressed=true]", "Unsure")
    assert page.text("#scan-id") == ODD_ID

    file = page.download(tmp_path / "verdicts.csv", reader="Zoë")
    rows = [row for rows in read_verdicts(file).by_scan.values() for row in rows]
    assert {(r.scan_id, r.centre_mm, r.diameter_mm, r.probability, r.verdict) for r in rows} == {
        ("a", (-130, 70, -90), 14, 0.9, "accept"),
        ("a", (-270, 55.125, -100), 14, 0.7, "reject"),
        (ODD_ID, (-130, 70, -90), 14, 0.8, "unsure"),
    }
    assert {(row.reader, row.scan_key) for row in rows} == {("Zoë", "key")}
    assert "\"'=1+2" in file.read_text("utf-8")

    (tmp_path / "other").mkdir()
    page.open(report(tmp_path / "other", entries).as_uri())
    assert page.text("#progress") == "0 of 3 flagged reviewed"
    page.load(file)
    page.expect("#progress", "3 of 3")
    assert page.download(tmp_path / "again.csv").read_bytes() == file.read_bytes()


def test_the_browser_keeps_the_first_releases_verdicts_and_ties_them_to_the_scan(page, tmp_path):
    def show(key):
        scan = entry(tmp_path, "ct", chest_review(), key=key)
        page.open(report(tmp_path, [scan], run_key="run").as_uri())

    show("one patient")
    old = json.dumps(["ctsieve", 1, "run", "ct", [-130, 70, -90]], separators=(",", ":"))
    page.script("localStorage.setItem(arguments[0], 'accept')", old)
    for key, shown in (
        ("one patient", "Accept"),
        ("another", "Flagged"),
        ("one patient", "Accept"),
    ):
        show(key)
        assert cards(page)[0] == shown


@in_chromium
def test_the_browser_keeps_the_rows_of_format_2(page, tmp_path):
    address = report(tmp_path, [entry(tmp_path, "ct", chest_review())], run_key="run").as_uri()
    page.open(address)
    key = ["ctsieve", 2, "run", "row", "ct", "key", "", [-130, 70, -90]]
    row = {"seriesuid": "ct", "coordX": "-130", "coordY": "70", "coordZ": "-90", "scan_key": "key"}
    row |= {"verdict": "accept", "format_version": "2", "time": "2020-01-01T12:00:00.000Z"}
    page.script("localStorage.setItem(...[...arguments].map((x) => JSON.stringify(x)))", key, row)
    page.open(address)
    assert cards(page)[0] == "Accept"
    page.press("x")
    page.open(address)
    assert cards(page)[0] == "Flagged" and page.script("return localStorage.length") == 1


def test_loading_takes_a_spreadsheets_csv_and_loses_nothing_to_a_bad_one(page, one_scan, tmp_path):
    def load(name, text):
        (tmp_path / name).write_text(f"reader;seriesuid;coordX;coordY;coordZ;Verdict\n{text}")
        page.load(tmp_path / name)

    page.open(one_scan)
    page.press("a")
    page.fill("#reader", "ann")
    load("bad.csv", "ann;a;-270;55,13;-100;reject\nann;a;-130;70;-90;maybe\n")
    page.expect("#message", 'in row 3, "maybe" is no verdict')
    assert page.text("#progress") == "1 of 2 flagged reviewed"
    load("good.csv", "ann;a;-270;55,13;-100;Unsure\nann;a;-130;70;-90;Rejected\n")
    assert "disagrees with 1 verdict" in page.answer(accept=False)
    page.until(lambda: cards(page)[:2] == ["Accept", "Unsure"])


def test_verdicts_can_be_saved_where_the_browser_keeps_none(page, one_scan, tmp_path):
    page.open(one_scan)
    page.script("Storage.prototype.setItem = () => { throw new Error('full'); }")
    page.press("a")
    assert "will not keep verdicts" in page.text("#unsaved")
    assert "accept" in page.download(tmp_path / "verdicts.csv", reader="ann").read_text()


def test_text_from_files_stays_text(page, tmp_path):
    review = review_of(replace(chest(MIDDLE), description=MARKUP), (0.9,), limits=(MARKUP,))
    page.open(report(tmp_path, [entry(tmp_path, MARKUP, review)], task=MARKUP).as_uri())
    for place in ("h1", "#scans", "#scan-id", "#scan-status"):
        assert MARKUP in page.text(place)
    assert page.script("return document.images.length") == 0


def test_scans_are_ranked_and_none_with_limits_reads_as_clear(page, tmp_path):
    entries = [
        entry(tmp_path, "quiet", chest_review((0.3, 0.2, 0.1, 0.1))),
        entry(tmp_path, "abdomen", chest_review((), ("It shows no lung.",))),
        entry(tmp_path, "worst", chest_review()),
        ReportEntry("cut", "failed", ["A slice is missing."]),
    ]
    page.open(report(tmp_path, entries).as_uri())
    assert page.texts("#scans button") == [
        "cut Failed: A slice is missing.",
        "worst 2 flagged, best 0.90",
        "quiet Nothing flagged",
        "abdomen Limited: It shows no lung.",
    ]
    page.press("n")
    assert cards(page) == ["Below threshold"] * 3
    page.press("n", "a", "x", "g", UP)
    assert page.text("#scan-status").startswith("Limited")
    assert (page.text("#axial .note"), page.text("#axial .place")) == ("No pictures", "")


def test_a_thousand_scans_load_only_the_open_ones_pictures(page, tmp_path):
    first, rest = (entry(tmp_path, "last", chest_review((p,))) for p in (0.7, 0.9))
    entries = [first, *(replace(rest, id=f"scan-{n}") for n in range(999))]
    path = report(tmp_path, entries, one_file_bytes=10**6)
    page.open(path.as_uri())
    assert middle(page) > 200 and path.stat().st_size < 10**6
    shutil.rmtree(tmp_path / "report_data")
    page.fill("#filter", "last")
    page.click("#scans button:not([hidden])")
    page.expect("#scan-status", "Keep the folder report_data")


def test_every_orientation_of_a_file_gives_the_same_pictures(tmp_path):
    source = chest(MIDDLE)
    upright = nibabel.Nifti1Image(source.hu, np.diag([-1, -1, 1, 1]) @ source.affine)
    pictures = {json.dumps(json.loads(chest_review((0.9,)))["pictures"])}
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        nibabel.save(upright.as_reoriented(np.c_[order, signs]), tmp_path / "chest.nii")
        review = review_of(read_scan(tmp_path / "chest.nii"), (0.9,))
        pictures.add(json.dumps(json.loads(review)["pictures"]))
    assert len(pictures) == 1


def test_a_left_nodule_is_by_the_label_l(page, one_scan):
    page.open(one_scan)
    assert "Left" in page.text("#facts") and (MIDDLE + NODULE)[0] < 0
    for pane in ("whole-slice", "projection"):
        assert "L" in labels_towards(page, pane, spot(page, pane, is_yellow))
    page.press("3", "o")
    for pane, labels in {"axial": "LA", "coronal": "LS", "sagittal": "AS"}.items():
        assert labels_towards(page, pane, spot(page, pane, is_white)) == labels
