"""What only the server's page does."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

from ctsieve.review.dataset import reviewed_dataset
from ctsieve.review.server import verdict_file
from ctsieve.verdicts import read_verdicts
from ctsieve.verdicts.runs import reviewed_findings
from tests.review.server.builders import (
    AXES,
    EARLIER_SHIFT,
    FIRST,
    IDS,
    MISSED,
    is_white,
    labels_towards,
    spot,
)

RIGHT, UP, DOWN, HOME, END = "\ue014", "\ue013", "\ue015", "\ue011", "\ue010"
PRONE = IDS["prone"]


def under(page, pane, place):
    """The HU and the LPS point that the page gives for a place on a pane."""
    page.point(pane, place)
    hu, point = page.text(f"#{pane} .under").splitlines()[:2]
    return int(hu.split()[0]), np.array(point.split(","), float)


def height(page, pane="axial"):
    return float(page.text(f"#{pane} .place").split()[1])


def on_disk(run, scan_id=PRONE):
    return read_verdicts(run.folder).by_scan[scan_id]


def test_a_click_lands_on_its_point_and_right_is_by_the_r_in_every_position(page, show, serve, run):
    address = serve().address
    for name in ("flipped", "prone", "tilted"):
        show(address, name)
        page.press("3", "o")
        place = spot(page, "axial", is_white)
        assert labels_towards(page, "axial", place) == "RA"
        page.point("axial", place, button=0)
        for pane, side in (("axial", "R"), ("coronal", "R"), ("sagittal", "A")):
            there = spot(page, pane, is_white)
            hu, point = under(page, pane, there)
            assert (hu, labels_towards(page, pane, there)[0]) == (1900, side)
            assert point == pytest.approx(MISSED, abs=1.5)
        page.press("i")
        page.point("axial", place, button=0)
        page.expect("#facts", "Right")
        page.settle()
        (added,) = on_disk(run, IDS[name])
        assert added.centre_mm == pytest.approx(MISSED, abs=1)


def test_scrolling_slab_zoom_pan_window_and_ruler(page, show, serve):
    show(serve().address)
    outlined = page.pixels("axial")
    page.press("3", "o")
    plain = page.pixels("axial")
    assert np.ptp(outlined, axis=-1).max() > 100 and np.ptp(plain, axis=-1).max() < 5
    place = spot(page, "axial", is_white)
    page.press(HOME)
    assert page.text("#axial .place") == "z 5.0 mm\nImage 71"
    page.press(END, UP)
    assert page.text("#axial .place") == "z -202.0 mm\nImage 2"
    before = height(page, "coronal")
    page.wheel("coronal", 120)
    page.until(lambda: height(page, "coronal") == before - 3)

    page.press("c")
    page.point("axial", place, np.add(place, (0, -19)), button=0)
    assert (height(page), under(page, "axial", place)[0] < -600) == (FIRST[2] + 9, True)
    page.press("m")
    assert under(page, "axial", place)[0] == 1900
    page.point("axial", place, button=0)  # a click in a slab goes to the slice that shows there
    page.until(lambda: height(page) == FIRST[2] + 6)
    page.press("m", DOWN, DOWN)

    size = is_white(page.pixels("axial")[:-32]).sum()
    page.press(".", ".", ".")
    assert is_white(page.pixels("axial")[:-32]).sum() == pytest.approx(size * 1.25**6, rel=0.15)
    page.click("[data-tool=pan]")
    page.point("axial", place, np.add(place, (60, 30)), button=0)
    assert spot(page, "axial", is_white) == pytest.approx(np.add(place, (60, 30)), abs=4)

    page.point("axial", (200, 200), (350, 200), button=2)
    assert "W 3600 / C 400" in page.text("#axial .under")
    page.press("g", "c", "d")
    frame = page.frame("axial")
    middle = np.array([frame["width"], frame["height"]]) / 2
    ends = middle + np.array([(-40, -30), (40, 30)])
    length = np.linalg.norm(np.subtract(*(under(page, "axial", end)[1] for end in ends)))
    page.point("axial", *ends, button=0)
    page.click("#from-ruler")
    typed = page.find("#corrected_long_mm").get_property("value")
    assert float(typed) == pytest.approx(length, abs=0.25)


def test_a_reading_reaches_the_findings_and_the_data_set(page, show, serve, run):
    show(serve().address)
    page.press("f")
    assert "first judge 2 flagged findings" in page.text("#message")
    page.press("3", "o")
    place = spot(page, "axial", is_white)
    for undone in (True, False):
        page.press("i")
        page.point("axial", place, button=0)
        page.expect("#facts", "Volume")
        if undone:
            page.press("z")
            assert "Added" not in page.text("#findings")
    page.press("o")
    page.until(lambda: (np.diff(page.pixels("axial")[..., :2]) > 80).any())  # its green outline
    page.fill("#comment", '=1+1, "calcified"')
    page.click("#findings button:nth-child(1)")
    page.fill("#corrected_long_mm", "-3")
    assert "is no size" in page.text("#message")
    page.fill("#corrected_long_mm", "9,5")
    page.fill("#corrected_short_mm", "6.5")
    page.choose("#corrected_type", "Part-solid")
    page.fill("#corrected_solid_mm", "4")
    page.press(RIGHT, "r")
    page.actions().double_click(page.find("#fully-read")).perform()
    page.settle()
    assert "✓ Fully read" in page.text("#scans [aria-current=true]")

    found = reviewed_findings(run, PRONE, read_verdicts(run.folder))
    found = found.take(found.flagged)
    corrected = [found.columns[name][0] for name in ("mean_axis_mm", "type", "solid_mm")]
    assert (corrected, list(found.columns["added"])) == ([8, "part-solid", 4], [False, True])
    assert found.diameters_mm[1] == pytest.approx(13, abs=2) and found.outlines[1].contains(MISSED)
    assert '=1+1, "calcified"' in [row.comment for row in on_disk(run)]
    (case,) = reviewed_dataset(run.folder, run.folder).cases
    assert (case.fully_annotated, len(case.lesions), len(case.rejected)) == (True, 2, 1)
    page.press("x")
    assert not reviewed_dataset(run.folder, run.folder).cases[0].fully_annotated


def test_the_worklist_and_the_earlier_exam(page, show, serve):
    show(serve().address, "supine")
    page.expect("#earlier .place", "z")
    page.press("3", "o", UP)
    assert height(page, "earlier") == height(page) + EARLIER_SHIFT[2]
    assert spot(page, "earlier", is_white) == pytest.approx(spot(page, "axial", is_white), abs=3)
    page.press("e")
    assert not page.texts("#earlier")

    page.choose("#sort", "By patient")
    names = [name[:6] for name in page.texts("#scans .id")]
    assert names == ["flippe", "prone", "q</scr", "supine", "supine", "tilted"]
    page.choose("#sort", "Newest first")
    assert page.texts("#scans button")[-1].startswith("supine 2019-01-01 · Chest 4")
    page.fill("#filter", "chest 2020")
    assert page.texts("#scans .id") == list(AXES)[::-1]


def test_a_failed_save_is_shown_and_tried_again(page, show, serve, run, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    show(serve().address)
    with monkeypatch.context() as patch:
        patch.setattr(verdict_file, "write_table", full)
        page.press("a")
        assert page.text("#saved") == "Not saved" and "No space left" in page.text("#unsaved")
    page.until(lambda: page.text("#saved") == "Saved")
    assert [row.verdict for row in on_disk(run)] == ["accept"] and not page.text("#unsaved")


def test_a_scan_that_has_moved_or_changed_says_so_and_shows_its_crops(
    page, show, serve, run, tmp_path
):
    results = run.index["results"]
    results[IDS["tilted"]]["path"] = str(tmp_path / "gone")
    changed = shutil.copytree(results[PRONE]["path"], tmp_path / "changed")
    results[PRONE]["path"] = str(changed)
    with (changed / results[PRONE]["members"][0]).open("ab") as file:
        file.write(b"\0\0")
    address = serve().address
    for name, words in (("tilted", "no longer there"), ("prone", "has changed since the run")):
        show(address, name)
        assert words in page.text("#scan-status")
        page.until(lambda: page.text("#axial .place"))
        page.press("a", RIGHT, "f")
        assert "once all of it is shown" in page.text("#message")


def test_killing_the_server_loses_nothing_that_was_shown_as_saved(page, run, tmp_path):
    command = "from ctsieve.cli.commands.review import command; import typer; typer.run(command)"
    words = [sys.executable, "-c", command, run.folder, "--no-browser", "--port=0", "--reader=bo"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            page.open(server.stdout.readline().strip())
            page.actions().send_keys("a", RIGHT, "r", RIGHT, "u").perform()
            page.until(lambda: page.text("#saved") == "Saved")
        finally:
            server.kill()
    ((*rows,),) = read_verdicts(run.folder / "verdicts/bo.csv").by_scan.values()
    assert [row.verdict for row in rows] == ["accept", "reject", "unsure"]
    page.actions().send_keys("a").perform()
    page.expect("#unsaved", "1 change not saved")
    ((*rows,),) = read_verdicts(page.download(tmp_path / "rescued.csv")).by_scan.values()
    assert [row.verdict for row in rows] == ["accept", "reject", "accept"]
