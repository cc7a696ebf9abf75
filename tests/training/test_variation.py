import numpy as np

from ctsieve.training.variation import cut_sides, vary_lung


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
