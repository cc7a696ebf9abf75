"""A key or a field acts only where the reader is. Both pages share this code."""

import numpy as np
import pytest

from tests.review.server.builders import (
    BACKSPACE,
    DOWN,
    ENTER,
    ESCAPE,
    FIRST,
    PRONE,
    RIGHT,
    TAB,
    UP,
    in_chromium,
    in_report,
    locator,
)

LONG, SHORT = "#corrected_long_mm", "#corrected_short_mm"
SIZE = ("verdict", "corrected_long_mm", "corrected_short_mm")

pytestmark = in_report


@pytest.fixture(autouse=True)
def shown(show, address):
    show(address)


def test_letters_typed_in_a_menu_or_on_the_way_to_it_are_no_commands(page, saved):
    page.click(SHORT)
    page.press(TAB, "part")
    assert (page.text("#scan-id"), saved("verdict")) == (PRONE, [])
    page.press(TAB, "part")
    assert (page.text("#scan-id"), saved("corrected_type")) == (PRONE, [("part-solid",)])


def test_a_menu_keeps_the_focus_and_only_its_last_choice(page, saved):
    page.click(SHORT)
    page.press(TAB, TAB, DOWN, DOWN, DOWN)
    assert (page.focused(), saved("corrected_type")) == ("corrected_type", [("ground-glass",)])
    page.press(UP, UP, UP)
    assert saved("verdict") == []
    page.press(DOWN, ESCAPE)
    assert (page.focused(), saved("verdict")) == ("", [])


def test_both_axes_are_checked_together(page, saved):
    for long, short in (("12", "10"), ("8", "6")):
        page.script("arguments[0].focus(); arguments[0].select()", page.find(LONG))
        page.press(long, TAB, short, ENTER)
        assert saved(*SIZE) == [("accept", long, short)]


@in_chromium
def test_sizes_take_units_and_decimal_commas(page, saved):
    page.click(LONG)
    page.press("8 mm")
    page.click("[data-verdict=accept]")
    assert saved(*SIZE) == [("accept", "8", "")]
    for text, axes in (("8,5mm", ("8.5", "")), ("0,9 x 1.2 cm", ("12", "9")), ("", ("", ""))):
        page.fill(LONG, text)
        assert saved(*SIZE) == [("accept", *axes)]


@in_chromium
def test_a_refusal_stays_on_the_screen(page, saved):
    page.click(LONG)
    page.press("8 in")
    page.click("[data-verdict=accept]")
    assert (page.value(LONG), saved(*SIZE)) == ("8 in", [("accept", "", "")])
    page.script("performance.now = () => 1e12")  # long after
    page.press(RIGHT, "n", "r")
    assert "8 in was not saved on finding #" in page.text("#message")
    assert page.value(LONG) == ""
    page.click("#message p")
    assert not page.text("#message")


def test_esc_takes_back_what_was_typed(page, saved):
    for field in (LONG, "#comment", "#reader"):
        page.click(field)
        page.press("8", ESCAPE)
        assert (page.value(field), page.focused(), saved("verdict")) == ("", "", [])


@in_chromium
def test_nothing_is_corrected_on_a_finding_that_the_reader_has_left(page, saved):
    page.press(*[UP] * 7)
    page.choose("#corrected_type", "Calcified")
    page.fill(LONG, "8")
    assert saved(*SIZE) == [] and "the cursor had left it" in page.text("#message")
    page.click("#centre")
    page.click(LONG)
    page.press(ENTER)
    assert saved(*SIZE, "corrected_type") == [("accept", "8", "", "")]


def draw_rulers(page, *halves):
    at = locator(page)
    page.click("[data-tool=ruler]")
    for half in np.array(halves):
        page.point("axial", at(FIRST[:2] - half), at(FIRST[:2] + half), button=0)
    return at


def size_from_rulers(page):
    page.click("#from-ruler")
    return [round(float(page.value(field) or 0)) for field in (LONG, SHORT)]


@in_chromium
def test_only_rulers_at_right_angles_are_the_two_axes(page):
    draw_rulers(page, (8, 0), (6, 1))
    assert size_from_rulers(page) == [12, 0]
    draw_rulers(page, (-1, 4))
    assert size_from_rulers(page) == [12, 8]


@in_chromium
def test_one_ruler_can_be_removed(page):
    at = draw_rulers(page, (8, 0), (0, 5), (0.5, 3))
    page.press(BACKSPACE)
    assert size_from_rulers(page) == [16, 10]
    page.point("axial", at(FIRST[:2] + np.array([6, 0])), button=0)
    assert size_from_rulers(page) == [10, 0]


@in_chromium
def test_undo_says_what_it_undid_and_redo_brings_it_back(page, saved):
    number = page.text("#findings [aria-current=true] b").split()[0]
    page.press("a", "r", "n", "z")
    undone = f"Undone: finding {number} of Scan …{PRONE[-8:]} went from reject to accept."
    assert undone in page.text("#message") and page.text("#scan-id") == PRONE
    for keys, left in (("z", []), ("y", ["accept"]), ("y", ["reject"]), ("zuy", ["unsure"])):
        page.press(keys)
        assert saved("verdict") == [(word,) for word in left]
    assert "nothing to redo" in page.text("#message")


def test_the_click_that_leaves_a_comment_lands_though_the_list_moves(page, saved):
    page.click("#findings button:nth-child(1)")
    page.press("k", "a vessel")
    second = page.find("#findings button:nth-child(2)")
    page.actions().move_to_element_with_offset(second, 0, -22).click().perform()
    assert page.text("#findings [aria-current=true]").startswith("#2")
    assert saved("comment") == [("a vessel",)] and "vessel" in page.texts("#findings button")[0]
