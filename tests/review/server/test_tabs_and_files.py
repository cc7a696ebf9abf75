"""Nothing is overwritten in silence."""

import shutil

import pytest

from ctsieve.verdicts import read_verdicts
from tests.review.server.builders import (
    ENTER,
    ESCAPE,
    PRONE,
    RIGHT,
    in_chromium,
    in_report,
    table,
    verdicts_shown,
)

FIRST_CARD = "#findings button:nth-child(1)"


@pytest.fixture
def centres(run):
    return run.findings(PRONE).centres_mm


def test_a_resting_cursor_replaces_nothing_that_another_tab_saved(page, show, address, saved):
    show(address)
    page.click("#comment")
    first = page.new_tab()
    show(address)
    page.fill("#comment", "theirs")
    second = page.driver.current_window_handle
    page.to_tab(first)
    page.until(lambda: page.value("#comment") == "theirs")
    page.press(", mine", ENTER)
    assert saved("comment") == [("theirs, mine",)]

    page.click("#corrected_long_mm")
    page.press("7")
    page.to_tab(second)
    page.until(lambda: page.value("#comment") == "theirs, mine")
    page.fill("#corrected_long_mm", "15")
    page.to_tab(first)
    page.expect("#findings [aria-current=true]", "15 mm")
    page.click("#centre")
    assert "another tab has meanwhile saved 15 mm" in page.text("#message")
    assert (page.value("#corrected_long_mm"), saved("corrected_long_mm")) == ("7", [("15",)])
    page.click("#corrected_long_mm")
    page.press(ENTER)
    assert saved("corrected_long_mm") == [("7",)]


@in_chromium
def test_a_tab_that_has_not_heard_of_a_change_is_refused(page, show, address, run, saved):
    show(address)
    page.click(FIRST_CARD)
    page.fill("#comment", "old")
    # A tab is not told of what it stores itself, and this one hears nothing from the server.
    page.script(
        "for (const [key, row] of Object.entries(localStorage))"
        " localStorage.setItem(key, row.replace('old', 'theirs'));"
        "const real = fetch, heard = new Promise((resolve) => window.hear = resolve);"
        "window.fetch = async (address, options) => {"
        " if (address.startsWith('verdicts') && !options.method) await heard;"
        " return real(address, options) }"
    )
    for file in run.folder.glob("verdicts/*.csv"):
        file.write_text(file.read_text().replace(",old,", ",theirs,"))
    page.actions().send_keys("k", " and mine", ENTER).perform()
    page.expect("#message", "Not saved: “old and mine”, on finding #1")
    page.script("hear()")
    page.until(lambda: page.value("#comment") == "theirs")
    assert saved("comment") == [("theirs",)]


@in_chromium
def test_verdicts_go_into_the_readers_own_file_and_leave_a_copy_alone(
    page, show, serve, run, saved
):
    show(serve().address)
    page.click(FIRST_CARD)
    page.press("a", RIGHT, "a")
    own = run.folder / "verdicts/ann.csv"
    copy = shutil.copy(own, own.with_name("ann - Copy.csv"))
    before = copy.read_bytes()
    page.press("x")
    page.click(FIRST_CARD)
    page.press("r")
    assert copy.read_bytes() == before
    assert [row.verdict for row in read_verdicts(own).by_scan[PRONE]] == ["reject"]
    page.driver.refresh()
    page.until(lambda: verdicts_shown(page)[:2] == ["Reject", "Flagged"])
    assert saved("verdict") == [("reject",)]


@in_chromium
def test_a_users_own_cells_outlast_every_save(page, show, serve, run, centres):
    rows = [(PRONE, *centres[0], "accept", "one"), (PRONE, *centres[1], "", "two")]
    rows += [("", "", "", "", "", "three")]
    header = "seriesuid,coordX,coordY,coordZ,verdict,pathology"
    file = table(run.folder / "verdicts/ann.csv", *rows, header=header)
    show(serve().address)
    page.click(FIRST_CARD)
    page.press("x", RIGHT, "r", "z")
    cells = [line.split(",")[-1] for line in file.read_text().splitlines()]
    assert sorted(filter(None, cells)) == ["one", "pathology", "three", "two"]


@in_chromium
def test_a_name_in_another_case_is_the_same_reader(page, show, address, centres, tmp_path, saved):
    rows = [(PRONE, *centres[0], "accept", "eve"), (PRONE, *centres[1], "reject", "Eve")]
    show(address)
    page.fill("#reader", "EVE")
    page.load(table(tmp_path / "a.csv", *rows))
    page.expect("#message", "Loaded 2")
    assert verdicts_shown(page)[:2] == ["Accept", "Reject"]
    page.click(FIRST_CARD)
    page.press("u")
    page.click("#compare")
    page.expect("#message", "No other reader")
    assert saved("verdict") == [("reject",), ("unsure",)]


@in_chromium
@in_report
def test_cancelling_the_question_of_whose_they_are_loads_nothing(
    page, show, address, centres, tmp_path, saved
):
    show(address)
    page.fill("#reader", "ann")
    page.load(table(tmp_path / "bo.csv", (PRONE, *centres[0], "reject", "")))
    page.answer(accept=False)
    page.expect("#message", "bo.csv")
    assert saved("verdict") == []


@in_chromium
def test_a_colleagues_second_file_carries_what_was_withdrawn(
    page, show, serve, run, saved, tmp_path, centres
):
    (sent := tmp_path / "sent").mkdir()
    show((run.folder / "report.html").as_uri())
    page.fill("#reader", "bo")
    page.click(FIRST_CARD)
    page.press("a", RIGHT, "r")
    first = page.download(sent / "first.csv")
    page.press("x")
    second = page.download(sent / "second.csv")
    page.script("localStorage.clear()")
    assert [row.verdict for row in read_verdicts(sent).by_scan[PRONE]] == ["accept"]
    show(serve().address)
    for file, count in ((first, 2), (second, 1), (first, 1)):
        page.press(ESCAPE)
        page.load(file)
        page.expect("#message", "Loaded")
        page.settle()
        assert saved("reader") == [("bo",)] * count
    # An earlier release's file shows a withdrawal only by what it lacks.
    page.load(table(tmp_path / "third.csv", (PRONE, *centres[2], "unsure", "bo")))
    assert "lacks 1 verdict of bo" in page.answer()
    page.until(lambda: saved("verdict") == [("unsure",)])


@in_chromium
@in_report
def test_a_download_holds_one_readers_rows(page, show, address, centres, tmp_path):
    show(address)
    page.fill("#reader", "ann")
    page.load(table(tmp_path / "bo.csv", (PRONE, *centres[0], "reject", "bo")))
    page.expect("#message", "Loaded 1")
    page.press("a")
    (row,) = read_verdicts(page.download(tmp_path / "ann.csv")).by_scan[PRONE]
    assert (row.reader, row.verdict) == ("ann", "accept")
