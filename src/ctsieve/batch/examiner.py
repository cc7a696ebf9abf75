"""Get a worker ready. This module imports little, so a run can start its worker first of all."""

from __future__ import annotations

import secrets
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

from ctsieve.batch.options import Options
from ctsieve.core.errors import InputError
from ctsieve.store.keys import code_key
from ctsieve.version import __version__

if TYPE_CHECKING:
    from ctsieve.model.model import Model

Command = Literal["detect", "score", "candidates"]


@dataclass(frozen=True)
class Setup:
    """`attempt` is new for every call, so a long-lived worker remembers nothing across calls."""

    command: Command
    options: Options
    attempt: str = field(default_factory=lambda: secrets.token_hex(8))


def prepare(setup: Setup) -> dict[str, Any]:
    """Load all that the scans will need, and say what will examine them."""
    identity = identify(setup)
    import_module("ctsieve.batch.examine")
    return identity


def identify(setup: Setup) -> dict[str, Any]:
    """The code, model and options, as `run.json` records them."""
    options = setup.options
    identity: dict[str, Any] = {
        "command": setup.command,
        "version": __version__,
        "code_hash": code_key(),
        "options": options.public(),
    }
    if options.detector is not None:
        from ctsieve.candidates.classical import DETECTORS

        if options.detector not in DETECTORS:
            raise InputError(
                f"--detector {options.detector}: no such detector. "
                f"Give one of: {', '.join(DETECTORS)}."
            )
        return identity
    model = model_of(setup)
    identity["model_hash"] = model.hash
    if setup.command != "candidates":
        identity |= {
            "task": model.card.recipe.task,
            "region": model.card.recipe.region,
            "operating_point": _plain(model.threshold(options.fp_per_scan)),
            "operating_points": [_plain(point) for point in model.card.operating_points],
        }
    return identity


@lru_cache(maxsize=1)
def model_of(setup: Setup) -> Model:
    from ctsieve.model.model import load_model

    return load_model(setup.options.model, device=setup.options.device)


def _plain(point: Any) -> dict[str, Any]:
    return {
        "fp_per_scan": float(point.fp_per_scan),
        "threshold": float(point.threshold),
        "extrapolated": bool(point.extrapolated),
    }
