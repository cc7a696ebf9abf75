"""A study's sets of results: drafted, and then released to the destinations."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Sequence
from dataclasses import dataclass

from ctsieve.exports.dicom.formats import DicomFormat, DicomObject, ObjectName
from ctsieve.node.config import Destination
from ctsieve.node.deliveries import DeliveryState
from ctsieve.node.store import Store, put

_DRAFT = "study = ? AND is_reviewed = ? AND NOT is_released"
_IN_USE = "SELECT 1 FROM sets JOIN objects ON result_set = sets.id WHERE study = ? AND sop_uid = ?"


@dataclass(frozen=True)
class ReleasedSet:
    """Version 0 stands for none. `names` has the first object of each format."""

    version: int = 0
    key: str = ""
    names: tuple[ObjectName, ...] = ()


@dataclass(frozen=True)
class ResultSets:
    """Those for the destinations that wait for a reader, or for the others, in one line each."""

    store: Store
    study_id: int
    is_reviewed: bool

    def last(self) -> ReleasedSet:
        queue = self.store.queue
        for found in queue.rows(
            "SELECT * FROM sets WHERE study = ? AND is_reviewed = ? AND is_released "
            "ORDER BY version DESC LIMIT 1",
            *(self.study_id, self.is_reviewed),
        ):
            rows = queue.rows(
                "SELECT format, number, series_uid, sop_class, sop_uid FROM objects "
                "WHERE result_set = ? AND number = 1 ORDER BY id",
                found["id"],
            )
            names = tuple(ObjectName(DicomFormat(row[0]), *row[1:]) for row in rows)
            return ReleasedSet(found["version"], found["key"], names)
        return ReleasedSet()

    def measured(self) -> set[str]:
        """The scans that released sets are about."""
        query = "SELECT measured FROM sets WHERE study = ? AND is_reviewed = ? AND is_released"
        return {row[0] for row in self.store.queue.rows(query, *self._line)} - {None}

    def draft(
        self, version: int, key: str, objects: Sequence[DicomObject], measured: str | None
    ) -> None:
        """In place of any earlier draft. With no objects, there is nothing new to say."""
        self._drop_draft()
        if not objects:
            return
        queue = self.store.queue
        for each in objects:
            with self.store.staged(each.data) as staged:
                put(staged, self.store.result(self.study_id, each.name.sop_uid))
        with queue.transaction():
            new = queue.insert(
                "sets",
                study=self.study_id,
                is_reviewed=self.is_reviewed,
                version=version,
                key=key,
                measured=measured,
            )
            for each in objects:
                queue.insert("objects", result_set=new, **vars(each.name), bytes=len(each.data))
            self._count(sum(len(each.data) for each in objects))

    def release(self, destinations: Sequence[Destination]) -> None:
        """Call it in the transaction that records the study as answered."""
        queue, now, objects = self.store.queue, time.time(), self._drafted()
        for destination in destinations:
            # There is no SEG of a study that was not examined, and yet the reason has to show.
            wanted = [row for row in objects if row["format"] in destination.formats]
            for row in wanted or [row for row in objects if row["format"] == DicomFormat.SC]:
                queue.insert(
                    "deliveries",
                    object=row["id"],
                    destination=destination.address,
                    state=DeliveryState.WAITING,
                    since=now,
                    due_at=now,
                )
        queue.change(f"UPDATE sets SET is_released = 1 WHERE {_DRAFT}", *self._line)

    @property
    def _line(self) -> tuple[int, bool]:
        return self.study_id, self.is_reviewed

    def _drafted(self) -> list[sqlite3.Row]:
        query = f"SELECT * FROM objects WHERE result_set IN (SELECT id FROM sets WHERE {_DRAFT})"
        return self.store.queue.rows(f"{query} ORDER BY id", *self._line)

    def _drop_draft(self) -> None:
        if not (objects := self._drafted()):
            return
        queue = self.store.queue
        with queue.transaction():
            queue.change(f"DELETE FROM sets WHERE {_DRAFT}", *self._line)
            self._count(-sum(row["bytes"] for row in objects))
        # The other line can have the very same object, where no reader has had a say in it.
        for name in (row["sop_uid"] for row in objects):
            if not queue.value(_IN_USE, self.study_id, name):
                self.store.result(self.study_id, name).unlink(missing_ok=True)

    def _count(self, size: int) -> None:
        statement = "UPDATE studies SET bytes = bytes + ? WHERE id = ?"
        self.store.queue.change(statement, size, self.study_id)
