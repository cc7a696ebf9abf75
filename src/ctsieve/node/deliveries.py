"""What has become of each object at each destination."""

from __future__ import annotations

import time
from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from pynetdicom.status import code_to_category

from ctsieve.node.database import Database
from ctsieve.node.store import Store
from ctsieve.node.studies import delay_after

BATCH = 200
ALREADY_THERE = 0x0111
# PS3.7 C: a failure of processing, no resources, and no room in the storage service.
PASSING = {0x0110, 0x0213, *range(0xA700, 0xA800)}
JOINED = "deliveries JOIN objects ON object = objects.id JOIN sets ON result_set = sets.id"


class DeliveryState(StrEnum):
    """The queue stores these values."""

    WAITING = "waiting"
    SENT = "sent"
    FAILED = "failed"
    DISMISSED = "dismissed"


@dataclass(frozen=True)
class Receipt:
    """Of one attempt. The state is WAITING where a later one may do better."""

    state: DeliveryState
    note: str = ""


def receipt_for(status: int) -> Receipt:
    """For the status of a C-STORE, or the failure reason of STOW-RS, which has the same codes."""
    words = f"it answered with the status {status:04X}"
    if status in (0, ALREADY_THERE) or code_to_category(status) == "Warning":
        return Receipt(DeliveryState.SENT, words if status else "")
    return Receipt(DeliveryState.WAITING if status in PASSING else DeliveryState.FAILED, words)


@dataclass(frozen=True)
class Delivery:
    object_id: int
    destination: str
    study_id: int
    sop_class: str
    path: Path
    attempts: int
    since: float


def due_deliveries(store: Store, destination: str) -> list[Delivery]:
    """Those that have failed least come first, so that no object keeps the others back."""
    rows = store.queue.rows(
        f"SELECT * FROM {JOINED} WHERE state = ? AND destination = ? AND due_at <= ? "
        "ORDER BY attempts, object LIMIT ?",
        *(DeliveryState.WAITING, destination, time.time(), BATCH),
    )
    return [
        Delivery(
            *(row["object"], destination, row["study"], row["sop_class"]),
            *(store.result(row["study"], row["sop_uid"]), row["attempts"], row["since"]),
        )
        for row in rows
    ]


def record(queue: Database, delivery: Delivery, receipt: Receipt, retry_hours: float) -> Receipt:
    """Gives the receipt as it was recorded."""
    now, attempts = time.time(), delivery.attempts + 1
    if receipt.state is DeliveryState.WAITING and now - delivery.since > 3600 * retry_hours:
        receipt = Receipt(DeliveryState.FAILED, f"{receipt.note}, for {retry_hours:g} hours")
    queue.change(
        "UPDATE deliveries SET state = ?, note = ?, attempts = ?, due_at = ? "
        "WHERE object = ? AND destination = ?",
        *(receipt.state, receipt.note, attempts, now + delay_after(attempts)),
        *(delivery.object_id, delivery.destination),
    )
    return receipt


def resume_deliveries(queue: Database) -> None:
    """A node is often started again because the cause has been mended, so nothing waits longer."""
    waiting = DeliveryState.WAITING
    queue.change("UPDATE deliveries SET due_at = ? WHERE state = ?", time.time(), waiting)


def fail_orphans(queue: Database, destinations: Collection[str]) -> None:
    queue.change(
        "UPDATE deliveries SET state = ?, note = 'it is no longer a destination' "
        f"WHERE state = ? AND destination NOT IN ({', '.join('?' * len(destinations))})",
        *(DeliveryState.FAILED, DeliveryState.WAITING, *destinations),
    )
