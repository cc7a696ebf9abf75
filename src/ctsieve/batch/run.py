"""Open a finished run. Nothing else reads a run's records."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ctsieve.batch.folder import FINDINGS, INDEX, INFO, INPUTS, RESULTS, SCORED, WORK
from ctsieve.batch.record import RunRecord, ScanEntry
from ctsieve.batch.results import Failure, ResultStore, content_of, scan_key
from ctsieve.core.data_frames import data_frame
from ctsieve.core.dataset import ScanSource
from ctsieve.core.errors import InputError
from ctsieve.core.findings import Findings
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Floats, Scan
from ctsieve.exports.tables import finding_columns
from ctsieve.io.sources.scan_ids import location
from ctsieve.io.sources.storage import digests_noted
from ctsieve.io.tables import Table, read_table
from ctsieve.measure.columns import LungMeasures
from ctsieve.review.page.stored import read_review
from ctsieve.store.keys import files_key, sha256
from ctsieve.store.records import RUN

if TYPE_CHECKING:
    import pandas

    from ctsieve.exports.finding import Finding
    from ctsieve.verdicts.runs import VerdictsChoice

RENEWAL_SECONDS = 2.0


@dataclass(frozen=True, eq=False, repr=False)
class Run(RunRecord):
    """A finished run. `info` is run.json, and `index` its private counterpart with the paths."""

    index: dict[str, Any]

    @property
    def scan_ids(self) -> tuple[str, ...]:
        """The scans that have results, in order of id."""
        return tuple(self.index["results"])

    @property
    def failures(self) -> dict[str, Failure]:
        return {name: Failure(**entry) for name, entry in self.index["failures"].items()}

    @property
    def skipped(self) -> list[tuple[str, str]]:
        """The path of each file that was no scan, and why."""
        return [(path, reason) for path, reason in self.index["skipped"]]

    @property
    def datasets(self) -> list[Path]:
        """Those that the run was given. They know their scans' patients and splits."""
        return [Path(path) for path in self.index["datasets"]]

    @property
    def store(self) -> ResultStore:
        return ResultStore(self.folder / RESULTS)

    @property
    def model_folder(self) -> Path | None:
        """Where the model lay, unless it was the bundled one."""
        recorded = self.index.get("model")
        return Path(recorded) if recorded else None

    def has_result(self, scan_id: str) -> bool:
        return scan_id in self.index["results"]

    def result_name(self, scan_id: str) -> str:
        return Path(self._entry(scan_id)["name"]).name

    def scan_key(self, scan_id: str) -> str:
        """Stands for the scan's content. It is the same in any run of those files, and public."""
        return scan_key(self.source(scan_id), self.result_name(scan_id))

    def findings(self, scan_id: str) -> Findings:
        """Ranked as in findings.csv, with their outlines."""
        return self.store.load(self.result_name(scan_id), scan_id).findings

    def flagged(self, *scans: str, verdicts: VerdictsChoice = None) -> Iterator[Finding]:
        """Each finding that counts, with its scan's voxels: in the named scans, or in all.

        `verdicts` are those of a file or folder, by default the run's own, or none if it is False.
        """
        from ctsieve.exports.finding import Finding
        from ctsieve.verdicts.runs import chosen_verdicts, reviewed_findings

        given = chosen_verdicts(self, verdicts)
        for scan_id in [*map(self.scan_named, scans)] or self.scan_ids:
            findings = reviewed_findings(self, scan_id, given)
            if findings.flagged.any():
                yield from Finding.flagged_in(self.read_scan(scan_id), findings)

    def finding(self, scan: str | None, number: int, *, verdicts: VerdictsChoice = None) -> Finding:
        """A finding by its number, from 1, whether it is flagged or not. See `flagged`."""
        from ctsieve.exports.finding import Finding
        from ctsieve.verdicts.runs import chosen_verdicts, reviewed_findings

        scan_id = self.scan_named(scan)
        findings = reviewed_findings(self, scan_id, chosen_verdicts(self, verdicts))
        if not 1 <= number <= len(findings):
            raise InputError(f"{scan_id}: has no finding {number}; it has {len(findings)}.")
        return Finding(self.read_scan(scan_id), findings, number - 1)

    def scan_named(self, name: str | None) -> str:
        """The id of the scan with this id, or at this path. None names a run's only scan."""
        if name is None:
            if len(self.scans) != 1:
                raise InputError(
                    f"{self.folder}: has {len(self.scans)} scans. Name one with --scan."
                )
            return next(iter(self.scans))
        if name in self.scans:
            return name
        place = Path(name).resolve()
        found = [
            s for s in self.scan_ids if location(self.source(s)).resolve().is_relative_to(place)
        ]
        if len(found) != 1:
            problem = f"holds {len(found)} scans of" if found else "is no scan's id or path in"
            raise InputError(f"{name}: {problem} {self.folder}. Give an id from its {INPUTS}.")
        return found[0]

    def bounds_mm(self, scan_id: str) -> tuple[Floats, Floats] | None:
        """As `Scan.bounds_mm`. Release 0.2.0 stored none, so its runs need the scan for them."""
        with suppress(InputError, OSError):
            review = read_review(self.store.review_path(self.result_name(scan_id)), pictures=False)
            low, high = review.get("bounds_mm") or self.read_scan(scan_id).bounds_mm
            return np.array(low), np.array(high)
        return None

    def to_pandas(self, table: Literal["findings", "scans"] = "findings") -> pandas.DataFrame:
        """The rows of findings.csv, each with its scan's `status`, or else a row for each scan.

        Only `scans` shows the scans that are clear or have failed, and the figures of the lungs.
        """
        if table not in ("findings", "scans"):
            raise InputError(f"a run has no table {table!r}. Give 'findings' or 'scans'.")
        scans = self.scans.values()
        if table == "scans":
            columns = {
                "seriesuid": [scan.id for scan in scans],
                "status": [scan.status for scan in scans],
                "reasons": [" ".join(scan.reasons) for scan in scans],
                "findings": [scan.findings for scan in scans],
                "flagged": [scan.flagged for scan in scans],
                "seen_in_training": [scan.seen_in_training for scan in scans],
            }
            for name in (field.name for field in fields(LungMeasures)):
                columns[name] = [getattr(scan.lungs, name, None) for scan in scans]
            return data_frame(columns).astype({"findings": "Int64", "flagged": "Int64"})
        results = (self.store.load(self.result_name(s), s, outlines=False) for s in self.scan_ids)
        marks = Marks.concatenate(result.findings for result in results)
        statuses = {scan.id: scan.status for scan in scans}
        return data_frame(finding_columns(marks) | {"status": [*map(statuses.get, marks.scan_ids)]})

    def source(self, scan_id: str) -> ScanSource:
        entry = self._entry(scan_id)
        return ScanSource(
            scan_id, Path(entry["path"]), entry["series_uid"], tuple(entry["members"])
        )

    def unchanged_source(self, scan_id: str, digests: dict[str, str] | None = None) -> ScanSource:
        """The source, refused if its bytes are no longer those that the run examined.

        `digests` are those of its files that are known already.
        """
        from ctsieve.io.scans import source_files, with_members  # `evaluate` reads no scan

        source = with_members(self.source(scan_id))
        if files_key(source_files(source), digests) != content_of(self.result_name(scan_id)):
            raise InputError(
                f"{source.path}: has changed since the run in {self.folder}, so its findings no "
                f"longer apply. Run `ctsieve {self.command}` again."
            )
        return source

    def read_scan(self, scan_id: str) -> Scan:
        """The scan as the run saw it. One that has changed since is refused."""
        from ctsieve.io.scans import read_scan

        with digests_noted() as digests:
            try:
                return replace(read_scan(self.source(scan_id), **self.reading_options), id=scan_id)
            finally:  # a change is also the better reason for a scan that cannot be read
                self.unchanged_source(scan_id, digests)

    def scored_table(self) -> Table:
        """The scored.csv of a `score` run, refused if it has been edited."""
        path = self.folder / SCORED
        if not path.is_file() or sha256(path) != self.index["scored_hash"]:
            raise InputError(f"{path}: missing, or edited since its run. Run that command again.")
        return read_table(path)

    def _entry(self, scan_id: str) -> dict[str, Any]:
        if not self.has_result(scan_id):
            raise InputError(f"{self.folder}: no result for {scan_id}. See the scans in {INFO}.")
        return self.index["results"][scan_id]


