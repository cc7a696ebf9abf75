"""Send the objects that are due to one destination, and record what becomes of each."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from threading import Event
from typing import Protocol

from ctsieve.node.deliveries import Delivery, DeliveryState, Receipt, due_deliveries, record
from ctsieve.node.faults import described
from ctsieve.node.store import Store

log = logging.getLogger(__name__)


class Transport(Protocol):
    def send(self, deliveries: Sequence[Delivery]) -> Generator[tuple[Delivery, Receipt]]:
        """It may stop after any receipt, and raises where no object could have done better."""


@dataclass(frozen=True)
class Outbox:
    store: Store
    address: str
    transport: Transport
    retry_hours: float
    stopping: Event

    def step(self) -> bool:
        """False if nothing is due."""
        if not (due := due_deliveries(self.store, self.address)):
            return False
        tally: Counter[tuple[int, Receipt]] = Counter()

        def note(delivery: Delivery, receipt: Receipt) -> None:
            recorded = record(self.store.queue, delivery, receipt, self.retry_hours)
            tally[delivery.study_id, recorded] += 1
            due.remove(delivery)

        for lost in [each for each in due if not each.path.is_file()]:
            note(lost, Receipt(DeliveryState.FAILED, "its file is gone from the store"))
        try:
            with closing(self.transport.send(list(due))) as receipts:
                for delivery, receipt in receipts if due else ():
                    note(delivery, receipt)
                    if self.stopping.is_set():
                        break
        except Exception as error:
            for delivery in [] if self.stopping.is_set() else list(due):
                note(delivery, Receipt(DeliveryState.WAITING, described(error)))
        for (study_id, receipt), count in tally.items():
            level = logging.INFO if receipt.state is DeliveryState.SENT else logging.WARNING
            words = (
                study_id,
                count,
                self.address,
                receipt.state,
                receipt.note and f": {receipt.note}",
            )
            log.log(level, "Study %d: %d object(s) for %s %s%s.", *words)
        return True
