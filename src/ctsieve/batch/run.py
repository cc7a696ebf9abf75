"""Open a finished run."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ctsieve.batch.folder import INDEX, INFO, RESULTS, WORK, read_record
from ctsieve.batch.results import Store, content_of
from ctsieve.core.dataset import ScanSource
from ctsieve.core.errors import InputError
from ctsieve.core.findings import Findings
from ctsieve.core.scan import Scan
from ctsieve.io.scans import read_scan, source_files
from ctsieve.store.keys import files_key


@dataclass(frozen=True, eq=False)
class Run:
    """`info` is run.json. `index` is its private counterpart, with the paths."""

    folder: Path
    info: dict[str, Any]
    index: dict[str, Any]

    @property
    def scan_ids(self) -> tuple[str, ...]:
        """The scans that have results, in order of id."""
        return tuple(self.index["results"])

    @property
    def store(self) -> Store:
        return Store(self.folder / RESULTS)

    def result_name(self, scan_id: str) -> str:
        return Path(self._entry(scan_id)["name"]).name

    def findings(self, scan_id: str) -> Findings:
        """Ranked as in findings.csv, with their outlines."""
        return self.store.load(self.result_name(scan_id), scan_id).findings

    def source(self, scan_id: str) -> ScanSource:
        entry = self._entry(scan_id)
        return ScanSource(
            scan_id, Path(entry["path"]), entry["series_uid"], tuple(entry["members"])
        )

    def unchanged_source(self, scan_id: str) -> ScanSource:
        """The source, refused if its bytes are no longer those that the run examined."""
        source = self.source(scan_id)
        if files_key(source_files(source)) != content_of(self.result_name(scan_id)):
            raise InputError(
                f"{source.path}: has changed since the run in {self.folder}, so its findings no "
                f"longer apply. Run `ctsieve {self.info['command']}` again."
            )
        return source

    def read_scan(self, scan_id: str) -> Scan:
        """The scan as the run saw it. One that has changed since is refused."""
        source, options = self.unchanged_source(scan_id), self.info["options"]
        scan = read_scan(source, allow_gaps=options["allow_gaps"], assume_hu=options["assume_hu"])
        return replace(scan, id=scan_id)

    def _entry(self, scan_id: str) -> dict[str, Any]:
        if scan_id not in self.index["results"]:
            raise InputError(f"{self.folder}: no result for {scan_id}. See the scans in {INFO}.")
        return self.index["results"][scan_id]


def open_run(folder: str | os.PathLike[str]) -> Run:
    """The run that `detect`, `score`, `demo` or `merge` wrote into `folder`."""
    place = Path(folder)
    info = read_record(place / INFO)
    if info is None and not (place / WORK).is_dir():
        raise InputError(
            f"{place}: not a run, as it has no {INFO} of ctsieve's. "
            "Give a folder that `ctsieve detect` or `ctsieve score` wrote."
        )
    index = read_record(place / INDEX)
    if info is not None and index is None:
        raise InputError(
            f"{place}: the run's working folder {WORK} is missing or damaged. "
            "Restore it, or run the command that made the run again."
        )
    if info is None or index is None or index.get("run_key") != info.get("run_key"):
        raise InputError(f"{place}: the run is not finished. Run its command again to finish it.")
    return Run(place, info, index)
