import numpy as np
import pytest
from scipy import ndimage

from ctsieve import InputError
from ctsieve.core.scan import AIR_HU
from ctsieve.geometry import bspline, compiler, kernel
from ctsieve.geometry.bspline import render_bspline
from ctsieve.geometry.kernel import render, render_upright

WIDE_HU = (-8000, 8000)


@pytest.fixture(autouse=True)
def by_numpy(monkeypatch):
    monkeypatch.setattr(compiler, "WORTH_SAMPLES", np.inf)


def scattered(shape, seed=0):
    """Noise, matrices and offsets whose samples fall in and around it, and their indices."""
    rng = np.random.default_rng(seed)
    hu = rng.integers(-1024, 3000, shape, np.int16)
    matrices = np.dstack([rng.normal(0, 0.3, (4, 3, 3)), rng.random((4, 3)) * shape - 0.5])
    offsets = rng.normal(0, 3, (700, 3))
    index = matrices[:, :, :3] @ offsets.T + matrices[:, :, 3:]
    return hu, matrices, offsets, np.moveaxis(index, 1, 0)


def by_scipy(hu, index, order):
    mode = "nearest" if order == 1 else "mirror"
    values = ndimage.map_coordinates(hu, index, np.float64, order=order, mode=mode)
    inside = ((index.T >= -0.5) & (np.array(hu.shape) - 0.5 > index.T)).all(axis=-1).T
    return np.where(inside, values, AIR_HU)


@pytest.mark.parametrize("shape", [(9, 12, 7), (1, 6, 6), (5, 1, 4), (4, 5, 1), (2, 2, 2)])
def test_linear_samples_equal_scipys_up_to_the_edges(shape):
    hu, matrices, offsets, index = scattered(shape)
    np.testing.assert_allclose(render(hu, matrices, offsets), by_scipy(hu, index, 1), atol=0.05)


@pytest.mark.parametrize("shape", [(50, 60, 55), (9, 12, 7), (1, 6, 6), (2, 3, 2)])
def test_spline_samples_equal_scipys_of_the_whole_volume(shape):
    hu, matrices, offsets, index = scattered(shape)
    views = render_bspline(hu, matrices, offsets, matrices[:, :, 3], window_hu=WIDE_HU)
    np.testing.assert_allclose(views * 16000 - 8000, by_scipy(hu, index, 3), atol=0.2)


@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize("order", [1, 3])
def test_the_window_is_applied_before_or_after_interpolation(order, first):
    hu, matrices, offsets, index = scattered((9, 12, 7))
    window = {"window_hu": (-100, 900), "window_first": first}
    if order == 1:
        views = render(hu, matrices, offsets, **window)
    else:
        views = render_bspline(hu, matrices, offsets, np.zeros((4, 3)), **window)
    expected = by_scipy(hu.clip(-100, 900) if first else hu, index, order)
    np.testing.assert_allclose(views, ((expected + 100) / 1000).clip(0, 1), atol=1e-4)


def test_threads_and_memory_maps_change_nothing(tmp_path, monkeypatch):
    hu, matrices, offsets, _ = scattered((9, 12, 7))
    matrices = np.tile(matrices, (250, 1, 1))
    monkeypatch.setenv("CTSIEVE_THREADS", "1")
    alone = render(hu, matrices, offsets)
    np.save(tmp_path / "hu.npy", np.asfortranarray(hu))
    monkeypatch.setenv("CTSIEVE_THREADS", "3")
    mapped = np.load(tmp_path / "hu.npy", mmap_mode="r")
    np.testing.assert_array_equal(render(mapped, matrices, offsets), alone)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_place_that_is_no_place_is_refused(value):
    hu, matrices, offsets, _ = scattered((3, 3, 3))
    matrices[1, 0, 3] = value
    with pytest.raises(InputError, match="not finite"):
        render(hu, matrices, offsets)


@pytest.mark.parametrize("shape", [(9, 12, 7), (1, 6, 6), (4, 5, 1)])
def test_an_upright_grid_gives_what_scipy_does(shape):
    hu, *_ = scattered(shape)
    places = [np.random.default_rng(size).uniform(-1.5, size + 0.5, 11) for size in shape]
    index = np.array(np.meshgrid(*places, indexing="ij"))
    np.testing.assert_allclose(render_upright(hu, places), by_scipy(hu, index, 1), atol=0.05)


@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize("shape", [(9, 12, 7), (5, 1, 4)])
def test_numba_gives_the_bits_that_numpy_does(shape, first, monkeypatch):
    numba = pytest.importorskip("numba")
    hu, matrices, offsets, _ = scattered(shape)
    window = {"window_hu": (-100, 900), "window_first": first}

    def samples():
        spline = render_bspline(hu, matrices, offsets, np.zeros((4, 3)), **window)
        return render(hu, matrices, offsets), render(hu, matrices, offsets, **window), spline

    plain = samples()
    monkeypatch.setattr(compiler, "WORTH_SAMPLES", 0)
    np.testing.assert_array_equal(samples(), plain)
    for module in (kernel, bspline):
        assert numba.extending.is_jitted(module._LOOPS.compiled_for(0))
