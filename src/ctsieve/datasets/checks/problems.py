"""What a check finds: an error stops training, a warning does not."""

import logging
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from ctsieve.core.errors import InputError

log = logging.getLogger(__name__)

_MAX_NAMED = 3


@dataclass(frozen=True)
class Problem:
    text: str
    is_error: bool = False


def enforce(problems: Iterable[Problem]) -> None:
    """Log the warnings, and raise the errors as one `InputError`."""
    errors = []
    for problem in problems:
        if problem.is_error:
            errors.append(problem.text)
        else:
            log.warning("warning: %s", problem.text)
    if errors:
        raise InputError("\n".join(errors))


def some(names: Collection[str]) -> str:
    """The first few names, and how many more there are."""
    more = len(names) - _MAX_NAMED
    return ", ".join(list(names)[:_MAX_NAMED]) + (f" and {more:,} more" if more > 0 else "")
