"""Quicker imports, for processes that are ctsieve's own. A user's process is left as it is."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import util

# Where these are installed, pydicom takes twice as long to import. Reading headers needs neither.
UNUSED = ("gdcm", "requests")
# SciPy touches every name in NumPy, which loads these. They take a third of its import.
DEFERRED = ("f2py", "testing")


def skip_unused() -> None:
    sys.modules.update(dict.fromkeys(UNUSED))  # type: ignore[arg-type]


@contextmanager
def uncollected() -> Iterator[None]:
    """For imports, which make many objects and no garbage. No later collection looks at them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def defer_numpy_parts() -> None:
    """Each is then loaded when something in it is first used."""
    import numpy

    for name in DEFERRED:
        spec = None if name in vars(numpy) else util.find_spec(f"numpy.{name}")
        if spec and spec.loader:
            spec.loader = util.LazyLoader(spec.loader)
            sys.modules[spec.name] = module = util.module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(numpy, name, module)
