"""How long an optimisation is to run, and how far it has come."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass, field

from ctsieve.training.budget import Budget


@dataclass
class Progress:
    """`limit_seconds` and `limit_steps` are what the training was allowed when it last ran."""

    steps: int = 0
    seconds: float = 0.0
    waited_seconds: float = 0.0
    checks: int = 0
    best_loss: float | None = None
    checks_since_best: int = 0
    finished: bool = False
    limit_seconds: float = math.inf
    limit_steps: int = sys.maxsize

    @property
    def data_wait_share(self) -> float:
        return self.waited_seconds / self.seconds if self.seconds else 0.0


@dataclass(frozen=True)
class Schedule:
    """It ends after `steps`, or sooner if it has to fit into the budget's seconds.

    It is checked `checks` times, and stops once `patience` checks in a row brought no gain.
    """

    steps: int
    budget: Budget = field(default_factory=Budget)
    checks: int = 10
    patience: int = 4

    @staticmethod
    def filling(budget: Budget, steps: int) -> Schedule:
        """As long as the budget, or else of `steps`."""
        return Schedule(sys.maxsize if budget.is_limited else steps, budget)

    def share_used(self, progress: Progress, ahead: int = 0) -> float:
        by_time = progress.seconds / max(self.budget.seconds, 1e-3)
        return min(1.0, max((progress.steps + ahead) / self.steps, by_time))

    def steps_to_check(self, progress: Progress) -> int:
        """At most: a time limit may bring the next check sooner."""
        return max(1, -(-self.steps * (progress.checks + 1) // self.checks) - progress.steps)

    def is_longer_than(self, progress: Progress) -> bool:
        """Whether it allows more than the schedule that this progress was made under."""
        more_steps = not self.budget.is_limited and self.steps > progress.limit_steps
        return more_steps or self.budget.limit_seconds > progress.limit_seconds


def warm_cosine(_step: int, share: float) -> float:
    """A short rise, then a cosine fall to nearly nothing."""
    return min(1.0, 0.1 + share / 0.03) * (0.01 + 0.495 * (1 + math.cos(math.pi * share)))
