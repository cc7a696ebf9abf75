from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from scipy.spatial.transform import Rotation

from ctsieve import InputError, Scan, load_recipe
from ctsieve.anatomy.region import Region
from ctsieve.candidates.classical import DETECTORS, detect_candidates
from ctsieve.candidates.regions import search_region
from ctsieve.phantoms.anatomy import draw_trunk
from ctsieve.phantoms.canvas import Canvas, path
from ctsieve.recipe.task import DetectorName
from tests.phantom_cases import TASKS, phantom


def reaches(found, centres_mm, diameters_mm):
    return (cdist(found.centres_mm, centres_mm) < np.divide(diameters_mm, 2)).any(axis=0)


def scanned(canvas):
    return canvas.scanned(np.random.default_rng(0), "scan", np.zeros(3))


@pytest.mark.parametrize("task", TASKS)
def test_a_tasks_detector_reaches_its_lesions_among_look_alikes(task):
    case, recipe = phantom(task), load_recipe(task)
    found = detect_candidates(case.source, recipe.detector)
    assert DETECTORS[recipe.detector].region == recipe.region
    assert reaches(found, case.lesions.centres_mm, case.lesions.diameters_mm).all()
    assert 2 * len(case.lesions) < len(found) <= 700
    assert set(found.scan_ids) == {case.id}
    assert (np.diff(found.probabilities) <= 0).all()
    assert ((found.probabilities > 0) & (found.probabilities <= 1)).all()
    assert (found.diameters_mm > 0).all()
    assert pdist(found.centres_mm).min() >= 5


def test_candidates_of_a_slanted_scan_are_in_the_patients_frame():
    case, turn = phantom("bone-lesion"), np.eye(4)
    turn[:3, :3] = Rotation.from_euler("xz", (12, 8), degrees=True).as_matrix()
    found = detect_candidates(replace(case.source, affine=turn @ case.source.affine), "bone-lesion")
    assert reaches(found, case.lesions.centres_mm @ turn[:3, :3].T, case.lesions.diameters_mm).all()


@pytest.mark.parametrize(
    ("name", "centre_mm", "diameter_mm", "hu"),
    [
        ("lung-solid", (10, -12, 5), 5, 20),
        ("lung-subsolid", (10, -12, 5), 14, -600),
        ("lung-large", (41, 0, 5), 26, 40),  # on the pleura
    ],
)
def test_each_lung_detector_puts_its_kind_of_nodule_first(name, centre_mm, diameter_mm, hu):
    canvas = Canvas.of_air((150, 130, 130), (1, 1, 1.5))
    draw_trunk(canvas, 70, 60, 3, 60)
    canvas.ellipsoid((0, 0, 0), (48, 42, 55), -860)
    canvas.tubes(path([(-50, 0, -20), (-10, 15, 0), (20, 20, 30)], (4, 2, 0.3)), 40)
    canvas.ellipsoid(centre_mm, diameter_mm / 2, hu)
    found = detect_candidates(scanned(canvas), name)
    assert reaches(found.take([0]), [centre_mm], diameter_mm)


def test_a_polyp_under_tagged_fluid_is_found_and_tagged_stool_is_not():
    canvas = Canvas.of_air((170, 120, 70), (1, 1, 1))
    draw_trunk(canvas, 80, 55, 3, 60)
    canvas.tubes(path([(-35, 0, 0), (35, 0, 0)], 22), -1000)
    box = canvas.box((-58, 5, -23), (58, 23, 23))
    canvas.hu[box] += 600 / 1050 * (50 - canvas.hu[box]) + (50 - canvas.hu[box])
    canvas.ellipsoid((-15, 20, 0), 5, 40)
    canvas.ellipsoid((15, -20, 0), 5, 600)
    found = detect_candidates(scanned(canvas), "colon-polyp")
    assert reaches(found, [(-15, 20, 0), (15, -20, 0)], 10).tolist() == [True, False]


def test_a_flat_polyp_is_marked_in_the_polyp_and_not_behind_the_wall():
    canvas = Canvas.of_air((170, 120, 70), (1, 1, 1))
    draw_trunk(canvas, 80, 55, 3, 60)
    canvas.tubes(path([(-35, 0, 0), (35, 0, 0)], 22), -1000)
    canvas.ellipsoid((0, -22, 0), (5, 2.2, 5), 40)
    assert reaches(detect_candidates(scanned(canvas), "colon-polyp").take([0]), [(0, -21, 0)], 5)


def test_a_node_that_is_wedged_between_enhanced_vessels_comes_first():
    canvas = Canvas.of_air((170, 130, 70), (1, 1, 1.5))
    draw_trunk(canvas, 80, 60, 10, 5)
    canvas.ellipsoid((0, 0, 0), 7, 50)
    for x, y in ((-18, 0), (18, 0), (0, 18), (0, -18)):
        canvas.tubes(path([(x, y, -50), (x, y, 50)], 13), 280)
    assert reaches(detect_candidates(scanned(canvas), "lymph-node").take([0]), [(0, 0, 0)], 10)


@pytest.mark.parametrize("name", DETECTORS)
def test_a_scan_without_the_organ_gives_a_warning_and_no_candidates(name, caplog):
    air = Scan.from_array(np.full((20, 20, 20), -1000), np.eye(4), id="empty")
    assert not len(detect_candidates(air, name))
    assert "empty: " in caplog.text and "says nothing" in caplog.text


@pytest.mark.parametrize("name", DETECTORS)
@pytest.mark.parametrize("shape", [(1, 30, 30), (20, 20, 20)])
def test_a_featureless_or_flat_scan_gives_no_candidates(name, shape):
    scan = Scan.from_array(np.full(shape, 40), np.eye(4))
    body = search_region(scan, "body")
    assert not len(detect_candidates(scan, name, region=Region(body.mask, body.affine, 5.0)))


def test_recipes_and_the_command_line_know_the_same_detectors():
    assert set(get_args(DetectorName)) == set(DETECTORS)
    with pytest.raises(InputError, match="lung-subsolid"):
        detect_candidates(phantom("lymph-node").source, "liver")
