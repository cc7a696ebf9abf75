import numpy as np
import pytest

from ctsieve import Marks, Scan, load_recipe
from ctsieve.anatomy.region import Region
from ctsieve.candidates import proposer

RECIPE = load_recipe(proposer_spacings_mm=(1.25,))
AFFINE = np.array([[0, 0, 1.25, -40], [0, 1.25, 0, 7], [1.25, 0, 0, -300], [0, 0, 0, 1]])


def bright_voxel_finder(voxels):
    """A network that fires in the cell of each bright voxel, and points exactly at it."""
    output = np.zeros((1, 5, *(size // 2 for size in voxels.shape[2:])), np.float32)
    output[0, 0] = -10
    for index in np.argwhere(voxels[0, 0] > 0):
        output[(0, slice(None), *index // 2)] = (3, *((index % 2) - 0.5) / 2, 0)
    return output


def in_coarse_maps(voxels):
    """The same from a network without a decoder, whose places hold eight cells each."""
    cells = bright_voxel_finder(voxels)
    corners = [cells[:, :, z::2, y::2, x::2] for z, y, x in np.ndindex(2, 2, 2)]
    return np.stack(corners, axis=2).reshape(1, 40, *corners[0].shape[2:])


@pytest.mark.parametrize("network", [bright_voxel_finder, in_coarse_maps])
@pytest.mark.parametrize("slab", [280, 24])
def test_each_peak_comes_back_once_at_its_place(slab, network, monkeypatch):
    monkeypatch.setattr(proposer, "SLAB", slab)
    hu, mask = np.full((90, 41, 47), -900), np.zeros((90, 41, 47), bool)
    places = np.array([[23, 20, 30], [36, 31, 22], [60, 15, 17], [83, 22, 25]])
    hu[tuple(places.T)] = hu[2, 2, 2] = 300
    mask[22:85, 14:33, 16:32] = True
    scan = Scan.from_array(hu, AFFINE)
    found = proposer.propose([scan], Region(mask, AFFINE, 5), network, RECIPE, limit=9)
    assert np.allclose(found.centres_mm[np.argsort(found.centres_mm[:, 2])], scan.to_mm(places))
    assert np.allclose(found.diameters_mm, 10)


def test_the_slices_that_fill_up_a_slab_give_no_peak():
    def fires_in_air(voxels):
        assert voxels.shape[2] % proposer.DEPTH_MULTIPLE == 0
        return bright_voxel_finder(-voxels)

    scan = Scan.from_array(np.full((28, 16, 16), 300), AFFINE)
    region = Region(np.ones(scan.hu.shape, bool), AFFINE, 5)
    assert not len(proposer.propose([scan], region, fires_in_air, RECIPE, limit=9))


@pytest.mark.parametrize("stretch_dark", [False, True])
def test_stored_voxels_look_to_the_network_as_training_crops_do(stretch_dark):
    recipe = RECIPE.changed(stretch_dark=stretch_dark)
    hu = np.array([-32768, -1024, -1000, -800, -600, 0, 200, 400, 32767], np.int16)
    shown = proposer.normalised(hu, recipe)
    assert shown.dtype == np.float32
    assert np.array_equal(shown, proposer.normalised(hu.astype(np.float32), recipe))
    assert shown[0] == shown[2] < shown[3] < shown[7] == shown[8]
    assert (shown[4] - shown[3] > 1.5 * (shown[6] - shown[5])) == stretch_dark


def test_a_block_that_threads_share_is_normalised_to_its_last_voxel(monkeypatch):
    monkeypatch.setenv("CTSIEVE_THREADS", "2")
    hu = np.random.default_rng(0).integers(-1024, 500, (101, 203, 207), np.int16)[:, ::-1]
    expected = proposer.normalised(hu.astype(np.float32), RECIPE)
    assert np.array_equal(proposer.normalised(hu, RECIPE), expected)


def test_a_point_takes_the_evidence_of_the_proposal_that_it_lies_in():
    peaks = Marks.of("a", [[0, 0, 0], [9, 0, 0]], diameters_mm=[40, 5], columns={"logit": [1, 2]})
    logits, sizes = proposer.evidence_at(np.array([[9.0, 0, 0], [-9, 0, 0], [50, 0, 0]]), peaks)
    assert logits.tolist() == [2, 1, proposer.FLOOR_LOGIT]
    assert np.array_equal(sizes, [5, 40, np.nan], equal_nan=True)
