"""Which of a patient's scans are one exam, and which of those is measured, by their voxels.

Dates and UIDs do not settle it. A reconstruction can be dated days later, and an anonymiser may
give each series a study and a date of its own.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations, product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.cluster.hierarchy import DisjointSet

from ctsieve.anatomy.region import REGION_SPACING_MM
from ctsieve.core.identity import Identity
from ctsieve.core.scan import AIR_HU, Mask
from ctsieve.geometry.resampling import regridded
from ctsieve.patients.chest import Chest
from ctsieve.patients.exams import Exam, in_order, merit, one_visit

ALIKE_FROM = 0.5  # the correlation of the vessels
MOVED_MM = 0.6  # nobody lies and breathes twice within this, in every part of the lungs
SHIFT_BLUR = 1.2  # in voxels, as the other blurs
# Thick slices differ from thin ones at every edge. So a new nodule of 4 mm shows only where there
# was no edge before, and the growth of a large one only after a wide blur.
SMALL_BLUR, EDGE_SHARE, SMALL_CHANGE_HU = (2, 1, 1), 0.25, 25.0
LARGE_BLUR, LARGE_CHANGE_HU = (3, 3, 3), 60.0
FEWEST_VOXELS = 2000
_OUTSIDE = -30000


def regrouped(
    scans: Sequence[Identity],
    statuses: Mapping[str, str],
    chest: Callable[[Identity], Chest | None],
) -> tuple[Exam, ...]:
    """One patient's exams. `chest` is None for a scan that has no lung or cannot be read."""

    def together(a: Identity, b: Identity) -> bool:
        if by_headers := one_visit(a, b):
            return True
        first, second = chest(a), chest(b)
        if first is None or second is None:
            return False
        return (in_one_place if by_headers is None else one_acquisition)(first, second)

    joined = DisjointSet(scans)
    for a, b in combinations(scans, 2):
        if not joined.connected(a, b) and together(a, b):
            joined.merge(a, b)
    for scan in scans:  # one that shows nothing belongs to any exam of its day
        is_blank = statuses[scan.source.id] != "ok" and chest(scan) is None
        if is_blank and joined.subset_size(scan) == 1:
            of_day = (other for other in scans if other != scan and one_visit(scan, other) is None)
            joined.merge(scan, next(of_day, scan))
    return in_order(_best_first(list(group), statuses, chest) for group in joined.subsets())


def in_one_place(a: Chest, b: Chest) -> bool:
    """Whether the same vessels lie at about the same coordinates."""
    own = a.fine.values.astype(np.float32)
    other = regridded(b.fine.values, b.fine.affine, a.fine.affine, own.shape, fill=0)
    own[other == 0] = 0
    return bool((own * other).sum() > ALIKE_FROM * np.sqrt((own**2).sum() * (other**2).sum()))


def one_acquisition(a: Chest, b: Chest) -> bool:
    """Whether nothing has moved or changed between them, as in two reconstructions."""
    if np.array_equal(a.hu, b.hu):  # a copy, even if it has lost its position
        return True
    if not in_one_place(a, b):
        return False
    other = regridded(b.hu, b.fine.affine, a.fine.affine, a.hu.shape, fill=_OUTSIDE)
    shared = ndimage.minimum_filter(other > 2 * AIR_HU, 9, mode="constant")
    lung = ndimage.binary_erosion(a.fine.lung) & shared
    volumes = a.hu.astype(np.float32), other.clip(AIR_HU)
    return (
        _largest_shift_mm(*volumes, lung) < MOVED_MM
        and _largest_change_hu(*volumes, lung, SMALL_BLUR, EDGE_SHARE) < SMALL_CHANGE_HU
        and _largest_change_hu(*volumes, lung, LARGE_BLUR, 0) < LARGE_CHANGE_HU
    )


def _largest_shift_mm(own: NDArray[Any], other: NDArray[Any], lung: Mask) -> float:
    """Of any eighth of the lungs. It is infinite if they have too little in common.

    The difference is fitted by the image's gradients, which a shift adds, and by its curvatures
    and its values, which another kernel, thickness or energy adds.
    """
    own, other = (ndimage.gaussian_filter(hu, SHIFT_BLUR) for hu in (own, other))
    gradients = np.gradient((own + other) / 2)
    curvatures = [np.gradient(each, axis=axis) for axis, each in enumerate(gradients)]
    terms = np.stack([each[lung] for each in (*gradients, *curvatures, own, np.ones_like(own))], 1)
    change, places, shifts = (other - own)[lung], np.argwhere(lung), []
    for side in product((False, True), repeat=3) if len(places) else ():
        part = ((places > np.median(places, axis=0)) == side).all(axis=1)
        if part.sum() >= FEWEST_VOXELS:
            shifts.append(np.linalg.norm(np.linalg.lstsq(terms[part], change[part])[0][:3]))
    return float(max(shifts, default=np.inf)) * REGION_SPACING_MM


def _largest_change_hu(
    own: NDArray[Any], other: NDArray[Any], lung: Mask, blur: Sequence[float], edge_share: float
) -> float:
    """After a blur, and less a share of the contrast that both show there."""
    blurred = [ndimage.gaussian_filter(hu, blur) for hu in (own, other)]
    change = (blurred[0] - blurred[1])[lung]
    contrast = np.minimum(*(ndimage.morphological_gradient(hu, 5)[lung] for hu in blurred))
    return float((np.abs(change - np.median(change)) - edge_share * contrast).max())


def _best_first(
    scans: list[Identity], statuses: Mapping[str, str], chest: Callable[[Identity], Chest | None]
) -> Exam:
    if len(scans) == 1:
        return Exam(tuple(scans))
    air_ml = {scan: found.air_ml for scan in scans if (found := chest(scan))}
    most_ml = max(air_ml.values(), default=1.0)
    shares = {scan: air_ml.get(scan, 0) / most_ml for scan in scans}
    return Exam(tuple(sorted(scans, key=lambda s: merit(s, statuses[s.source.id], shares[s]))))
