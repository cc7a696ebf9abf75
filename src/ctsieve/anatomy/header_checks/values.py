"""Values that were clipped to a window, shifted, or projected through a slab."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.limits import Limit, LimitKind
from ctsieve.core.scan import Scan
from ctsieve.io.hounsfield import PROJECTION

Sample = NDArray[np.int16]

PADDING_UP_TO_HU = -1000
SOUND_RANGE_HU = (-950, 1000)  # a window at least this wide loses nothing of lung or lesions
FLOOR_SHARE, CEILING_SAMPLES = 0.02, 10
LEAST_GRADED, MOST_ALIKE = 0.1, 0.25
SHIFTED_ABOVE_HU = 700
PROBES = 24  # along each axis
# In slabs of n slices, one for each slice, (n - 1) / (n + 1) of the voxels equal the next slab's.
# Noise makes under 0.1 equal, and a repeated slice makes all.
REPEATED_SHARE = (0.25, 0.98)


def is_measured(sample: Sample) -> bool:
    """Whether the values are spread as a scanner's are. A drawing or a mask has only a few."""
    counts = np.bincount(sample[sample > PADDING_UP_TO_HU].astype(np.intp) - PADDING_UP_TO_HU)
    counts = counts[counts > 0]
    graded = counts[1:-1]
    return bool(
        graded.sum() > LEAST_GRADED * counts.sum() and graded.max() < MOST_ALIKE * graded.sum()
    )


def value_conflicts(scan: Scan, sample: Sample) -> Iterator[Limit]:
    """`sample` is some of the scan's voxels, and `is_measured`."""
    values = sample[sample > PADDING_UP_TO_HU]
    low, high = int(values.min()), int(values.max())
    if low > SOUND_RANGE_HU[0] and np.quantile(values, 0.9) > SHIFTED_ABOVE_HU:
        yield LimitKind.VALUES.saying(
            "The values are not Hounsfield units: there is no air near -1000, and tissue lies near "
            "1000, as if the intercept had been left out."
        )
        return
    cuts = []
    if low > SOUND_RANGE_HU[0] and (values == low).mean() > FLOOR_SHARE:
        cuts.append(f"below {low} HU, which flattens the lungs")
    if high < SOUND_RANGE_HU[1] and (values == high).sum() >= CEILING_SAMPLES:
        cuts.append(f"above {high} HU, which flattens bone and calcium")
    if cuts:
        yield LimitKind.VALUES.saying(
            f"The values were clipped to a window: they are cut off {', and '.join(cuts)}."
        )
    if is_projection(scan):
        yield PROJECTION


def is_projection(scan: Scan) -> bool:
    """Overlapping slabs take their extreme from the same voxel, so values repeat along one axis."""
    probes = [np.linspace(0, size - 2, PROBES).astype(int) for size in scan.hu.shape]
    here = scan.hu[np.ix_(*probes)]
    graded = (here > max(here.min(), PADDING_UP_TO_HU)) & (here < here.max())
    shares = []
    for axis in range(3):
        beside = scan.hu[np.ix_(*(probe + (n == axis) for n, probe in enumerate(probes)))]
        others = tuple(n for n in range(3) if n != axis)
        counts = graded.sum(axis=others)
        by_slice = ((here == beside) & graded).sum(axis=others) / np.maximum(counts, 1)
        shares.append(np.median(by_slice[counts > 0]) if counts.any() else 0)
    _, second, most = np.sort(shares)
    return bool(REPEATED_SHARE[0] < most < REPEATED_SHARE[1] and second < most / 2)
