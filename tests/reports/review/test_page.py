import csv
import shutil
from base64 import b64decode
from dataclasses import replace
from io import BytesIO
from itertools import permutations, product

import nibabel
import numpy as np
import pytest
from PIL import Image

from ctsieve.datasets.verdicts import read_verdicts
from ctsieve.io.scans import read_scan
from ctsieve.reports.review.report import ReportEntry
from tests.measure.chest import NODULE, chest
from tests.reports.review.builders import MIDDLE, chest_review, entry, report, review_of

MARKUP = '</script><img src=x onerror="document.title=1"><b>&amp; {{ 7 * 7 }}'
HEADER = "seriesuid,coordX,coordY,coordZ,diameter_mm,probability,verdict,format_version"
ODD_ID = '=1+2,"é"; <i>'


def show(page, path):
    page.goto(path.as_uri())
    press(page)


def press(page, *keys):
    """Press each key once the pictures are there."""
    for key in (*keys, None):
        page.wait_for_function("() => !document.querySelector('[aria-busy=true]:not([hidden])')")
        if key:
            page.keyboard.press(key)


def pixels(page, view):
    url = page.evaluate("id => document.querySelector(`#${id} canvas`).toDataURL()", view)
    return np.asarray(Image.open(BytesIO(b64decode(url.split(",")[1]))))[..., :3].astype(int)


