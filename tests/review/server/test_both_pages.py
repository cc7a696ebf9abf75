"""What report.html and the server's page must do alike."""

import numpy as np
import pytest

from ctsieve.verdicts import read_verdicts
from ctsieve.verdicts.runs import reviewed_findings
from tests.review.server.builders import (
    FIRST,
    IDS,
    MARKUP,
    MISSED,
    PRONE,
    RIGHT,
    SECOND,
    UP,
    entry,
    place_shown,
    table,
    verdicts_shown,
)


def test_a_scan_is_ticked_only_when_all_flagged_are_judged_and_a_lesion_is_never_nothing(
    page, show, address
):
    show(address)
    page.click("#findings button:nth-child(3)")
    page.press("r")
    page.click("#findings button:nth-child(1)")
    page.press("r")
    assert "1 of 2 judged" in entry(page) and "✓" not in entry(page)
    page.press(RIGHT, "u")
    assert "✓ All flagged judged" in entry(page)
    assert page.text("#progress") == "2 of 10 flagged reviewed"
    page.choose("#show", "To judge")
    assert len(page.texts("#scans button")) == 4

    show(address, "quiet")
    assert "Nothing flagged" in entry(page)
    page.press("a")
    assert "1 accepted" in entry(page) and "Nothing" not in entry(page) + page.text("aside")
    if address.startswith("http"):
        assert MARKUP in entry(page) and MARKUP in page.text("#scan-facts")
    page.fill("#comment", MARKUP)
    page.click("#compare")
    page.expect("#opinions", MARKUP)
    assert page.script("return document.images.length") == 0


def test_no_verdict_is_lost_to_loading_pictures_or_a_double_click(page, show, address):
    show(address)
    busy = page.script(
        "const press = (key) =>"
        " document.body.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}));"
        "document.querySelector(`#scans [title^='${arguments[0]}']`).click(); press('u');"
        "return document.querySelector('#axial canvas').width === 0",
        IDS["tilted"],
    )
    page.settle()
    assert busy and verdicts_shown(page)[0] == "Unsure"
    page.actions().double_click(page.find("[data-verdict=accept]")).perform()
    page.press("a")
    page.driver.refresh()
    page.until(lambda: verdicts_shown(page)[:1] == ["Accept"])
    page.press("r", "x")
    assert verdicts_shown(page)[0] == "Flagged"
    page.press("z")
    assert verdicts_shown(page)[0] == "Reject"
    page.press("z")
    assert verdicts_shown(page)[0] == "Accept"


def test_a_verdict_goes_to_what_the_cursor_is_on(page, show, address):
    show(address)
    page.press("g")
    frame = page.frame("axial")
    middle = np.array([frame["width"], frame["height"]]) / 2
    if address.startswith("file"):
        page.press("g")

    def under(x):
        page.point("axial", middle + np.array([x, 0]))
        return float(page.text("#axial .under").splitlines()[1].split(",")[0])

    pixels_per_mm = 100 / (under(100) - under(0))
    page.point("axial", middle + np.array([0, 18 * pixels_per_mm]), button=0)
    page.press("a")
    assert "Nothing was judged" in page.text("#message")
    page.press("c", *[UP] * 7, "a")
    assert "Nothing was judged" in page.text("#message")
    assert "Accept" not in verdicts_shown(page)
    page.press("c")
    page.point("axial", middle + np.array([(SECOND - FIRST)[0] * pixels_per_mm, 0]), button=0)
    page.press("a")
    assert place_shown(page) == pytest.approx(SECOND, abs=1.5)
    assert "Accept" in page.text("#findings [aria-current=true]")
    assert verdicts_shown(page).count("Accept") == 1


