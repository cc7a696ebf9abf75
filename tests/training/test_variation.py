import numpy as np
import pytest

from ctsieve.training.variation import cut_sides, thicken, vary_lung


def lung_with_vessel():
    hu = np.full((16, 16, 16), -850, np.float32)
    hu[:, 7:9, 7:9] = 0
    return hu


def test_some_lungs_become_dense_and_some_vessels_thick():
    lungs, walls = [], []
    for seed in range(200):
        vary_lung(hu := lung_with_vessel(), np.random.default_rng(seed))
        lungs.append(np.median(hu))
        walls.append(hu[:, 7, 9].mean() - hu[:, 7, 12].mean())
    assert -900 < np.median(lungs) < -800
    assert 0.03 < np.mean(np.array(lungs) > -600) < 0.2
    assert 0.1 < np.mean(np.array(walls) > 100) < 0.35


def test_cut_sides_spare_the_middle():
    blocks = [np.zeros((16, 16, 16), np.float32) for _ in range(20)]
    for seed, hu in enumerate(blocks):
        cut_sides(hu, np.random.default_rng(seed))
    cut = np.min(blocks, axis=0) < 0
    assert not cut[4:12, 4:12, 4:12].any()
    assert cut[[0, -1, 8, 8, 8, 8], [8, 8, 0, -1, 8, 8], [8, 8, 8, 8, 0, -1]].all()


@pytest.mark.parametrize("seed", range(5))
def test_thick_slices_spread_a_thin_sheet_and_leave_plain_tissue_alone(seed):
    heights_mm, rng = np.arange(40) * 0.8, np.random.default_rng(seed)
    hu = np.full((40, 3, 3), -850, np.float32)
    hu[19:21, 0] = 0
    thicken(hu, heights_mm, rng)
    assert hu[:, 1:] == pytest.approx(-850, abs=0.01)
    assert hu.max() < -380
    assert 0.85 < (hu[:, 0, 0] + 850).sum() / 1700 < 1.15
