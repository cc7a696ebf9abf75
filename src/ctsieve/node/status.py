"""What is waiting, has failed and was sent, and what an operator can do about it."""

from __future__ import annotations

import json
import time
from dataclasses import dataclass

from ctsieve.node import studies
from ctsieve.node.database import Database
from ctsieve.node.deliveries import JOINED, DeliveryState
from ctsieve.node.studies import PriorSearch, ReaderState, StudyOutcome, StudyRow, StudyState

READER_NOTES = {
    ReaderState.WAITING: "a reader has yet to finish the scan {}",
    ReaderState.OVERDUE: "no reader has finished the scan {} in time",
}


@dataclass(frozen=True)
class Entry:
    """One study, or some of its objects for one destination."""

    study: int
    study_uid: str
    what: str
    why: str


@dataclass(frozen=True)
class Tally:
    """The numbers of studies in each state and with each outcome, and of objects in each state."""

    studies: dict[str, int]
    outcomes: dict[str, int]
    priors: dict[str, int]
    readers: dict[str, int]
    objects: dict[str, dict[str, int]]
    store_bytes: int


@dataclass(frozen=True)
class NodeStatus:
    """`incomplete` has the studies that were answered with "not examined", or without a prior."""

    tally: Tally
    waiting: list[Entry]
    failed: list[Entry]
    incomplete: list[Entry]
    sent: list[Entry]


def tally(queue: Database) -> Tally:
    def counts(column: str, condition: str = "1") -> dict[str, int]:
        query = f"SELECT {column}, count(*) FROM studies WHERE {column} IS NOT NULL AND {condition}"
        return dict(map(tuple, queue.rows(f"{query} GROUP BY 1")))

    objects: dict[str, dict[str, int]] = {}
    for destination, state, count in queue.rows(
        "SELECT destination, state, count(*) FROM deliveries GROUP BY 1, 2"
    ):
        objects.setdefault(destination, {})[state] = count
    done = f"state = '{StudyState.DONE}'"
    used = int(queue.value("SELECT total(bytes) FROM studies"))
    return Tally(
        counts("state"),
        counts("outcome", done),
        counts("prior_search", done),
        counts("reader"),
        objects,
        used,
    )


def node_status(queue: Database) -> NodeStatus:
    """The latest come first."""
    status = NodeStatus(tally(queue), [], [], [], [])
    rows = {row.id: row for row in studies.select(queue, "1 ORDER BY id DESC")}
    for row in rows.values():
        if row.is_unfinished or row.state == StudyState.FAILED:
            entries = status.waiting if row.is_unfinished else status.failed
            entries.append(Entry(row.id, row.uid, row.state, row.note))
        elif row.reader in READER_NOTES:
            entries = status.waiting if row.reader == ReaderState.WAITING else status.failed
            scan_id = json.loads(row.basis or "{}").get("measured")
            why = READER_NOTES[ReaderState(row.reader)].format(scan_id)
            entries.append(Entry(row.id, row.uid, "held for a reader", why))
        if _is_incomplete(row):
            status.incomplete.append(Entry(row.id, row.uid, str(row.outcome), row.note))
    lists = {"waiting": status.waiting, "failed": status.failed, "sent": status.sent}
    for study_id, version, destination, state, note, count in queue.rows(
        f"SELECT study, version, destination, state, note, count(*) FROM {JOINED} "
        "GROUP BY 1, 2, 3, 4, 5 ORDER BY 1 DESC, 2 DESC"
    ):
        if state in lists and study_id in rows:
            what = f"{count} object(s) of version {version} for {destination}"
            lists[state].append(Entry(study_id, rows[study_id].uid, what, note))
    return status


def retry(queue: Database) -> tuple[int, int]:
    """Gives the numbers of objects and of studies. A study sends only what turns out different."""
    now = time.time()
    with queue.transaction():
        objects = queue.change(
            "UPDATE deliveries SET state = ?, attempts = 0, since = ?, due_at = ? "
            "WHERE state IN (?, ?)",
            *(DeliveryState.WAITING, now, now, DeliveryState.WAITING, DeliveryState.FAILED),
        )
        again = [
            row
            for row in studies.select(queue, "deleted_at IS NULL")
            if row.state == StudyState.FAILED
            or (row.is_unfinished and row.attempts)
            or _is_incomplete(row)
        ]
        for row in again:
            studies.update(
                queue,
                row,
                **dict.fromkeys(("failing_since", "priors_since", "reader")),
                state=StudyState.WORKING,
                attempts=0,
                due_at=now,
                revision=row.revision + 1,
                stamp=row.stamp + 1,
            )
    return objects, len(again)


def dismiss(queue: Database) -> tuple[int, int]:
    """Give up what has failed, so that it may be deleted. Gives the same numbers as `retry`."""
    with queue.transaction():
        objects, *others = (
            queue.change(f"UPDATE {table} SET {column} = ? WHERE {column} = ?", new, old)
            for table, column, new, old in (
                ("deliveries", "state", DeliveryState.DISMISSED, DeliveryState.FAILED),
                ("studies", "state", StudyState.DISMISSED, StudyState.FAILED),
                ("studies", "reader", ReaderState.DISMISSED, ReaderState.OVERDUE),
            )
        )
    return objects, sum(others)


def _is_incomplete(row: StudyRow) -> bool:
    lacks = row.outcome == StudyOutcome.NOT_EXAMINED or row.prior_search == PriorSearch.FAILED
    return lacks and row.state == StudyState.DONE and row.deleted_at is None
