"""How long each stage of the work on a scan takes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    """Note in `seconds`, under `stage`, how long the block took."""
    start = time.perf_counter()
    yield
    seconds[stage] = time.perf_counter() - start
