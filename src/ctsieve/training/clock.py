"""Share a time limit among the stages of training, across restarts."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ctsieve.store.atomic import atomic_write

LEAST_SECONDS = 1.0


class Clock:
    """Each stage gets its share of the time that is left, so a late one costs the others alike."""

    def __init__(
        self, seconds: float | None, shares: Mapping[str, float], record: Path, started: float
    ) -> None:
        self._seconds, self._shares, self._record = seconds, dict(shares), record
        stored = json.loads(record.read_text() if record.exists() else "{}")
        self._start = started - stored.get("spent", 0.0)
        self._given: dict[str, float] = stored.get("given", {})

    @property
    def spent_seconds(self) -> float:
        return time.monotonic() - self._start

    def charge_at_least(self, seconds: float) -> None:
        """Count work that another run did, so that recipes which share it get equal time."""
        self._start -= max(0.0, seconds - self.spent_seconds)

    def skip(self, name: str) -> None:
        """Hand the time of a stage that is already done to the others."""
        del self._shares[name]

    @contextmanager
    def stage(self, name: str) -> Iterator[float | None]:
        """The seconds that the stage may take, or None without a limit."""
        share = self._shares[name] / sum(self._shares.values())
        self.skip(name)
        if self._seconds is not None and name not in self._given:
            self._given[name] = max(LEAST_SECONDS, share * (self._seconds - self.spent_seconds))
        self._save()
        yield self._given.get(name)
        self._save()

    def _save(self) -> None:
        with atomic_write(self._record) as temporary:
            temporary.write_text(json.dumps({"spent": self.spent_seconds, "given": self._given}))
