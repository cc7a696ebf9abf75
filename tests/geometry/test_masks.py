import numpy as np
from scipy import ndimage

from ctsieve.geometry.masks import filled, large_parts, largest_part, main_parts


def test_holes_are_filled_as_scipy_fills_each_slice():
    mask = np.random.default_rng(0).random((5, 20, 24)) < 0.55
    expected = np.stack([ndimage.binary_fill_holes(plane) for plane in mask])
    assert (expected != mask).any()
    assert np.array_equal(filled(mask), expected)


def test_parts_are_picked_by_size():
    mask = np.array([[[1, 0, 1, 1, 1, 1, 0, 0, 0, 0, 0, 1, 1]]], bool)
    assert large_parts(mask, 2).sum() == main_parts(mask, 0.25).sum() == 6
    assert np.flatnonzero(largest_part(mask)).tolist() == [2, 3, 4, 5]


def test_an_empty_mask_has_no_parts():
    empty = np.zeros((2, 3, 4), bool)
    assert not (large_parts(empty, 0) | main_parts(empty, 0.5) | largest_part(empty)).any()
