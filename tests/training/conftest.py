import pytest

from ctsieve.training import budget, loop


class Clock:
    """Time that passes only when a test says so."""

    now = 500.0

    def monotonic(self):
        return self.now

    def pass_(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    for module in (budget, loop):
        monkeypatch.setattr(module, "time", clock)
    return clock
