"""`--minutes`: the time that a training may take, and each stage's share of it."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from ctsieve.core.errors import InputError
from ctsieve.store.records import TRAINING

LEAST_SECONDS = 1.0
RESERVE_SHARE, RESERVE_SECONDS = 0.02, 5.0  # for start-up, exports and the card


@dataclass(frozen=True)
class Budget:
    """So many seconds from the moment that it is made. By default there is no limit.

    `whole` is the budget of the training that this one is a part of.
    """

    seconds: float = math.inf
    started: float = field(default_factory=lambda: time.monotonic())
    whole: Budget | None = None

    @staticmethod
    def of_minutes(minutes: float | None) -> Budget:
        if minutes is not None and not 0 < minutes < math.inf:
            raise InputError(f"minutes is {minutes:g}. Give a time above 0.")
        return Budget(math.inf if minutes is None else 60 * minutes)

    @property
    def is_limited(self) -> bool:
        return self.seconds < math.inf

    @property
    def limit_seconds(self) -> float:
        """The whole training's time. Work that was cut short under a lower limit goes on."""
        return self.whole.limit_seconds if self.whole else self.seconds

    @property
    def spent_seconds(self) -> float:
        return time.monotonic() - self.started

    @property
    def left_seconds(self) -> float:
        return max(0.0, self.seconds - self.spent_seconds)

    @property
    def is_spent(self) -> bool:
        return not self.left_seconds

    def part(self, share: float) -> Budget:
        """That share of the whole, from now."""
        return Budget(share * self.seconds, whole=self)

    def part_of_rest(self, share: float, *, reserve_seconds: float = 0.0) -> Budget:
        """That share of what is left beyond a reserve, from now."""
        return Budget(share * max(0.0, self.left_seconds - reserve_seconds), whole=self)

    def charged(self, seconds: float) -> Budget:
        """The budget after that much work which was done at another time."""
        return replace(self, started=self.started - seconds)


class Timetable:
    """Hands each stage its share of the time that is left, so a late one costs the others alike.

    `record` carries the time spent, and that given to and used by each stage, across restarts.
    Under another limit the time is shared out anew, and a stage's share includes what it has used.
    """

    def __init__(self, budget: Budget, shares: Mapping[str, float], record: Path) -> None:
        stored = TRAINING.read(record) or {}
        self.budget = budget.charged(stored.get("spent", 0.0))
        self._shares, self._record = dict(shares), record
        self._used: dict[str, float] = stored.get("used", {})
        same_limit = stored.get("limit") == budget.seconds
        self._given: dict[str, float] = stored["given"] if same_limit else {}

    @property
    def _used_ahead(self) -> float:
        """What earlier runs spent on the stages that are still to come."""
        return sum(self._used.get(name, 0.0) for name in self._shares)

    def charge_shared(self, record: Path) -> None:
        """Count the work so far at what it cost the first training that did it.

        Recipes which share that work then get equal time for the rest.
        """
        own = self.budget.spent_seconds - self._used_ahead
        if stored := TRAINING.read(record):
            self.budget = self.budget.charged(max(0.0, stored["spent"] - own))
        else:
            TRAINING.write(record, {"spent": own})

    def skip(self, name: str) -> None:
        """Hand the time of a stage that is already done to the others."""
        del self._shares[name]

    @contextmanager
    def stage(self, name: str) -> Iterator[Budget]:
        share, used = self._shares[name] / sum(self._shares.values()), self._used.get(name, 0.0)
        if self.budget.is_limited and name not in self._given:
            reserve = RESERVE_SHARE * self.budget.seconds + RESERVE_SECONDS
            rest = self.budget.charged(-self._used_ahead)
            own = rest.part_of_rest(share, reserve_seconds=reserve)
            self._given[name] = max(LEAST_SECONDS, own.seconds, used)
        self.skip(name)
        self._save()
        budget = Budget(self._given.get(name, math.inf), whole=self.budget)
        try:
            yield budget
        finally:
            self._used[name] = used + budget.spent_seconds
            self._save()

    def _save(self) -> None:
        times = {"spent": self.budget.spent_seconds, "given": self._given, "used": self._used}
        TRAINING.write(self._record, times | {"limit": self.budget.seconds})
