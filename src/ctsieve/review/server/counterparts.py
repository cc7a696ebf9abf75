"""What an earlier exam had at the place of a lesion, however far below the threshold."""

from __future__ import annotations

import numpy as np

from ctsieve.core.findings import Findings
from ctsieve.core.scan import Floats
from ctsieve.verdicts.rows import UNKNOWN_DIAMETER_MM

ALIGNED_WITHIN_MM = 3.5  # beyond the mean of the two lesions' radii


def counterpart_row(
    earlier: Findings, place_mm: Floats, diameter_mm: float, rivals_mm: Floats
) -> int | None:
    """The nearest finding at a place in the earlier exam, flagged ones first.

    `rivals_mm` are the (N, 3) places there of the later exam's other lesions. A finding that lies
    nearer to one of them is that one's, so a new nodule never gets its neighbour's size.
    """
    sizes_mm = np.nan_to_num(earlier.diameters_mm, nan=UNKNOWN_DIAMETER_MM)
    apart_mm = np.linalg.norm(earlier.centres_mm - place_mm, axis=1)
    rows = np.flatnonzero(apart_mm <= ALIGNED_WITHIN_MM + (sizes_mm + diameter_mm) / 4).tolist()
    own = [
        row
        for row in rows
        if (np.linalg.norm(rivals_mm - earlier.centres_mm[row], axis=1) >= apart_mm[row]).all()
    ]
    return min(own, key=lambda row: (not earlier.flagged[row], apart_mm[row]), default=None)
