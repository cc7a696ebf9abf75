"""Examples that a network can learn in a few steps: balls, against rods and walls."""

import numpy as np

from ctsieve import Scan
from ctsieve.training.experts.examples import Examples

BALL, ROD, WALL = range(3)
SIDE = 24
AFFINE = np.array([[0, 0, 1.5, 0], [0, 1.5, 0, 0], [1.5, 0, 0, 0], [0, 0, 0, 1]])


def shape_examples(shapes, seed=0, slices=SIDE):
    """One small scan for each shape; the balls are the lesions."""
    rng, shapes, size = np.random.default_rng(seed), np.asarray(shapes), (slices, SIDE, SIDE)
    middle = (np.array(size) - 1) / 2
    z, y, x = np.indices(size) - middle[:, None, None, None]
    scans = []
    for shape in shapes:
        radius = rng.uniform(2, 3)
        solid = (np.sqrt(x**2 + y**2 + z**2), np.hypot(y, z), x)[shape] < radius
        scans.append(Scan.from_array(900 * solid - 850 + rng.normal(0, 20, size), AFFINE))
    centres_mm, ones = np.tile(scans[0].to_mm(middle), (len(shapes), 1)), np.ones(len(shapes))
    return Examples(scans, np.arange(len(shapes)), centres_mm, shapes == BALL, ones, ones.copy())
