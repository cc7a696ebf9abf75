"""Take each study that is due one step further, from its images to its released results.

The work begins soon after the associations close, and only the release waits for the quiet time.
News of a study voids what was being done for it, since every write here names its stamp.
"""

from __future__ import annotations

import logging
import threading
import time
from dataclasses import replace

from ctsieve.core.limits import LimitKind
from ctsieve.node import completeness, studies
from ctsieve.node.completeness import Doubt
from ctsieve.node.drafting import Basis, Drafter, stored_notes
from ctsieve.node.faults import described
from ctsieve.node.priors import PriorFinder, Priors, identity_in
from ctsieve.node.remarks import NodeNote
from ctsieve.node.result_sets import ResultSets
from ctsieve.node.studies import ReaderState, StudyRow, StudyState, delay_after
from ctsieve.store.keys import content_key

log = logging.getLogger(__name__)

RECOUNT_SECONDS = 30


class Pipeline:
    """Several threads may call `step` at once."""

    def __init__(self, drafter: Drafter, finder: PriorFinder, stopping: threading.Event) -> None:
        self._drafter, self._finder, self._stopping = drafter, finder, stopping
        self._config, self._queue = drafter.config, drafter.store.queue
        self._busy: set[int] = set()

    def step(self) -> bool:
        """False if no study is due."""
        with self._queue.exclusive():
            due = studies.select(
                self._queue,
                "due_at <= ? ORDER BY due_at LIMIT ?",
                *(time.time(), len(self._busy) + 1),
            )
            if (study := next((s for s in due if s.id not in self._busy), None)) is None:
                return False
            self._busy.add(study.id)
        try:
            self._advance(study)
        except Exception as error:
            if not self._stopping.is_set():
                self._fail(study, described(error))
        finally:
            self._busy.remove(study.id)
        return True

    def _advance(self, study: StudyRow) -> None:
        config, examiner, now = self._config, self._drafter.examiner, time.time()
        is_patient = now < study.last_image_at + config.patience
        if is_patient and study.is_unclosed:
            return self._wait(study, Doubt.UNCLOSED)
        missing = completeness.missing_count(self._queue, self._finder.archive, study.uid)
        if is_patient and missing:
            return self._wait(study, Doubt.COUNT)
        images, basis = self._images_key(study), Basis.of(study)
        if basis and basis.images == images:
            return self._release(study)
        found = examiner.find(study)
        if is_patient and not completeness.forms_volumes(found):
            return self._wait(study, Doubt.GEOMETRY)
        studies.update(self._queue, study, state=StudyState.WORKING)
        outcomes = examiner.examine(study, found)
        if is_patient and completeness.every_scan_is(outcomes, completeness.CUT_OFF):
            return self._wait(study, Doubt.CUT_OFF)
        priors, since = Priors(is_sought=False), study.priors_since or time.time()
        current, deadline = identity_in(outcomes), since + config.priors.seconds
        if current and not completeness.every_scan_is(outcomes, {LimitKind.NO_ORGAN}):
            priors = self._finder.find(study, current, deadline)
        again_at = time.time() + max(1.0, (time.time() - since) / 2)
        if priors.may_come and again_at < deadline - 1:
            note = str(priors.gaps[0])
            studies.update(self._queue, study, priors_since=since, due_at=again_at, note=note)
            return None
        remarks = [*priors.remarks, *[NodeNote.MISSING.note(count=missing)] * bool(missing)]
        basis = Basis(images, priors.studies, stored_notes(remarks), stored_notes(priors.gaps))
        composed = self._drafter.draft(study, basis, reviewed=False)
        studies.update(
            self._queue,
            study,
            state=StudyState.READY,
            basis=str(replace(basis, measured=composed.measured)),
            outcome=composed.outcome,
            prior_search=priors.search,
            note=composed.reason or " ".join(map(str, priors.gaps)),
            due_at=study.last_image_at + config.quiet_seconds,
        )
        return None

    def _images_key(self, study: StudyRow) -> str:
        """A router may send a patient's earlier studies after the present one."""
        earlier = self._queue.rows(
            "SELECT id, revision FROM studies WHERE patient = ? AND date < ? AND state != ?",
            *(study.patient, study.date, StudyState.HELD),
        )
        return content_key(study.revision, sorted(map(tuple, earlier)))

    def _wait(self, study: StudyRow, doubt: Doubt) -> None:
        due_at = study.last_image_at + self._config.patience
        if doubt is Doubt.COUNT:  # the archive's count can fall, and no image would tell of that
            due_at = min(due_at, time.time() + RECOUNT_SECONDS)
        changed = studies.update(
            self._queue, study, state=StudyState.WAITING, note=doubt, due_at=due_at
        )
        if changed and study.note != doubt:
            log.info("Study %d: waiting, as %s.", study.id, doubt)

    def _release(self, study: StudyRow) -> None:
        config, now = self._config, time.time()
        if now < (quiet_at := study.last_image_at + config.quiet_seconds):
            studies.update(self._queue, study, state=StudyState.READY, due_at=quiet_at)
            return
        reader = ReaderState.WAITING if config.audience(reviewed=True) else None
        cells = {"due_at": None, "finished_at": now, "reader": reader, "verdicts_key": None}
        with self._queue.transaction():
            if not studies.update(self._queue, study, state=StudyState.DONE, **cells):
                return
            sets = ResultSets(self._drafter.store, study.id, is_reviewed=False)
            sets.release(config.audience(reviewed=False))
        log.info("Study %d: done: %s; %s.", study.id, study.outcome, study.prior_search)

    def _fail(self, study: StudyRow, reason: str) -> None:
        now, attempts = time.time(), study.attempts + 1
        since = study.failing_since or now
        is_over = now - since > 3600 * self._config.limits.retry_hours
        log.error("error: study %d: %s.%s", study.id, reason, " Trying again." * (not is_over))
        studies.update(
            self._queue,
            study,
            state=StudyState.FAILED if is_over else StudyState.WORKING,
            due_at=None if is_over else now + delay_after(attempts),
            attempts=attempts,
            failing_since=since,
            note=reason,
        )
