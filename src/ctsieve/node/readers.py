"""Release results to the destinations that wait for a reader, once one has finished."""

from __future__ import annotations

import logging
import time
from dataclasses import replace

from ctsieve.batch.run import Run
from ctsieve.node import studies
from ctsieve.node.drafting import Basis, Drafter
from ctsieve.node.faults import described
from ctsieve.node.result_sets import ResultSets
from ctsieve.node.studies import ReaderState, StudyRow, StudyState
from ctsieve.store.file_states import file_states
from ctsieve.store.keys import content_key
from ctsieve.verdicts.files import FOLDER, Verdicts, stored_verdicts, verdict_files
from ctsieve.verdicts.rows import FULLY_READ
from ctsieve.verdicts.runs import reviewed_findings

log = logging.getLogger(__name__)

AGAIN_SECONDS = 60  # after a fault


class Readers:
    """A study's verdicts count once they have stood for the quiet time, as a reader may go on."""

    def __init__(self, drafter: Drafter) -> None:
        self._drafter, self._store, self._config = drafter, drafter.store, drafter.config
        self._queue, self._folder = self._store.queue, self._store.path / FOLDER
        self._files: object = None
        self._verdicts = Verdicts(str(self._folder), {})
        # By study: the key of its verdicts, and when to look at them. None once that is done.
        self._seen: dict[int, tuple[str, float | None]] = {}

    def step(self) -> None:
        now, queue = time.time(), self._queue
        queue.change(
            "UPDATE studies SET reader = ? WHERE reader = ? AND finished_at < ?",
            *(
                ReaderState.OVERDUE,
                ReaderState.WAITING,
                now - 3600 * self._config.limits.reader_hours,
            ),
        )
        if (files := file_states(verdict_files(self._folder))) != self._files:
            self._verdicts = (
                stored_verdicts(self._folder) if files else replace(self._verdicts, by_scan={})
            )
            self._files = files
        judged: dict[int, list[str]] = {}
        for scan_id, study_id in queue.rows("SELECT id, study FROM scans ORDER BY id"):
            judged.setdefault(study_id, []).extend(
                map(repr, self._verdicts.by_scan.get(scan_id, ()))
            )
        seen, self._seen = self._seen, {}
        condition = "state = ? AND reader IS NOT NULL AND basis IS NOT NULL"
        for study in studies.select(queue, condition, StudyState.DONE):
            key = content_key(study.basis, judged.get(study.id))
            last_key, due_at = seen.get(study.id, ("", None))
            if key != last_key:
                due_at = now + self._config.quiet_seconds * bool(judged.get(study.id))
            if key != study.verdicts_key and due_at is not None and due_at <= now:
                due_at = self._attempt(study, key)
            self._seen[study.id] = key, due_at

    def _attempt(self, study: StudyRow, key: str) -> float | None:
        """Gives the time of the next attempt, if one is needed."""
        try:
            return None if self._release(study, key) else time.time()
        except Exception as error:
            log.error("error: study %d: %s. Trying again.", study.id, described(error))
            return time.time() + AGAIN_SECONDS

    def _release(self, study: StudyRow, key: str) -> bool:
        """False if news of the study came between."""
        basis = Basis.of(study)
        assert basis is not None
        verdicts = None
        if basis.measured is not None:  # nobody can read a study that was not examined
            if basis.measured not in self._verdicts.by_scan:
                return True
            examiner = self._drafter.examiner
            run = examiner.run_of(examiner.examine_all([study.id, *basis.priors]))
            verdicts = self._current(run)
            if not (verdicts and _is_read(run, basis.measured, verdicts)):
                return True
        self._drafter.draft(study, basis, reviewed=True, verdicts=verdicts)
        with self._queue.transaction():
            if not studies.update(
                self._queue, study, reader=ReaderState.RELEASED, verdicts_key=key
            ):
                return False
            sets = ResultSets(self._store, study.id, is_reviewed=True)
            sets.release(self._config.audience(reviewed=True))
        log.info("Study %d: released to the destinations that wait for a reader.", study.id)
        return True

    def _current(self, run: Run) -> Verdicts | None:
        """Without those that were given before late slices changed a scan.

        A scan that has no others is set aside, so that the results say what they may lack.
        """
        by_scan = {
            name: [
                row for row in self._verdicts.by_scan.get(name, ()) if row.is_of(run.scan_key(name))
            ]
            for name in run.scan_ids
        }
        kept = {name: rows for name, rows in by_scan.items() if rows}
        stale = {
            n: rows for n in by_scan if n not in kept and (rows := self._verdicts.by_scan.get(n))
        }
        aside = dict.fromkeys(stale, "The scan has changed since its verdicts were given.")
        return replace(self._verdicts, by_scan=kept | stale, set_aside=aside).only(by_scan)


def _is_read(run: Run, scan_id: str, verdicts: Verdicts) -> bool:
    """It is marked as fully read, or it has flagged findings and each has a verdict."""
    if scan_id in verdicts.set_aside:
        return False
    if any(row.verdict == FULLY_READ for row in verdicts.by_scan.get(scan_id, ())):
        return True
    flagged = run.findings(scan_id).flagged
    said = reviewed_findings(run, scan_id, verdicts).columns["verdict"][: len(flagged)]
    return bool(flagged.any() and (said[flagged] != "").all())
