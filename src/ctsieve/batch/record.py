"""What run.json says, as typed values. Nothing else looks up its keys."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from ctsieve.batch.options import Command, Shard
from ctsieve.core.model_id import ModelId
from ctsieve.measure.columns import LungMeasures

ScanStatus = Literal["ok", "limited", "failed"]

_MUST_AGREE = {
    "command": "commands",
    "version": "versions of ctsieve",
    "code_hash": "builds of ctsieve",
    "model_hash": "models",
    "options": "options",
    "candidates_hash": "candidate lists",
}
_WRITTEN_ANEW = ("format", "format_version", "run_key", "scans", "skipped")


@dataclass(frozen=True)
class ScanEntry:
    """A scan that failed has no `key` and no counts."""

    id: str
    status: ScanStatus
    reasons: tuple[str, ...]
    key: str = ""
    findings: int | None = None
    flagged: int | None = None
    seen_in_training: bool = False
    lungs: LungMeasures | None = None


@dataclass(frozen=True)
class Threshold:
    """One of the model's operating points, as the run recorded it."""

    fp_per_scan: float
    threshold: float
    extrapolated: bool


@dataclass(frozen=True, eq=False, repr=False)
class RunRecord:
    """The part of a run that may be passed on. `info` is run.json."""

    folder: Path
    info: dict[str, Any]

    def __repr__(self) -> str:
        counts = ", ".join(f"{self.statuses[s]:,} {s}" for s in ("ok", "limited", "failed"))
        return (
            f"<{type(self).__name__} in {str(self.folder)!r}: {self.command} {self.task}; "
            f"scans: {counts}; flagged: {self.flagged_count:,}>"
        )

    @property
    def command(self) -> Command:
        return self.info["command"]

    @property
    def version(self) -> str:
        """The release of ctsieve that made the run."""
        return self.info["version"]

    @property
    def model(self) -> ModelId:
        named = (self.info.get(key, "") for key in ("model_name", "model_version"))
        return ModelId.of(self.info["model_hash"], *named)

    @property
    def task(self) -> str:
        return self.info["task"]

    @property
    def region(self) -> str:
        return self.info["region"]

    @property
    def fp_per_scan(self) -> float:
        """The rate that was asked for."""
        return self.info["options"]["fp_per_scan"]

    @property
    def operating_point(self) -> Threshold:
        return Threshold(**self.info["operating_point"])

    @property
    def operating_points(self) -> list[Threshold]:
        return [Threshold(**point) for point in self.info["operating_points"]]

    @property
    def reading_options(self) -> dict[str, Any]:
        """The keywords of `read_scan` that the run's scans were read with."""
        names = ("allow_gaps", "assume_hu", "trust_header")
        return {name: self.info["options"].get(name, False) for name in names}

    @property
    def shard(self) -> Shard | None:
        return Shard.parse(self.info["shard"])

    @property
    def scan_list_hash(self) -> str:
        """It is the same in all shards of one run."""
        return self.info["scan_list_hash"]

    @cached_property
    def scans(self) -> dict[str, ScanEntry]:
        """Every scan by its id, also those that failed."""
        return {
            scan["id"]: ScanEntry(
                scan["id"],
                scan["status"],
                tuple(scan.get("reasons", ())),
                scan.get("key", ""),
                scan.get("findings"),
                scan.get("flagged"),
                scan.get("seen_in_training", False),
                LungMeasures.of(scan.get("lungs")),
            )
            for scan in self.info["scans"]
        }

    @property
    def statuses(self) -> Counter[str]:
        return Counter(scan.status for scan in self.scans.values())

    @property
    def flagged_count(self) -> int:
        return sum(scan.flagged or 0 for scan in self.scans.values())

    @property
    def header(self) -> dict[str, Any]:
        """What is recorded of the run as a whole, for a run that is made from this one."""
        return {key: value for key, value in self.info.items() if key not in _WRITTEN_ANEW}

    def difference_from(self, other: RunRecord) -> str | None:
        """In words, what keeps the two runs' findings from being ranked together."""
        differing = (
            w for key, w in _MUST_AGREE.items() if self.info.get(key) != other.info.get(key)
        )
        return next(differing, None)
