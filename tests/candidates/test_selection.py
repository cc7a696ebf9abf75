import numpy as np

from ctsieve.candidates.selection import MOST_CANDIDATES, is_selected, selection_limits
from ctsieve.core.limits import LimitKind
from ctsieve.core.marks import Marks


def peaks(logits, diameters_mm=5.0):
    logits = np.asarray(logits, float)
    centres = np.zeros((len(logits), 3))
    return Marks.of("a", centres, diameters_mm=diameters_mm, columns={"logit": logits})


def test_a_quiet_scan_gives_the_least_number():
    assert np.flatnonzero(is_selected(peaks(np.linspace(-1, -6, 500)), 60)).tolist() == [*range(60)]


def test_the_number_follows_the_likely_peaks():
    many = peaks(np.r_[np.full(300, 4), np.linspace(-1, -6, 700)])
    assert is_selected(many, 60).sum() == 600
    assert selection_limits(many) == ()


def test_a_large_plausible_peak_is_kept_whatever_its_rank():
    diameters_mm = np.r_[np.full(198, 5), 40, 40]
    chosen = is_selected(peaks(np.r_[np.full(198, -1), -2.5, -5], diameters_mm), 60)
    assert chosen[-2:].tolist() == [True, False]


def test_beyond_the_limit_the_largest_are_kept_and_the_scan_is_limited():
    count = MOST_CANDIDATES + 500
    crowded = peaks(np.linspace(6, 1, count), np.linspace(3, 9, count))
    assert np.flatnonzero(~is_selected(crowded, 60)).tolist() == [*range(500)]
    (limit,) = selection_limits(crowded)
    assert limit.kind is LimitKind.UNSCORED and "under 3.3 mm" in limit
