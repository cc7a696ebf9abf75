"""A small run of DICOM chests, whose findings are given and whose truth is known."""

import csv
from functools import cache

import numpy as np
import pytest
from scipy import ndimage

from ctsieve.batch.detect import run_scans
from ctsieve.batch.options import RunOptions
from ctsieve.core.scan import Scan, transform
from tests.batch.builders import write_model
from tests.dicom_files import make_uid, write_series
from tests.measure.shapes import LUNG, ball, tube

MIDDLE = np.array([-200.0, 50.0, -100.0])  # far from the origin, so that left has a negative x
FIRST, SECOND = MIDDLE + np.array([(63, 0, 0), (84, 0, 0)])  # two nodules in the left lung
MISSED = MIDDLE + np.array([-72, -21, 0])  # a calcified one in the right lung, and no finding
NOTHING = MIDDLE + np.array([-72, 30, -30])
EARLIER_SHIFT = np.array([9.0, -12.0, 30.0])
MARKUP = '</script><img src=x onerror="document.title=1"><b>&amp; {{7*7}}'

_TILT = np.radians(18)
# The directions of the files' slices, rows and columns.
AXES = {
    "supine": [(0, 0, 1), (0, 1, 0), (1, 0, 0)],
    "flipped": [(0, 0, -1), (0, 1, 0), (-1, 0, 0)],
    "prone": [(0, 0, 1), (0, -1, 0), (-1, 0, 0)],
    "tilted": [(0, 0, 1), (0, np.cos(_TILT), np.sin(_TILT)), (1, 0, 0)],
}
NAMES = (*AXES, "earlier", "quiet")
IDS = {name: str(make_uid(name, "series")) for name in NAMES}
PRONE = IDS["prone"]
BACKSPACE, TAB, ENTER, ESCAPE = "\ue003", "\ue004", "\ue007", "\ue00c"
LEFT, UP, RIGHT, DOWN = "\ue012", "\ue013", "\ue014", "\ue015"

# For what the browsers, or the two pages, cannot do differently.
in_chromium = pytest.mark.parametrize("browser", ["chromium"], indirect=True)
in_report = pytest.mark.parametrize("address", ["report.html"], indirect=True)


@cache
def _vessels():
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(100, 100, 100)), 1.2)
    return (noise / noise.std() - 0.8).clip(0, 1) * 150


def chest(name, description, shift=(0, 0, 0)):
    """Drawn in LPS at the files' own voxels, so that no code of ctsieve's places anything."""
    shape = np.array([71, 71, 101])
    affine = np.eye(4)
    affine[:3, :3] = 3 * np.array(AXES.get(name, AXES["supine"])).T
    affine[:3, 3] = -affine[:3, :3] @ (shape - 1) / 2
    points = transform(affine, np.moveaxis(np.indices(shape), 0, -1))
    hu = np.where(ball((145, 95, 1e6))(points), 30.0, -1000)
    lungs = ball((52, 65, 85), (-70, 0, 0))(points) | ball((52, 65, 85), (70, 0, 0))(points)
    hu[lungs] = LUNG + ndimage.map_coordinates(_vessels(), points[lungs].T / 3 + 50, order=1)
    hu[tube(15, (0, 0, 1), (0, 60, 0))(points)] = 500
    for centre, radius, value in ((FIRST, 7, 30), (SECOND, 6.5, 30), (MISSED, 6.5, 1900)):
        hu[ball(radius, centre - MIDDLE)(points)] = value
    affine[:3, 3] += MIDDLE + shift
    return Scan(hu.astype(np.int16), affine, name, description)


def write_run(folder):
    """Each scan is its name's patient's, but for `earlier`. Only `quiet` has nothing flagged."""
    rows = [("seriesuid", "coordX", "coordY", "coordZ", "diameter_mm")]
    for number, name in enumerate(NAMES):
        shift = EARLIER_SHIFT * (name == "earlier")
        write_series(
            chest(name, MARKUP if name == "quiet" else f"Chest {number}", shift),
            folder / "scans" / name,
            PatientID={"earlier": "supine", "quiet": f"q{MARKUP}"}.get(name, name),
            StudyDate="20190101" if name == "earlier" else f"2020010{number + 1}",
        )
        places = [NOTHING] if name == "quiet" else [FIRST, SECOND, NOTHING]
        rows += [(IDS[name], *(place + shift), 13) for place in places]
    with (folder / "candidates.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    options = RunOptions(model=write_model(folder / "model"))
    run_scans([folder / "scans"], folder / "run", options, candidates=folder / "candidates.csv")
    return folder


def table(path, *rows, header="seriesuid,coordX,coordY,coordZ,verdict,reader"):
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header.split(","), *rows])
    return path


def verdicts_shown(page):
    return page.texts("#findings small:last-child")


def entry(page):
    return page.text("#scans [aria-current=true]")


def locator(page):
    """Gives the function from an LPS point to its place on the axial pane, as that is now."""
    places = np.array([(150, 220), (350, 420)])
    points = []
    for place in places:
        page.point("axial", place)
        points.append(np.array(page.text("#axial .under").splitlines()[1].split(",")[:2], float))
    return lambda point: places[0] + (point[:2] - points[0]) * 200 / (points[1] - points[0])


def place_shown(page):
    """The LPS point that the chosen finding's facts give."""
    facts = dict(zip(page.texts("#facts dt"), page.texts("#facts dd"), strict=True))
    return np.array(facts["LPS, mm"].split(","), float)


def spot(page, pane, wanted):
    """The (x, y) middle of the pixels of a pane whose (rows, columns, RGB) `wanted` picks."""
    image = page.pixels(pane)
    image[-32:, :130] = 0  # the scale bar
    rows, columns = np.nonzero(wanted(image))
    return np.array([columns.mean(), rows.mean()]) + 0.5


def is_white(image):
    return image.min(axis=-1) > 245


def labels_towards(page, pane, place):
    """The letters of the two edges of a pane that a place is nearer to."""
    frame = page.frame(pane)
    sides = ("left" if place[0] < frame["width"] / 2 else "right",)
    sides += ("top" if place[1] < frame["height"] / 2 else "bottom",)
    for side in sides:
        label = page.find(f"#{pane} b.{side}").rect
        axis, start, length = (0, "x", "width") if side in ("left", "right") else (1, "y", "height")
        middle = frame[length] / 2
        assert (label[start] - frame[start] < middle) == (place[axis] < middle)
    return "".join(page.text(f"#{pane} b.{side}") for side in sides)
