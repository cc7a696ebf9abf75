"""How many of the proposer's peaks go on to tier two. The number follows the scan."""

from __future__ import annotations

import numpy as np

from ctsieve.core.limits import Limit, LimitKind
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Mask

MOST_CANDIDATES = 10_000
LIKELY_LOGIT, PLAUSIBLE_LOGIT = 0.0, -3.0
PER_LIKELY = 2  # candidates for each likely peak, as a scan full of lesions has faint ones too
LARGE_MM = 10.0


def is_selected(peaks: Marks, least: int) -> Mask:
    """Which of a scan's ranked peaks are candidates. Beyond the limit, the largest come first.

    They are the best `least`, every likely peak and as many again, and every large plausible one.
    """
    count = max(least, PER_LIKELY * int((peaks.columns["logit"] > LIKELY_LOGIT).sum()))
    needed = _is_needed(peaks)
    chosen = needed | (np.arange(len(peaks)) < count)
    order = np.argsort(np.where(needed, -peaks.diameters_mm, 0), kind="stable")
    chosen[order[chosen[order]][MOST_CANDIDATES:]] = False
    return np.asarray(chosen)


def selection_limits(peaks: Marks) -> tuple[Limit, ...]:
    """What is said of a scan with more peaks worth a look than are ever examined."""
    sizes_mm = np.sort(peaks.diameters_mm[_is_needed(peaks)])
    if len(sizes_mm) <= MOST_CANDIDATES:
        return ()
    sentence = (
        f"The scan has over {MOST_CANDIDATES:,} candidates. The largest were examined, and those "
        f"under {sizes_mm[-MOST_CANDIDATES]:.1f} mm were not."
    )
    return (LimitKind.UNSCORED.saying(sentence),)


def _is_needed(peaks: Marks) -> Mask:
    least_logits = np.where(peaks.diameters_mm >= LARGE_MM, PLAUSIBLE_LOGIT, LIKELY_LOGIT)
    return np.asarray(peaks.columns["logit"] > least_logits)
