"""Threads that each do one thing again and again, and that no fault ends."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable

from ctsieve.node.faults import described

log = logging.getLogger(__name__)

AFTER_FAULT_SECONDS, ENDING_SECONDS = 2.0, 10.0


class Duties:
    """`faults` has, by name, what keeps each duty from its work at present."""

    def __init__(self) -> None:
        self.stopping = threading.Event()
        self.faults: dict[str, str] = {}
        self._threads: list[threading.Thread] = []

    def start(self, name: str, step: Callable[[], bool | None], idle_seconds: float) -> None:
        """A `step` that returns True has more to do at once."""
        thread = threading.Thread(target=self._repeat, args=(name, step, idle_seconds), daemon=True)
        self._threads.append(thread)
        thread.start()

    def join(self) -> None:
        """One that hangs is left behind, which is as safe as a kill."""
        deadline = time.monotonic() + ENDING_SECONDS
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _repeat(self, name: str, step: Callable[[], bool | None], idle_seconds: float) -> None:
        pause = 0.0
        while not self.stopping.wait(pause):
            try:
                pause = 0.0 if step() else idle_seconds
                self.faults.pop(name, None)
            except Exception as error:
                pause, reason = max(idle_seconds, AFTER_FAULT_SECONDS), described(error)
                if self.faults.get(name) != reason and not self.stopping.is_set():
                    log.error("error: %s: %s. Trying again.", name, reason)
                self.faults[name] = reason
