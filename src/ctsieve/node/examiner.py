"""Have the engine examine a study's scans, and keep their results in the store's run."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from sqlite3 import Row

from ctsieve.batch.dispatch import dispatch
from ctsieve.batch.engine import Engine
from ctsieve.batch.folder import RESULTS
from ctsieve.batch.inputs import Inputs
from ctsieve.batch.options import RunOptions
from ctsieve.batch.results import Failure, Finished, Outcomes, ResultStore
from ctsieve.batch.run import Run
from ctsieve.batch.writing import run_of
from ctsieve.core.dataset import ScanSource
from ctsieve.core.errors import InputError
from ctsieve.io.scans import Discovery, find_scans
from ctsieve.node.config import NodeConfig
from ctsieve.node.store import Store
from ctsieve.node.studies import StudyRow, select
from ctsieve.store.keys import content_key
from ctsieve.workers.attempts import WorkersClosed

LOCKS = 64


class Examiner:
    """`header` is what the run records of the code, the model and the options."""

    def __init__(
        self, store: Store, engine: Engine, config: NodeConfig, stopping: threading.Event
    ) -> None:
        self._store, self._queue, self.engine, self._stopping = store, store.queue, engine, stopping
        self._options = RunOptions(fp_per_scan=config.fp_per_scan, allow_gaps=config.allow_gaps)
        self._provenance = engine.prepare(engine.setup("detect", self._options))()
        self.provenance_key = content_key(self._provenance)
        self.header = self._provenance | {"shard": None, "scan_list_hash": ""}
        self.results = ResultStore(store.path / RESULTS)
        # A study can be another's prior at the same time.
        self._locks = [threading.Lock() for _ in range(LOCKS)]

    def find(self, study: StudyRow) -> Discovery:
        folder = self._store.slices(study.id)
        return find_scans(folder) if folder.is_dir() else Discovery((), (), ())

    def examine(self, study: StudyRow, found: Discovery | None = None) -> Outcomes:
        """What has been done for these very images, code and model is not done again."""
        with self._locks[study.id % LOCKS]:
            rows = self._queue.rows("SELECT * FROM scans WHERE study = ? ORDER BY id", study.id)
            wanted = study.revision, self.provenance_key
            if rows and all((row["revision"], row["provenance"]) == wanted for row in rows):
                with suppress(InputError):  # a damaged result is simply made again
                    return self.outcomes(rows)
            outcomes = self._dispatch(study, found or self.find(study))
            if self._stopping.is_set():  # a worker that was ended has not failed its scan
                raise WorkersClosed
            self._record(study, outcomes)
            return outcomes

    def examine_all(self, study_ids: Iterable[int]) -> Outcomes:
        rows = (row for each in study_ids for row in select(self._queue, "id = ?", each))
        return {name: outcome for row in rows for name, outcome in self.examine(row).items()}

    def outcomes(self, rows: Iterable[Row]) -> Outcomes:
        """From rows of the table `scans`."""
        outcomes: Outcomes = {}
        for row in rows:
            scan_id, name, record = row["id"], row["result"], json.loads(row["record"])
            if name is None:
                outcomes[scan_id] = Failure(record["reason"], record["reason"])
                continue
            path, members = self._store.path / record["path"], tuple(record["members"])
            source = ScanSource(scan_id, path, record["series_uid"], members)
            result = self.results.load(name, scan_id, outlines=False)
            outcomes[scan_id] = Finished(source, name, result)
        return outcomes

    def run_of(self, outcomes: Outcomes) -> Run:
        return run_of(self._store.path, self.header, outcomes, model=self.engine.model)

    def _dispatch(self, study: StudyRow, found: Discovery) -> Outcomes:
        def own(scan_id: str) -> str:
            """An anonymiser can leave one series UID in two studies."""
            other = self._queue.value("SELECT study FROM scans WHERE id = ?", scan_id)
            return scan_id if other in (None, study.id) else f"{scan_id}-study-{study.id}"

        sources = [replace(source, id=own(source.id)) for source in found.sources]
        failures = {own(each.id): Failure(each.reason, each.reason) for each in found.failed}
        inputs = Inputs({source.id: source for source in sources}, failures, [], [], [])
        setup = self.engine.setup("detect", self._options)
        return dispatch(self.engine, self.results, setup, self._provenance, inputs)

    def _record(self, study: StudyRow, outcomes: Outcomes) -> None:
        with self._queue.transaction():
            self._queue.change("DELETE FROM scans WHERE study = ?", study.id)
            if self._queue.value("SELECT deleted_at FROM studies WHERE id = ?", study.id):
                return
            for scan_id, outcome in outcomes.items():
                name = None
                record: dict[str, object]
                if isinstance(outcome, Failure):
                    record = {"reason": outcome.reason}
                else:
                    name, source = outcome.name, outcome.source
                    path = source.path.relative_to(self._store.path).as_posix()
                    record = {
                        "path": path,
                        "series_uid": source.series_uid,
                        "members": source.members,
                    }
                self._queue.insert(
                    "scans",
                    id=scan_id,
                    study=study.id,
                    revision=study.revision,
                    provenance=self.provenance_key,
                    result=name,
                    record=json.dumps(record),
                )
