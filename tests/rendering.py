"""Every view of some places, as tests and benchmarks want them."""

import numpy as np

from ctsieve.views.render import render_each


def render_views(scan, centres_mm, poses, recipe, *, zooms=None):
    """Of (N, 3) centres with (N,) zooms, as (N, V, C, [D,] H, W)."""
    centres = np.asarray(centres_mm, float).reshape(-1, 3)
    each = poses[np.tile(np.arange(len(poses)), len(centres))]
    factors = None if zooms is None else np.repeat(np.asarray(zooms, float), len(poses))
    views = render_each(scan, np.repeat(centres, len(poses), axis=0), each, recipe, zooms=factors)
    return views.reshape(len(centres), len(poses), *views.shape[1:])
