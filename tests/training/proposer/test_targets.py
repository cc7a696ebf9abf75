from dataclasses import replace

import numpy as np
import pytest

from ctsieve import Case, Marks, load_recipe
from ctsieve.training.data.cache import open_stored, store_scan
from ctsieve.training.proposer.batches import CropSampler
from ctsieve.training.proposer.targets import targets_for
from tests.training.lesion_sets import QUICK, ball_case

# Index (k, j, i) lies at (100 + i, j, k - 50) mm. Cell c covers the voxels 2c and 2c + 1.
AFFINE = np.array([[0, 0, 1.0, 100], [0, 1, 0, 0], [1, 0, 0, -50], [0, 0, 0, 1]])
CELL = (6, 9, 12)
PLACE = Marks.of("a", [[125.1, 18.5, -37.9]], diameters_mm=4)  # the cell (5.8, 9, 12.3)


def test_a_lesion_fires_in_its_own_cell_and_points_at_its_centre():
    targets = targets_for(Case("a", "a", None, PLACE), AFFINE, 0, 1)
    assert targets.lesions == 1
    assert np.argwhere(targets.core == 0).tolist() == [[5, 9, 12], [6, 9, 12], [6, 9, 13]]
    assert targets.shape[CELL] == pytest.approx([-0.2, 0, 0.3, np.log(4 / 8)], abs=1e-5)
    assert targets.negative[6, :, 12].nonzero()[0].tolist() == [*range(2, 7), *range(12, 18)]


def test_only_what_is_known_to_be_healthy_is_negative():
    def negative(**fields):
        return targets_for(Case("a", "a", None, **fields), AFFINE, 0, 1).negative

    excluded, rejected = negative(excluded=PLACE), negative(rejected=PLACE, fully_annotated=False)
    assert (excluded[CELL], excluded[15, 15, 4]) == (False, True)
    assert (rejected[CELL], rejected[15, 15, 4]) == (True, False)
    assert not negative(lesions=PLACE, fully_annotated=False).any()


@pytest.mark.parametrize(
    ("diameter", "level", "lesions", "background"),
    [(3, 0, 1, False), (3, 1, 0, True), (5, 1, 0, False), (30, 0, 0, False), (30, 1, 1, False)],
)
def test_each_level_owns_lesions_of_its_size(diameter, level, lesions, background):
    case = Case("a", "a", None, replace(PLACE, diameters_mm=np.array([float(diameter)])))
    targets = targets_for(case, AFFINE, level, 2)
    assert (targets.lesions, targets.negative[CELL]) == (lesions, background)


def test_targets_turn_and_flip_with_their_crops(tmp_path):
    case, recipe = ball_case(0), load_recipe(**QUICK, proposer_spacings_mm=[1.25])
    store_scan(case.source, tmp_path, recipe)
    sampler = CropSampler([open_stored(case, tmp_path, part=0)], recipe, 0)
    values = []
    for batch in map(sampler.batch, range(20)):
        for voxels, targets in zip(batch.voxels, batch.targets, strict=True):
            cells = np.argwhere(targets.core >= 0)
            centres = 2 * (cells + targets.shape[targets.core >= 0][:, :3]) + 0.5
            values += list(voxels[0][tuple(np.rint(centres).astype(int).T)])
    assert len(values) > 20
    assert min(values) > 0.2  # a ball is at 0.5 in the window, and the tissue around it at -0.5
