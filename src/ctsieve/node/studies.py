"""A study's row in the queue, and the states that it goes through."""

from __future__ import annotations

import time
from dataclasses import dataclass
from enum import StrEnum

from ctsieve.node.database import Database

FIRST_DELAY_SECONDS, LONGEST_DELAY_SECONDS = 1.0, 600.0


class StudyState(StrEnum):
    """A new slice takes a study back to ARRIVING from any state. The queue stores these values."""

    HELD = "held"  # nobody has asked for its results, as it was only fetched or has no slices
    ARRIVING = "arriving"
    WAITING = "waiting"  # it seems unfinished, until the patience ends
    WORKING = "working"  # until the priors' deadline or, after faults, the hours of retrying end
    READY = "ready"  # its results are drafted, until the quiet time ends
    DONE = "done"
    FAILED = "failed"
    DISMISSED = "dismissed"


class StudyOutcome(StrEnum):
    FLAGGED = "findings flagged"
    NOTHING_FLAGGED = "nothing flagged"
    LIMITED = "limited"
    NO_ORGAN = "not examined, no organ"
    NOT_EXAMINED = "not examined"


class PriorSearch(StrEnum):
    NOT_SOUGHT = "not sought"
    NONE = "no prior"
    FOUND = "prior found"
    FAILED = "prior not fetched"


class ReaderState(StrEnum):
    """Of the results for the destinations that wait for a reader."""

    WAITING = "waiting"
    OVERDUE = "overdue"
    RELEASED = "released"
    DISMISSED = "dismissed"


@dataclass(frozen=True)
class StudyRow:
    """The columns are explained in `database`."""

    id: int
    key: str
    uid: str
    patient: str
    date: str | None
    state: str
    revision: int
    stamp: int
    last_image_at: float
    is_unclosed: bool
    due_at: float | None
    attempts: int
    failing_since: float | None
    priors_since: float | None
    note: str
    basis: str | None
    outcome: str | None
    prior_search: str | None
    finished_at: float | None
    reader: str | None
    verdicts_key: str | None
    bytes: int
    deleted_at: float | None

    @property
    def is_unfinished(self) -> bool:
        return self.due_at is not None


def select(queue: Database, condition: str, *values: object) -> list[StudyRow]:
    return [
        StudyRow(**row) for row in queue.rows(f"SELECT * FROM studies WHERE {condition}", *values)
    ]


def update(queue: Database, study: StudyRow, **cells: object) -> bool:
    """False, with nothing changed, if there has been news of the study since its row was read."""
    changes = ", ".join(f"{name} = ?" for name in cells)
    statement = f"UPDATE studies SET {changes} WHERE id = ? AND stamp = ?"
    return bool(queue.change(statement, *cells.values(), study.id, study.stamp))


def restart_timers(queue: Database) -> None:
    """While the node was down, no sender could go on, so that time was not quiet."""
    now = time.time()
    queue.change(
        "UPDATE studies SET last_image_at = ?, due_at = ?, priors_since = NULL "
        "WHERE due_at IS NOT NULL",
        *(now, now),
    )


def delay_after(attempts: int) -> float:
    """In seconds, before the next attempt at anything."""
    return min(FIRST_DELAY_SECONDS * 2 ** min(attempts - 1, 20), LONGEST_DELAY_SECONDS)