def open_run(folder: str | os.PathLike[str]) -> Run:
    """The run that `detect`, `score`, `demo` or `merge` wrote into `folder`."""
    place = Path(folder)
    info, index = _records(place)
    if info is None and not (place / WORK).is_dir():
        raise InputError(
            f"{place}: not a run, as it has no {INFO} of ctsieve's. "
            "Give a folder that `ctsieve detect` or `ctsieve score` wrote."
        )
    if info is not None and index is None:
        raise InputError(
            f"{place}: the run's working folder {WORK} is missing or damaged. "
            "Restore it, or run the command that made the run again."
        )
    if info is None or index is None or index.get("run_key") != info.get("run_key"):
        raise InputError(f"{place}: the run is not finished. Run its command again to finish it.")
    return Run(place, info, index)


def _records(folder: Path) -> tuple[dict[str, Any] | None, dict[str, Any] | None]:
    """A node renews its run while it is read, and replaces these two one after the other."""
    deadline = time.monotonic() + RENEWAL_SECONDS
    while True:
        info, index = RUN.read(folder / INFO), RUN.read(folder / INDEX)
        is_torn = info and index and index.get("run_key") != info.get("run_key")
        if not is_torn or time.monotonic() > deadline:
            return info, index
        time.sleep(0.05)


def is_run(folder: Path) -> bool:
    return (folder / INFO).is_file() and (folder / FINDINGS).is_file()


def searched_scans(path: Path) -> frozenset[str] | None:
    """The scans that have a result, if `path` is a run or a run's findings.csv.

    This needs no working folder, so it serves for a run that was passed on without one.
    """
    scans = _listed_scans(path, (FINDINGS,))
    return None if scans is None else frozenset(n for n, s in scans.items() if s.status != "failed")


def seen_in_training(path: Path) -> dict[str, bool]:
    """Whether the model knew each scan, if `path` is a run or one of its tables."""
    scans = _listed_scans(path, (FINDINGS, SCORED)) or {}
    return {name: scan.seen_in_training for name, scan in scans.items()}


def _listed_scans(path: Path, tables: tuple[str, ...]) -> dict[str, ScanEntry] | None:
    folder = path.parent if path.name in tables and not path.is_dir() else path
    try:
        return RunRecord(folder, RUN.read(folder / INFO) or {}).scans
    except (KeyError, TypeError):
        return None  # no run, or another tool's: the marks alone must tell


def earlier_scan_ids(folder: Path) -> list[str]:
    """The scans with results in the run that `folder` holds, finished or not, if any."""
    return list((RUN.read(folder / INDEX) or {}).get("results", ()))
