"""Quicker imports, for processes that are ctsieve's own. A user's process is left as it is."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """For imports, which make many objects and no garbage. No later collection looks at them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
