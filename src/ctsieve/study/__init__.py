"""Cross-validate several recipes on one data set, and report on them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ctsieve.study.cross_validation import run_study
    from ctsieve.study.results import Outcome, Study

__all__ = ["Outcome", "Study", "run_study"]


def __getattr__(name: str) -> Any:
    """Exports load on first use, so that a worker that only scores starts without PyTorch."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "cross_validation" if name == "run_study" else "results"
    return getattr(import_module(f"{__name__}.{home}"), name)
