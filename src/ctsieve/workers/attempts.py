"""One try at a job, the ways in which a worker can fail it, and what runs it."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Protocol

from ctsieve.core.errors import CtsieveError


@dataclass(frozen=True, eq=False)
class Attempt:
    """`name` is for messages. `patience` is for how many seconds its worker may do nothing."""

    function: Callable[[Any], Any]
    job: Any
    name: str
    patience: float


class WorkerLost(CtsieveError):
    """A worker died or missed its deadline in the middle of a job. The message holds no path."""

    def __init__(self, cause: str, advice: str, worth_retrying: bool = True) -> None:
        super().__init__(cause, advice, worth_retrying)
        self.cause, self.advice, self.worth_retrying = cause, advice, worth_retrying

    def __str__(self) -> str:
        return f"{self.cause}. {self.advice}"


class WorkersClosed(CtsieveError):
    """The workers were closed before a job was done."""

    def __str__(self) -> str:
        return "the work was stopped, since its workers have been closed."


class Backend(Protocol):
    """Local processes or a Dask cluster. Any thread may call any method."""

    @property
    def backlog(self) -> int | None:
        """How many jobs one caller should have submitted at a time. None is all of them."""

    def submit(self, attempt: Attempt, together: int) -> Future[Any]:
        """`together` is the number of jobs in its batch, which share the machine's cores."""

    def share_device(self) -> None:
        """The jobs run on one GPU, so use no more workers than were asked for."""

    def close(self) -> None:
        """Abandon whatever has not finished."""