def test_a_version_1_file_comes_back_whole_and_a_contradiction_is_refused(
    page, show, address, run, tmp_path
):
    centre = run.findings(PRONE).centres_mm[0]
    header = "seriesuid,coordX,coordY,coordZ,diameter_mm,probability,verdict,format_version"
    rows = [
        (PRONE, *centre, 12, 0.9, "accept", 1),
        (PRONE, *MISSED, 12, 0.5, "reject", 1),
        ("another run's", 1, 2, 3, "", 0.4, "unsure", 1),
    ]
    show(address)
    page.fill("#reader", "ann")
    page.load(table(tmp_path / "a.csv", *rows, (*rows[0][:6], "reject", 1), header=header))
    page.expect("#message", "row 5 contradicts row 2")
    assert verdicts_shown(page)[0] == "Flagged"
    page.load(table(tmp_path / "b.csv", *rows, header=header))
    assert "Whose" in page.answer()
    page.expect("#message", "matches 2 rows; these are kept")
    page.settle()
    page.driver.refresh()
    page.until(lambda: verdicts_shown(page)[:1] == ["Accept"])
    saved = read_verdicts(page.download(tmp_path / "again.csv")).by_scan
    said = {
        (r.scan_id, r.probability, r.verdict, r.reader) for rows in saved.values() for r in rows
    }
    assert said == {(row[0], row[5], row[6], "ann") for row in rows}


def test_two_readers_read_blind_and_then_settle_their_disputes(page, show, address, run, tmp_path):
    first, second, _ = run.findings(PRONE).centres_mm
    theirs = [(PRONE, *first, "accept", "bo", ""), (PRONE, *second, "reject", "bo", "")]
    theirs += [(PRONE, *MISSED, "accept", "bo", 1)]
    show(address)
    page.fill("#reader", "ann")
    header = "seriesuid,coordX,coordY,coordZ,verdict,reader,added"
    page.load(table(tmp_path / "bo.csv", *theirs, header=header))
    page.expect("#message", "Loaded 3 verdicts")
    page.click("#compare")
    page.click("#findings button:nth-child(1)")
    page.press("a")
    assert verdicts_shown(page) == ["Accept", "Flagged", "Below threshold"]
    assert "bo" not in page.text("#opinions")
    page.press(RIGHT, "a")
    assert verdicts_shown(page) == ["Accept", "Accept · Disputed", "Below threshold"]
    assert page.texts("#opinions p") == ["ann: accept", "bo: reject"]
    assert "1 disputed" in entry(page)

    def decided():
        verdicts = read_verdicts(page.download(tmp_path / "all.csv"))
        return list(reviewed_findings(run, PRONE, verdicts).columns["verdict"])

    page.fill("#reader", "consensus")
    page.until(lambda: verdicts_shown(page)[3:] == ["Another reader's"])
    assert decided() == ["accept", "disputed", "", "accept"]
    page.press("r")
    assert "disputed" not in entry(page)
    assert decided() == ["accept", "reject", "", "accept"]


def test_verdicts_on_another_scan_with_the_same_id_are_kept_apart(
    page, show, address, run, tmp_path
):
    row = (PRONE, *run.findings(PRONE).centres_mm[0], "accept", "ann", "another")
    show(address)
    page.fill("#reader", "ann")
    header = "seriesuid,coordX,coordY,coordZ,verdict,reader,scan_key"
    page.load(table(tmp_path / "a.csv", row, header=header))
    page.expect("#scan-status", "1 verdict on another scan with this id")
    assert verdicts_shown(page)[0] == "Flagged"
    page.click("#findings button:nth-child(1)")
    page.press("r")
    rows = read_verdicts(page.download(tmp_path / "b.csv")).by_scan[PRONE]
    assert {r.scan_key: r.verdict for r in rows} == {
        "another": "accept",
        run.scan_key(PRONE): "reject",
    }


def test_on_a_tablet_the_pictures_get_the_room(page, address):
    try:
        for size in ((1024, 768), (820, 1180)):
            page.resize(*size)
            page.open(address)
            frames = [page.frame(pane) for pane in ("axial", "coronal", "sagittal")]
            large, *small = (min(frame["width"], frame["height"]) for frame in frames)
            assert large >= 400 and min(small) >= 190
            root = "document.documentElement"
            assert page.script(f"return [{root}.scrollWidth, {root}.scrollHeight]") == list(size)
    finally:
        page.resize(1366, 768)
