"""One measured figure, and how to time things."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """A figure beside its baseline from the same run. The fields are ready to print."""

    work: str
    measured: str
    baseline: str = ""
    ratio: str = ""


def median_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The median wall time of `work`, after one run that warms the caches."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)
