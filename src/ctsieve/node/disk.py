"""Keep the store within its limits, by deleting finished studies and nothing else."""

from __future__ import annotations

import logging
import shutil
import threading
import time
from contextlib import suppress

from ctsieve.node import studies
from ctsieve.node.config import NodeConfig
from ctsieve.node.deliveries import JOINED, DeliveryState
from ctsieve.node.store import STUDIES, Store
from ctsieve.node.studies import ReaderState, StudyRow, StudyState

log = logging.getLogger(__name__)

GIB, DAY = 1 << 30, 86400
NEAR_SHARE = 0.1  # of a limit: with less room than this, finished studies go
REMEMBERED_DAYS = 90  # for which a resend of a deleted study is known as one

_UNANSWERED = f"""
    state NOT IN ('{StudyState.HELD}', '{StudyState.DONE}', '{StudyState.DISMISSED}')
    OR reader IS '{ReaderState.WAITING}' OR reader IS '{ReaderState.OVERDUE}'
"""
# Its one value is the time before which a study that is only held must have come.
_FINISHED = f"""
    deleted_at IS NULL AND NOT ({_UNANSWERED})
    AND (state != '{StudyState.HELD}' OR last_image_at < ?)
    AND id NOT IN (
        SELECT study FROM {JOINED}
        WHERE deliveries.state IN ('{DeliveryState.WAITING}', '{DeliveryState.FAILED}')
    )
    AND id NOT IN (SELECT prior FROM priors JOIN studies ON study = id WHERE {_UNANSWERED})
"""


class Disk:
    """It `is_full` until there is room for the last object that was refused."""

    def __init__(self, store: Store, config: NodeConfig) -> None:
        self._store, self._limits, self._fetching = store, config.limits, config.priors.seconds
        self._deleting = threading.Lock()
        self.is_full, self._refused_bytes = False, 0
        self._drop_leftovers()

    @property
    def used_bytes(self) -> int:
        return int(self._store.queue.value("SELECT total(bytes) FROM studies"))

    def _has_room(self, size: int, margin: float = 0.0) -> bool:
        """`margin` is the share of each limit to keep spare."""
        limits, free = self._limits, shutil.disk_usage(self._store.path).free
        fits = self.used_bytes + size <= (1 - margin) * limits.store_gib * GIB
        return fits and free - size > (1 + margin) * limits.free_gib * GIB

    def make_room(self, size: int) -> bool:
        """Whether so many more bytes fit, once the oldest finished studies have gone if need be."""
        if not (fits := self._has_room(size, NEAR_SHARE)):
            with self._deleting:
                while not self._has_room(size, NEAR_SHARE) and self._delete_oldest(time.time()):
                    pass
            fits = self._has_room(size)
        self.is_full, self._refused_bytes = not fits, 0 if fits else size
        return fits

    def tidy(self) -> None:
        self.make_room(self._refused_bytes)
        now, queue, days = time.time(), self._store.queue, self._limits.keep_days
        with self._deleting:
            while days and self._delete_oldest(now - days * DAY):
                pass
        queue.change("DELETE FROM studies WHERE deleted_at < ?", now - REMEMBERED_DAYS * DAY)
        queue.change("DELETE FROM requests WHERE until < ?", now)

    def _delete_oldest(self, before: float) -> bool:
        queue, now, doomed = self._store.queue, time.time(), self._store.scratch()
        condition = f"{_FINISHED} AND last_image_at < ? ORDER BY last_image_at LIMIT 1"
        with queue.exclusive():  # no image may arrive between the record and the move
            found = studies.select(queue, condition, now - self._fetching, before)
            for study in found:
                self._record_deletion(study, now)
                with suppress(FileNotFoundError):
                    self._store.study(study.id).rename(doomed)
                log.info("Study %d: deleted, as it is finished.", study.id)
        shutil.rmtree(doomed, ignore_errors=True)
        return bool(found)

    def _record_deletion(self, study: StudyRow, now: float) -> None:
        queue = self._store.queue
        with queue.transaction():
            studies.update(queue, study, deleted_at=now, bytes=0, basis=None, stamp=study.stamp + 1)
            queue.change("UPDATE images SET is_held = 0 WHERE study = ?", study.id)
            queue.change("DELETE FROM scans WHERE study = ?", study.id)

    def _drop_leftovers(self) -> None:
        held = {str(s.id) for s in studies.select(self._store.queue, "deleted_at IS NULL")}
        for folder in (self._store.path / STUDIES).iterdir():
            if folder.name.isdigit() and folder.name not in held:
                shutil.rmtree(folder)
