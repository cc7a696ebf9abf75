import numpy as np
import pytest
from scipy import ndimage

from ctsieve.geometry.masks import (
    among_neighbours,
    bounding_box,
    filled,
    large_parts,
    largest_part,
    main_parts,
)


def test_holes_are_filled_as_scipy_fills_each_slice():
    mask = np.random.default_rng(0).random((5, 20, 24)) < 0.55
    expected = np.stack([ndimage.binary_fill_holes(plane) for plane in mask])
    assert (expected != mask).any()
    assert np.array_equal(filled(mask), expected)


@pytest.mark.parametrize("shape", [(30,), (20, 30), (9, 20, 30)])
def test_a_box_is_scipys_and_its_margin_ends_with_the_array(shape):
    mask = np.zeros(shape, bool)
    mask[(1, 7, 25)[-len(shape) :]] = mask[(4, 3, 12)[-len(shape) :]] = True
    assert [bounding_box(mask)] == ndimage.find_objects(mask.astype(int))
    assert bounding_box(mask, 5) == (slice(0, 9), slice(0, 13), slice(7, 30))[-len(shape) :]


def test_parts_are_picked_by_size():
    mask = np.array([[[1, 0, 1, 1, 1, 1, 0, 0, 0, 0, 0, 1, 1]]], bool)
    assert large_parts(mask, 2).sum() == main_parts(mask, 0.25).sum() == 6
    assert np.flatnonzero(largest_part(mask)).tolist() == [2, 3, 4, 5]


def test_an_empty_mask_has_no_parts():
    empty = np.zeros((2, 3, 4), bool)
    assert not (large_parts(empty, 0) | main_parts(empty, 0.5) | largest_part(empty)).any()


def test_holes_are_filled_away_from_the_edges_and_on_threads(monkeypatch):
    monkeypatch.setenv("CTSIEVE_THREADS", "2")
    mask = np.pad(np.random.default_rng(0).random((70, 12, 14)) < 0.6, ((2, 0), (3, 0), (1, 4)))
    assert np.array_equal(filled(mask), [ndimage.binary_fill_holes(plane) for plane in mask])


@pytest.mark.parametrize("shape", [(5, 6, 7), (1, 2, 3), (4, 1, 2)])
def test_neighbours_are_those_of_scipy_and_never_the_next_rows(shape):
    values = np.random.default_rng(0).integers(0, 999, shape[::-1]).T
    cross = ndimage.generate_binary_structure(3, 1)
    expected = ndimage.maximum_filter(values, footprint=cross, mode="nearest")
    assert np.array_equal(among_neighbours(np.maximum, values), expected)
