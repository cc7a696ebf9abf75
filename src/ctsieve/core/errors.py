"""The errors that ctsieve raises on purpose."""

from importlib.util import find_spec


class CtsieveError(Exception):
    """A failure with a message for the user. The command line shows it without a traceback."""


class InputError(CtsieveError, ValueError):
    """Input that cannot be used. The message says what is wrong, where, and what to do."""


def require_extra(extra: str, *modules: str) -> None:
    """Name the install command if an optional dependency is absent."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise CtsieveError(
            f"this needs {', '.join(missing)}, from the '{extra}' extra. "
            f'Run `pip install ".[{extra}]"` in a checkout of ctsieve.'
        )
