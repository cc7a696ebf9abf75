"""Tell a missing slice from a change of spacing.

A spacing is established where it holds for several steps in a row. A step that is much longer than
the established spacings around it is a gap.
"""

from collections.abc import Sequence

import numpy as np

from ctsieve.core.scan import Floats

MIN_RUN_STEPS = 3
SAME_STEP = 0.2  # as a share of the step: rounded positions make 0.625 mm into 0.6 and 0.7
GAP_RATIO = 1.5
THICKEST_SLICE_MM = 10.5
MAX_UPSAMPLING = 8


def _runs(steps: Floats) -> list[slice]:
    """The stretches of established spacing."""
    changes = np.abs(np.diff(steps)) > SAME_STEP * np.minimum(steps[:-1], steps[1:])
    edges = [0, *(np.flatnonzero(changes) + 1).tolist(), len(steps)]
    runs = map(slice, edges[:-1], edges[1:])
    return [run for run in runs if run.stop - run.start >= MIN_RUN_STEPS]


def gaps(heights: Floats, numbers: Sequence[float | None]) -> list[int]:
    """The slices after which one or more are missing. `numbers` are their instance numbers."""
    steps = np.diff(heights)
    # Where the numbers skip just as the positions do, even a long run of wider steps is gaps.
    counts = np.abs(np.diff(np.array(numbers, np.float64)))
    if (counts > 0).all() and np.ptp(steps / counts) <= SAME_STEP * (steps / counts).min():
        return [int(n) for n in np.flatnonzero(steps > GAP_RATIO * steps.min())]
    runs = _runs(steps)
    if not runs:
        return [int(n) for n in np.flatnonzero(steps > GAP_RATIO * np.quantile(steps, 0.25))]
    finest = min(steps[run].mean() for run in runs)
    found = np.flatnonzero(steps > max(THICKEST_SLICE_MM, GAP_RATIO * finest)).tolist()
    for before, after in zip([None, *runs], [*runs, None], strict=True):
        around = [steps[run].mean() for run in (before, after) if run]
        for n in range(before.stop if before else 0, after.start if after else len(steps)):
            beside = np.delete(steps[max(n - 1, 0) : n + 2], min(n, 1))
            stands_out = steps[n] > GAP_RATIO * max(*beside, min(around))
            if stands_out or steps[n] > GAP_RATIO * max(around):
                found.append(n)
    return sorted(set(found))


def regular_step_mm(heights: Floats) -> tuple[float, float]:
    """The step to resample uneven slices to, and a height that the new grid passes through.

    It is the finest established spacing, so that those slices keep their values.
    """
    steps = np.diff(heights)
    runs = _runs(steps) or [slice(0, len(steps))]
    finest = min(runs, key=lambda run: round(float(np.median(steps[run])), 2))
    step = max(float(steps[finest].mean()), float(steps.mean()) / MAX_UPSAMPLING)
    return step, float(heights[finest.start])
