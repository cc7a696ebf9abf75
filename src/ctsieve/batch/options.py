"""What is asked of a run, and of a worker. Workers start before more than this is imported."""

from __future__ import annotations

import re
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ctsieve.core.errors import InputError

if TYPE_CHECKING:
    from ctsieve.core.dataset import ScanSource
    from ctsieve.core.marks import Marks

Command = Literal["detect", "score", "candidates"]
Provenance = dict[str, Any]  # the code, model and options, as run.json records them


@dataclass(frozen=True)
class RunOptions:
    """Everything that can change a scan's result. `model` None is the bundled one."""

    model: Path | None = None
    detector: str | None = None
    fp_per_scan: float = 1.0
    all_views: bool = False
    device: str = "auto"
    allow_gaps: bool = False
    assume_hu: bool = False
    coordinates: str = "lps"
    trust_header: bool = False
    input_scores: str = "auto"

    def public(self) -> dict[str, object]:
        """As `run.json` shows them. The model goes by its hash there, since paths are private."""
        return {name: value for name, value in vars(self).items() if name != "model"}


@dataclass(frozen=True)
class RunPlan:
    """Which scans are taken and where they are worked on. None of it changes a scan's result.

    Without a number of `workers`, it is chosen to suit the machine.
    """

    series: tuple[str, ...] = ()
    shard: Shard | None = None
    workers: int | None = None
    scheduler: str | None = None


@dataclass(frozen=True)
class Shard:
    """Part `number` of `count`, from 1."""

    number: int
    count: int

    @staticmethod
    def parse(text: str | None) -> Shard | None:
        if text is None:
            return None
        found = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)
        if found is None or not 1 <= int(found[1]) <= int(found[2]):
            raise InputError(
                f"--shard {text}: give I/N with I from 1 to N, such as 1/4 for the first of four."
            )
        return Shard(int(found[1]), int(found[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"

    def pick(self, ids: list[str]) -> set[str]:
        """Scans are dealt out in order of id, so the parts differ by at most one scan."""
        return set(sorted(ids)[self.number - 1 :: self.count])


@dataclass(frozen=True)
class RunSetup:
    """`attempt` is new for every call, so that a worker trusts nothing it saw of scans before."""

    command: Command
    options: RunOptions
    attempt: str = field(default_factory=lambda: secrets.token_hex(8))


@dataclass(frozen=True, eq=False)
class ScanJob:
    """`stored` lists the scan contents for which this very question already has an answer.

    A worker that does not match the `provenance` of a run fails the scan. A job without one is of
    no run: only its findings are wanted, so nothing is hashed or pictured.
    """

    setup: RunSetup
    provenance: Provenance | None
    source: ScanSource
    marks: Marks | None = None
    stored: tuple[str, ...] = ()
