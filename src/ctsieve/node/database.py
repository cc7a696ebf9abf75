"""The queue's tables, and one connection to them that all threads share."""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

# Times are seconds since 1970. No column names a patient.
SCHEMA = """
CREATE TABLE IF NOT EXISTS studies (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL UNIQUE,             -- a hash of its UID, its patient's id and the issuer
    uid TEXT NOT NULL,
    patient TEXT NOT NULL,                -- a hash of the id
    date TEXT,
    state TEXT NOT NULL,
    revision INTEGER NOT NULL DEFAULT 0,  -- rises with each change of its images
    stamp INTEGER NOT NULL DEFAULT 0,     -- rises with any news, which voids work in progress
    last_image_at REAL NOT NULL,
    is_unclosed INTEGER NOT NULL DEFAULT 0,  -- an association is open, or did not end well
    due_at REAL,
    attempts INTEGER NOT NULL DEFAULT 0,
    failing_since REAL,
    priors_since REAL,
    note TEXT NOT NULL DEFAULT '',
    basis TEXT,                           -- JSON: what its results were made from
    outcome TEXT,
    prior_search TEXT,
    finished_at REAL,
    reader TEXT,
    verdicts_key TEXT,
    bytes INTEGER NOT NULL DEFAULT 0,
    deleted_at REAL
);
CREATE INDEX IF NOT EXISTS studies_due ON studies (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX IF NOT EXISTS studies_bytes ON studies (bytes);
CREATE INDEX IF NOT EXISTS studies_uid ON studies (uid);
CREATE INDEX IF NOT EXISTS studies_patient ON studies (patient);

-- A row outlives its file, so that a resend is known as one.
CREATE TABLE IF NOT EXISTS images (
    study INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
    series TEXT NOT NULL,
    name TEXT NOT NULL,
    syntax TEXT NOT NULL,
    pixels TEXT NOT NULL,                 -- a hash
    is_fetched INTEGER NOT NULL,
    is_held INTEGER NOT NULL,
    PRIMARY KEY (study, series, name)
) WITHOUT ROWID;

-- The series that a C-MOVE has asked for.
CREATE TABLE IF NOT EXISTS requests (series TEXT PRIMARY KEY, until REAL NOT NULL);

CREATE TABLE IF NOT EXISTS scans (
    id TEXT PRIMARY KEY,
    study INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
    revision INTEGER NOT NULL,
    provenance TEXT NOT NULL,             -- a hash of the code, the model and the options
    result TEXT,                          -- its name in the run, unless it failed
    record TEXT NOT NULL                  -- JSON: its source, or its failure
);
CREATE INDEX IF NOT EXISTS scans_study ON scans (study);

CREATE TABLE IF NOT EXISTS priors (
    study INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
    prior INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
    PRIMARY KEY (prior, study)
);

CREATE TABLE IF NOT EXISTS sets (
    id INTEGER PRIMARY KEY,
    study INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
    is_reviewed INTEGER NOT NULL,
    version INTEGER NOT NULL,
    key TEXT NOT NULL,                    -- the same for the same results
    measured TEXT,                        -- the scan that it is about, if one was examined
    is_released INTEGER NOT NULL DEFAULT 0,
    UNIQUE (study, is_reviewed, version)
);

CREATE TABLE IF NOT EXISTS objects (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    result_set INTEGER NOT NULL REFERENCES sets ON DELETE CASCADE,
    format TEXT NOT NULL,
    number INTEGER NOT NULL,
    series_uid TEXT NOT NULL,
    sop_class TEXT NOT NULL,
    sop_uid TEXT NOT NULL,
    bytes INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS objects_set ON objects (result_set);

CREATE TABLE IF NOT EXISTS deliveries (
    object INTEGER NOT NULL REFERENCES objects ON DELETE CASCADE,
    destination TEXT NOT NULL,
    state TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    since REAL NOT NULL,
    due_at REAL NOT NULL,
    note TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (object, destination)
);
CREATE INDEX IF NOT EXISTS deliveries_due ON deliveries (state, destination, due_at);
"""
BUSY_SECONDS = 60  # to wait for another process, such as `ctsieve node status --retry`


class Database:
    """A change is on the disk when it ends."""

    def __init__(self, path: Path) -> None:
        self._lock = threading.RLock()
        self._link = sqlite3.connect(
            path, BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        self._link.row_factory = sqlite3.Row
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
            self._link.execute(f"PRAGMA {pragma}")
        self._link.executescript(SCHEMA)

    def close(self) -> None:
        with self._lock:
            self._link.close()

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keep other threads from the queue."""
        with self._lock:
            yield

    @contextmanager
    def transaction(self, *, is_durable: bool = True) -> Iterator[None]:
        """It is also exclusive. Transactions do not nest.

        One that is not durable outlasts a kill, but a power cut only once a durable one follows.
        """
        with self._lock:
            self._link.execute(f"PRAGMA synchronous = {'FULL' if is_durable else 'NORMAL'}")
            try:
                with self._link:
                    self._link.execute("BEGIN IMMEDIATE")
                    yield
            finally:
                self._link.execute("PRAGMA synchronous = FULL")

    def rows(self, query: str, *values: object) -> list[sqlite3.Row]:
        with self._lock:
            return self._link.execute(query, values).fetchall()

    def value(self, query: str, *values: object) -> Any:
        """The first cell, or None."""
        return next((row[0] for row in self.rows(query, *values)), None)

    def change(self, statement: str, *values: object) -> int:
        """Gives the number of rows that it changed."""
        with self._lock:
            return self._link.execute(statement, values).rowcount

    def insert(self, table: str, **cells: object) -> int:
        """Gives the new row's id."""
        statement = (
            f"INSERT INTO {table} ({', '.join(cells)}) VALUES ({', '.join('?' * len(cells))})"
        )
        with self._lock:
            return self._link.execute(statement, tuple(cells.values())).lastrowid or 0
