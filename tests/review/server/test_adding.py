"""Adding a lesion adds that lesion, once."""

import numpy as np
import pytest

from ctsieve.review.server import app, worklist
from ctsieve.review.server.measuring import AddedLesionMeasurer
from tests.review.server.builders import (
    FIRST,
    MISSED,
    UP,
    in_chromium,
    locator,
    verdicts_shown,
)

pytestmark = in_chromium


def add(page, *points):
    at = locator(page)
    page.press("i")
    page.point("axial", *map(at, points), button=0)
    page.until(lambda: "Measuring" not in page.text("#message"))
    page.settle()


def test_a_click_beside_a_marked_nodule_does_not_save_it_twice(page, show, serve, saved):
    show(serve().address)
    page.press("a")
    beside = FIRST + np.array([0, 8.2, 0])
    add(page, beside)
    assert saved("verdict", "added") == [("accept", "")]
    assert "Nothing was added, since the outline there is that of finding #" in page.text(
        "#message"
    )
    add(page, beside - (2, 0, 0), beside + np.array([2, 0, 0]))
    (_, (added, y, size)) = saved("added", "coordY", "diameter_mm")
    assert (added, [float(y), float(size)]) == ("1", pytest.approx([beside[1], 4], abs=0.7))


@pytest.mark.parametrize("flagged", [True, False], ids=["large", "hidden"])
def test_no_neighbour_is_accepted_in_its_place(page, show, serve, saved, monkeypatch, flagged):
    centre, size_mm = (MISSED + np.array([0, 15, 0]), 40) if flagged else (MISSED + 2, 8)
    described = worklist.described_scan

    def with_neighbour(*given, **more):
        scan = described(*given, **more)
        neighbour = {"centre": centre.tolist(), "diameter_mm": size_mm, "flagged": flagged}
        return scan | {"findings": [*scan["findings"], neighbour | {"probability": 0.0}]}

    monkeypatch.setattr(worklist, "described_scan", with_neighbour)
    show(serve().address)
    add(page, MISSED)
    assert saved("verdict", "added") == [("accept", "1")]
    assert "Added" in page.text("#findings [aria-current=true]")


def test_its_image_number_is_that_of_its_centre(page, show, serve, saved):
    show(serve().address)
    centre = page.text("#axial .place").split()[-1]
    page.press(UP)
    add(page, MISSED)
    assert saved("image_number") == [(centre,)]
    page.press("z", "y")
    assert saved("image_number") == [(centre,)] and verdicts_shown(page)[3:] == ["Accept"]


def test_one_that_was_left_unmeasured_is_measured_after_a_reload(
    page, show, serve, saved, monkeypatch
):
    def lost(*_):
        raise app.InputError("The server was stopped.")

    address = serve().address
    show(address)
    with monkeypatch.context() as patch:
        patch.setattr(AddedLesionMeasurer, "measured", lost)
        add(page, MISSED + 2)
    assert saved("added", "volume_mm3") == [("1", "")]
    show(address)
    page.until(lambda: saved("volume_mm3") != [("",)])
    ((x, y),) = saved("coordX", "coordY")
    assert [float(x), float(y)] == pytest.approx(MISSED[:2], abs=1)
