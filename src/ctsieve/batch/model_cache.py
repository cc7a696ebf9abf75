"""The model that a worker keeps loaded from one job, and one request, to the next."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path

from ctsieve.model.detector import BUNDLED, Model, load_model
from ctsieve.store.file_states import file_states


def cached_model(path: Path | None, device: str) -> Model:
    """`load_model`, which is repeated only if a file in the model's folder has changed."""
    folder = path or BUNDLED
    return _loaded(folder, device, file_states(sorted(folder.glob("*"))))


@lru_cache(maxsize=2)  # a report measures on the CPU, whichever device the scans are searched on
def _loaded(folder: Path, device: str, states: object) -> Model:
    return load_model(folder, device=device)
