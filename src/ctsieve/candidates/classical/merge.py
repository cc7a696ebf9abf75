"""One candidate for each place."""

from __future__ import annotations

import numpy as np

from ctsieve.core.marks import Marks

MERGE_MM = 5.0  # as for LUNA16's candidates


def merged(marks: Marks, most: int, *, within_radius: bool = False) -> Marks:
    """The best `most` marks, none within 5 mm of a better one, or within its radius if asked."""
    ranked = marks.ranked()
    reach_mm = np.maximum(MERGE_MM, ranked.diameters_mm / 2 * within_radius)
    left = np.arange(len(ranked))
    kept: list[int] = []
    while len(left) and len(kept) < most:
        kept.append(best := left[0])
        distances_mm = np.linalg.norm(ranked.centres_mm[left] - ranked.centres_mm[best], axis=1)
        left = left[distances_mm >= reach_mm[best]]
    return ranked.take(np.array(kept, np.intp))
