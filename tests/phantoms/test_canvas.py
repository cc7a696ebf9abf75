import numpy as np
import pytest

from ctsieve.phantoms.canvas import Canvas, PhantomLesion, path

SPACING_MM = (0.8, 1.0, 1.5)


def painted_mm3(canvas):
    return (canvas.hu + 1000).sum() / 1000 * np.prod(SPACING_MM)


@pytest.mark.parametrize("seed", range(5))
def test_a_lump_has_its_annotated_centre_and_volume(seed):
    rng = np.random.default_rng(seed)
    canvas = Canvas.of_air((50, 44, 40), SPACING_MM)
    centre = rng.uniform(-8, 8, 3)
    canvas.lump(rng, PhantomLesion(centre, 12.0), 0, 0.1)
    weights = canvas.hu + 1000
    assert [(axis * weights).sum() / weights.sum() for axis in canvas.axes()] == pytest.approx(
        centre, abs=0.1
    )
    assert (6 / np.pi * painted_mm3(canvas)) ** (1 / 3) == pytest.approx(12, rel=0.05)


@pytest.mark.parametrize(("radius_mm", "tolerance"), [(4.0, 0.03), (0.3, 0.4)])
def test_a_tube_keeps_its_mass_however_thin_and_however_many_joints(radius_mm, tolerance):
    canvas = Canvas.of_air((70, 70, 70), SPACING_MM)
    ends = np.array([(-20, -15, -10), (20, 17, 13)])
    canvas.tubes(path(np.linspace(*ends, 30), radius_mm), 0)
    expected = np.pi * radius_mm**2 * (np.linalg.norm(ends[1] - ends[0]) + 4 / 3 * radius_mm)
    assert painted_mm3(canvas) == pytest.approx(expected, rel=tolerance)


def test_shapes_beyond_the_canvas_leave_it_alone():
    canvas = Canvas.of_air((20, 20, 20), SPACING_MM)
    for side in (-1, 1):
        canvas.lump(
            np.random.default_rng(0), PhantomLesion(np.array([0, 0, side * 40.0]), 10), 0, 0.1
        )
        canvas.tubes(path([(side * 30, 0, 0), (side * 60, 0, 0)], 3), 0)
    assert (canvas.hu == -1000).all()
