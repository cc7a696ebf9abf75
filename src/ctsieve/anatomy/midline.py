"""Where a mask of the lungs divides into the right lung and the left."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from ctsieve.core.scan import Mask

VALLEY_SHARE = 0.08  # of the fullest column: how far the mediastinum must dip between two lungs


def dividing_column(lungs: Mask) -> int:
    """The first column on the patient's left, in a mask whose axes run towards S, P and L.

    Two lungs divide at the valley between them. A lung that is alone curves around the mediastinum
    and leans towards it, which tells its side; the column is then just past its inner edge.
    """
    columns = ndimage.gaussian_filter1d(np.count_nonzero(lungs, axis=(0, 1)).astype(float), 1.5)
    rims = np.minimum(np.maximum.accumulate(columns), np.maximum.accumulate(columns[::-1])[::-1])
    depths = rims - columns
    if depths.max() > VALLEY_SHARE * columns.max():
        return round(np.flatnonzero(depths > 0.9 * depths.max()).mean())
    k, j, i = np.nonzero(lungs[::2, ::2])
    if not len(i):
        return len(columns) // 2
    up, back = ((axis - axis.mean()) / max(axis.std(), 1) for axis in (k, j))
    terms = np.column_stack([np.ones(len(i)), back, back**2, up])
    curve, lean = np.linalg.lstsq(terms, i, rcond=None)[0][2:]
    return int(i.min() if curve + lean < 0 else i.max() + 1)