def middle(page, view="axial"):
    image = pixels(page, view)
    return image[len(image) // 2, image.shape[1] // 2, 0]


def cards(page):
    return page.locator("#findings button").all_inner_texts()


def saved(page, path):
    with page.expect_download() as download:
        press(page, "s")
    download.value.save_as(path)
    return path


def load(page, path, expected):
    page.set_input_files("#load-file", path)
    page.locator("#message", has_text=expected).wait_for(timeout=10_000)


@pytest.fixture
def one_scan(tmp_path):
    return report(tmp_path, [entry(tmp_path, "a", chest_review())])


def test_scrolling_windows_slab_and_outline(page, one_scan):
    def grey(hu, level, width):
        return pytest.approx(((hu - level) / width + 0.5) * 255, abs=9)

    def outlined():
        image = pixels(page, "axial")
        return (image[..., 0] - image[..., 2] > 100).any()

    show(page, one_scan)
    assert (middle(page), outlined()) == (grey(30, -600, 1500), True)
    press(page, "3", "o")
    assert (middle(page), outlined()) == (grey(30, 400, 1800), False)
    press(page, "1", "ArrowUp", "ArrowUp", "ArrowUp")
    assert page.inner_text("#axial .place") == "z -81.0 mm"
    assert middle(page) == grey(-850, -600, 1500)
    press(page, "m")
    assert middle(page) > 200
    press(page, "m", "c")
    page.hover("#sagittal canvas")
    page.mouse.wheel(0, 100)
    page.locator("#sagittal .place", has_text="x -132.0 mm").wait_for(timeout=10_000)
    assert page.inner_text("#axial .place") == "z -90.0 mm"


def test_the_slider_names_its_rate_and_reveals_findings_with_pictures(page, one_scan):
    show(page, one_scan)
    assert ["Flagged" in card for card in cards(page)] == [True, True, False]
    page.fill("#rate", "0")
    assert page.inner_text("#rate-name") == "Expect 1/8 false positive per scan (extrapolated)"
    assert "Nothing is flagged" in page.inner_text("#scan-status")
    press(page, "+", "+")
    assert page.inner_text("#rate-name") == "Expect 8 false positives per scan"
    assert ["Flagged" in card for card in cards(page)] == [True] * 5
    page.click("#findings button:last-child")
    assert "0.30, flagged" in page.inner_text("#facts")
    assert middle(page) == pytest.approx(85, abs=9)


@pytest.mark.parametrize("one_file_bytes", [10**9, 0], ids=["one file", "data beside it"])
def test_verdicts_survive_a_reload_and_a_trip_through_csv(page, tmp_path, one_file_bytes):
    entries = [entry(tmp_path, "a", chest_review()), entry(tmp_path, ODD_ID, chest_review((0.8,)))]
    show(page, report(tmp_path, entries, one_file_bytes=one_file_bytes))
    press(page, "a", "ArrowRight", "r", "ArrowRight", "r", "r", "n", "u")
    page.reload()
    assert page.inner_text("#scan-id") == ODD_ID
    assert page.inner_text("#verdicts [aria-pressed=true]") == "Unsure"

    file = saved(page, tmp_path / "verdicts.csv")
    assert list(csv.reader(file.read_text("utf-8-sig").splitlines())) == [
        HEADER.split(","),
        ["a", "-130", "70", "-90", "14", "0.9", "accept", "1"],
        ["a", "-270", "55.125", "-100", "14", "0.7", "reject", "1"],
        [f"'{ODD_ID}", "-130", "70", "-90", "14", "0.8", "unsure", "1"],
    ]
    assert list(read_verdicts(file).by_scan) == ["a", ODD_ID]

    (tmp_path / "other").mkdir()
    show(page, report(tmp_path / "other", entries))
    assert page.inner_text("#progress") == "0 of 3 flagged reviewed"
    load(page, file, "Loaded 3 verdicts")
    assert saved(page, tmp_path / "again.csv").read_bytes() == file.read_bytes()


def test_loading_takes_a_spreadsheets_csv_and_loses_nothing_to_a_bad_one(page, one_scan, tmp_path):
    def given(text):
        (tmp_path / "given.csv").write_text(f"seriesuid;coordX;coordY;coordZ;verdict\n{text}")
        return tmp_path / "given.csv"

    show(page, one_scan)
    press(page, "a")
    load(page, given("a;-270;55,13;-100;reject\na;-130;70;-90;maybe\n"), 'row 3 says "maybe"')
    assert page.inner_text("#progress") == "1 of 2 flagged reviewed"
    # The page asks before it replaces a verdict, and the browser here answers no.
    load(
        page, given("a;-270;55,13;-100;Unsure\na;-130;70;-90;reject\nb;0;0;0;accept"), "Left out 1"
    )
    assert [card.split()[-1] for card in cards(page)[:2]] == ["Accept", "Unsure"]


def test_verdicts_can_be_saved_where_the_browser_keeps_none(page, one_scan, tmp_path):
    page.add_init_script("Storage.prototype.setItem = () => { throw new Error('full'); }")
    show(page, one_scan)
    press(page, "a")
    assert "will not keep verdicts" in page.inner_text("#message")
    assert "accept" in saved(page, tmp_path / "verdicts.csv").read_text()


def test_text_from_files_stays_text(page, tmp_path):
    review = review_of(replace(chest(MIDDLE), description=MARKUP), (0.9,), limits=(MARKUP,))
    show(page, report(tmp_path, [entry(tmp_path, MARKUP, review)], task=MARKUP))
    for place in ("h1", "#scans", "#scan-id", "#scan-facts", "#scan-status"):
        assert MARKUP in page.text_content(place)
    assert page.locator("img").count() == 0


def test_scans_are_ranked_and_none_with_limits_reads_as_clear(page, tmp_path):
    entries = [
        entry(tmp_path, "quiet", chest_review((0.3, 0.2, 0.1, 0.1))),
        entry(tmp_path, "abdomen", chest_review((), ("It shows no lung.",))),
        entry(tmp_path, "worst", chest_review()),
        ReportEntry("cut", "failed", ["A slice is missing."]),
    ]
    show(page, report(tmp_path, entries))
    assert [text.splitlines() for text in page.locator("#scans button").all_text_contents()] == [
        ["cutFailed: A slice is missing."],
        ["worst2 flagged, best 0.90"],
        ["quietNothing flagged"],
        ["abdomenLimited: It shows no lung."],
    ]
    press(page, "n")
    assert ["Below threshold" in card for card in cards(page)] == [True] * 3
    press(page, "n")
    assert page.inner_text("#scan-status").startswith("Limited")
    assert not page.is_visible("#axial")


def test_a_thousand_scans_load_only_the_open_ones_pictures(page, tmp_path):
    first, rest = (entry(tmp_path, "last", chest_review((p,))) for p in (0.7, 0.9))
    entries = [first, *(replace(rest, id=f"scan-{n}") for n in range(999))]
    scripts = []
    page.on("request", lambda sent: sent.url.endswith(".js") and scripts.append(sent.url))
    path = report(tmp_path, entries, one_file_bytes=10**6)
    show(page, path)
    assert (len(scripts), middle(page) > 200, path.stat().st_size < 10**6) == (1, True, True)
    shutil.rmtree(tmp_path / "report_data")
    page.fill("#filter", "last")
    page.click("#scans button:not([hidden])")
    page.locator("#message", has_text="Keep the folder report_data").wait_for(timeout=10_000)


def test_a_left_nodule_is_by_the_label_l_from_every_orientation_of_the_file(page, tmp_path):
    source = chest(MIDDLE)
    upright = nibabel.Nifti1Image(source.hu, np.diag([-1, -1, 1, 1]) @ source.affine)
    reviews = set()
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        nibabel.save(upright.as_reoriented(np.c_[order, signs]), tmp_path / "chest.nii")
        reviews.add(review_of(read_scan(tmp_path / "chest.nii"), (0.9,)))
    (review,) = reviews  # all 48 give the same bytes, so one look covers them all
    show(page, report(tmp_path, [entry(tmp_path, "a", review)]))
    assert "Left" in page.inner_text("#facts")
    assert (MIDDLE + NODULE)[0] < 0

    def labels_towards(view, marked):
        rows, columns = np.nonzero(marked)
        frame = page.locator(f"#{view} canvas").bounding_box()
        offset = np.array([columns.mean(), rows.mean()]) - np.array(marked.shape[::-1]) / 2
        towards = set()
        for label in page.locator(f"#{view} b").all():
            box = label.bounding_box()
            place = [
                box[a] + box[b] / 2 - frame[a] - frame[b] / 2
                for a, b in (("x", "width"), ("y", "height"))
            ]
            if offset @ place / np.linalg.norm(place) > 5:
                towards.add(label.inner_text())
        return towards

    for view in ("whole-slice", "projection"):
        image = pixels(page, view)
        assert "L" in labels_towards(view, image[..., 0] - image[..., 2] > 100)
    press(page, "3", "o")
    beads = {"axial": "LA", "coronal": "LS", "sagittal": "AS", "whole-slice": "L"}
    for view, labels in beads.items():
        white = pixels(page, view).min(axis=-1) > 230
        white[-30:] = False  # the scale bar
        assert set(labels) <= labels_towards(view, white)
