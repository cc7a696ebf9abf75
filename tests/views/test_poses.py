import json

import numpy as np
import pytest

from ctsieve import InputError, load_recipe
from ctsieve.views.poses import Poses, copy_poses, fixed_poses, random_poses

ROTH = load_recipe(method="roth-2.5d")


def test_the_centre_view_is_first():
    first = fixed_poses(ROTH)[0]
    assert first.as_lists() == {
        "scales_mm": [30],
        "shifts_mm": [[0, 0, 0]],
        "turns": [np.eye(3).tolist()],
    }


def test_each_scale_has_its_shifts_and_each_shift_its_turns():
    poses = fixed_poses(ROTH.changed(shifts=3, turns=7))
    places = np.column_stack([poses.scales_mm, poses.shifts_mm])
    assert np.unique(places, axis=0, return_counts=True)[1].tolist() == [7] * 12
    assert len(np.unique(np.column_stack([places, poses.turns.reshape(-1, 9)]), axis=0)) == 84
    assert np.linalg.norm(poses.shifts_mm, axis=1).max() <= 3
    np.testing.assert_allclose(np.linalg.det(poses.turns), 1)


def test_every_prefix_is_a_fair_mix():
    poses, seen = fixed_poses(ROTH), np.arange(1, 101)
    for scale in ROTH.scales_mm:
        assert np.abs(np.cumsum(poses.scales_mm == scale) - seen / 4).max() <= 1
    for plain in (~poses.shifts_mm.any(axis=1), (poses.turns == np.eye(3)).all(axis=(1, 2))):
        assert np.abs(np.cumsum(plain) - seen / 5).max() <= 1


def test_turns_are_uniform_over_all_rotations():
    recipe = ROTH.changed(scales_mm=[30], shifts=1, turns=2000)
    turns = random_poses(recipe, 20_000, np.random.default_rng(0)).turns
    np.testing.assert_allclose(turns.mean(axis=0), 0, atol=0.02)
    np.testing.assert_allclose((turns**2).mean(axis=0), 1 / 3, atol=0.01)


@pytest.mark.parametrize(
    "poses", [fixed_poses(ROTH).flattened(), fixed_poses(ROTH.changed(layout="axial"))]
)
def test_axial_poses_stay_in_their_slice(poses):
    assert not poses.shifts_mm[:, 2].any()
    np.testing.assert_array_equal(poses.turns[:, 2], np.tile([0, 0, 1], (100, 1)))
    assert len(np.unique(poses.turns[:, 0, 0])) == 81


def test_the_default_training_poses_are_mirrored_half_the_time():
    poses = random_poses(load_recipe(), 2000, np.random.default_rng(0))
    assert (np.linalg.det(poses.turns) < 0).mean() == pytest.approx(0.5, abs=0.05)


def test_without_augmentation_every_training_pose_is_the_centre_view():
    recipe = load_recipe(method="roth-3d-plain")
    poses = random_poses(recipe, 9, np.random.default_rng(0))
    assert poses.as_lists() == fixed_poses(recipe)[[0] * 9].as_lists()


def test_euns_49_copies_differ():
    poses = copy_poses(load_recipe(method="eun-ae"))
    table = np.column_stack([poses.shifts_mm, poses.turns.reshape(-1, 9)])
    assert len(np.unique(table.round(3), axis=0)) == 49


def test_poses_survive_json():
    poses = fixed_poses(ROTH)
    again = Poses.from_lists(json.loads(json.dumps(poses.as_lists())))
    np.testing.assert_array_equal(again.turns, poses.turns)


@pytest.mark.parametrize("damage", [{"turns": []}, {"scales_mm": None}, {"scales_mm": ["a"] * 100}])
def test_damaged_poses_are_refused(damage):
    with pytest.raises(InputError, match="damaged"):
        Poses.from_lists(fixed_poses(ROTH).as_lists() | damage)
