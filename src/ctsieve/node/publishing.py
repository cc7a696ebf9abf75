"""Keep the store a run, which `review`, `report` and `export` can open at any time."""

from __future__ import annotations

import time
from contextlib import suppress

from ctsieve.batch.results import Outcomes
from ctsieve.batch.writing import publish
from ctsieve.core.errors import InputError
from ctsieve.node import studies
from ctsieve.node.examiner import Examiner
from ctsieve.node.store import Store
from ctsieve.store.folders import OwnedFolder
from ctsieve.store.keys import content_key

REST_PER_WORK = 9  # writing takes longer as the run grows, and may have a tenth of the time
UNLISTED_SECONDS = 600  # for which a result that no scan has yet may be on its way to one


class Publisher:
    def __init__(self, store: Store, examiner: Examiner, claim: OwnedFolder) -> None:
        self._queue, self._examiner, self._claim = store.queue, examiner, claim
        self._published, self._rested_at = "", 0.0

    def step(self) -> None:
        if time.monotonic() >= self._rested_at:
            started = time.monotonic()
            self.publish()
            self._rested_at = time.monotonic() + REST_PER_WORK * (time.monotonic() - started)

    def publish(self) -> None:
        """A run has one model, so scans that another has examined wait for `renew`."""
        examiner = self._examiner
        listed = "FROM scans WHERE provenance = ? ORDER BY id", examiner.provenance_key
        names = self._queue.rows(f"SELECT id, result, revision {listed[0]}", listed[1])
        if (key := content_key(list(map(tuple, names)))) == self._published:
            return
        outcomes: Outcomes = {}
        for row in self._queue.rows(f"SELECT * {listed[0]}", listed[1]):
            try:
                outcomes |= examiner.outcomes([row])
            except InputError:
                self._queue.change("UPDATE scans SET provenance = '' WHERE id = ?", row["id"])
        publish(
            self._claim,
            examiner.header,
            outcomes,
            skipped=(),
            datasets=(),
            model=examiner.engine.model,
            growing=True,
        )
        self._published = key
        self._drop_unlisted()

    def renew(self) -> bool:
        """After an upgrade or a change of model, examine one more held study. Nothing is sent."""
        if self._queue.value("SELECT 1 FROM studies WHERE due_at <= ?", time.time()):
            return False
        stale = studies.select(
            self._queue,
            "due_at IS NULL AND id IN (SELECT study FROM scans WHERE provenance != ?) "
            "ORDER BY id DESC LIMIT 1",
            self._examiner.provenance_key,
        )
        for study in stale:
            self._examiner.examine(study)
        return bool(stale)

    def _drop_unlisted(self) -> None:
        names = {row[0] for row in self._queue.rows("SELECT result FROM scans")}
        for path in list(self._examiner.results.folder.glob("*")):
            with suppress(FileNotFoundError):
                is_old = path.stat().st_mtime < time.time() - UNLISTED_SECONDS
                if is_old and path.name.partition(".")[0] not in names:
                    path.unlink()
