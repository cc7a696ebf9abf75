"""Find a patient's earlier chest CTs, in the store and in the archive."""

from __future__ import annotations

import datetime
import re
import threading
import time
from dataclasses import dataclass, field

from ctsieve.batch.results import Failure, Finished, Outcomes
from ctsieve.core.identity import Identity
from ctsieve.io.scans import identity_of
from ctsieve.node import studies
from ctsieve.node.archive import ArchivedSeries, RemoteArchive, archived_series, archived_studies
from ctsieve.node.completeness import NO_LUNGS, every_scan_is, held_count
from ctsieve.node.config import PriorSettings
from ctsieve.node.database import Database
from ctsieve.node.examiner import Examiner
from ctsieve.node.faults import PeerError
from ctsieve.node.intake import series_key
from ctsieve.node.remarks import NodeNote
from ctsieve.node.studies import PriorSearch, StudyOutcome, StudyRow, StudyState
from ctsieve.patients.exams import is_placeholder
from ctsieve.patients.notes import Note
from ctsieve.workers.attempts import WorkersClosed

MOST_SERIES, FEWEST_IMAGES = 3, 10
SETTLED_SECONDS = 5.0  # without a further image, where nobody says how many there are
# Words only spare a fetch, or order them. The lungs in the images decide what is a chest.
CHEST = re.compile(r"chest|thora|lung|pulm|torso|body|\bcap\b|\btap\b|ldct", re.IGNORECASE)
FAR_FROM_CHEST = re.compile(
    r"\b(head|brain|skull|sinus(es)?|orbits?|knee|ankle|foot|hand|wrist|elbow|hip|leg|arm)\b", re.I
)
REFORMAT = re.compile(r"\b(cor(onal)?|sag(ittal)?|m(in)?ip|scout|topogram|localizer)\b", re.I)


@dataclass
class Priors:
    """`gaps` tell of priors that may exist and are lacking. Some `may_come` at a later attempt."""

    studies: list[int] = field(default_factory=list)
    remarks: list[Note] = field(default_factory=list)
    gaps: list[Note] = field(default_factory=list)
    may_come: bool = False
    is_sought: bool = True

    @property
    def search(self) -> PriorSearch:
        if self.gaps:
            return PriorSearch.FAILED
        if self.studies:
            return PriorSearch.FOUND
        return PriorSearch.NONE if self.is_sought else PriorSearch.NOT_SOUGHT

    def lack(self, note: Note) -> None:
        self.gaps.append(note)
        self.may_come = True


@dataclass(frozen=True)
class PriorFinder:
    queue: Database
    examiner: Examiner
    archive: RemoteArchive | None
    settings: PriorSettings
    stopping: threading.Event

    def find(self, study: StudyRow, current: Identity, deadline: float) -> Priors:
        """The latest first, each fetched and examined, until there are enough."""
        if current.date is None or is_placeholder(current.patient_id) or not self.settings.count:
            reason = "the study has no patient id or no date"
            reason = reason if self.settings.count else "this node is set to use none"
            return Priors(remarks=[NodeNote.NOT_SOUGHT.note(reason=reason)], is_sought=False)
        priors, day = Priors(), datetime.timedelta(1)
        days = current.date - round(365.25 * self.settings.years) * day, current.date - day
        listed = self._listed(current, days, deadline, priors)
        dates = {row.uid: str(row.date) for row in self._held(study, days)}
        dates |= {uid: str(each.date) for uid, each in listed.items()}
        for uid in sorted(
            dates.keys() - {study.uid}, key=lambda uid: (dates[uid], uid), reverse=True
        ):
            if len(priors.studies) >= self.settings.count:
                break
            try:
                is_fetched = uid in listed and self._fetch(listed[uid], deadline)
            except PeerError as error:
                priors.lack(NodeNote.NOT_FETCHED.note(date=dates[uid], reason=error))
                continue
            rows = [row for row in self._held(study, days) if row.uid == uid]
            if is_fetched and not rows:
                reason = "its images have another patient id or date than it listed"
                priors.gaps.append(NodeNote.NOT_FETCHED.note(date=dates[uid], reason=reason))
            for row in rows:
                if is_fetched or self._is_whole(row, priors):
                    self._take(study, row, current, priors)
        if priors.search is PriorSearch.NONE:
            topic = NodeNote.NO_PRIOR if self.archive else NodeNote.NONE_HELD
            priors.remarks.insert(0, topic.note(years=self.settings.years))
        return priors

    def _held(self, study: StudyRow, days: tuple[datetime.date, datetime.date]) -> list[StudyRow]:
        condition = "patient = ? AND date BETWEEN ? AND ? ORDER BY id"
        return studies.select(self.queue, condition, study.patient, *map(str, days))

    def _listed(
        self,
        current: Identity,
        days: tuple[datetime.date, datetime.date],
        deadline: float,
        priors: Priors,
    ) -> dict[str, Identity]:
        """By UID, the archive's studies of this very person."""
        try:
            found = archived_studies(self.archive, current, days, deadline) if self.archive else []
        except PeerError as error:
            priors.lack(NodeNote.NOT_ASKED.note(reason=error))
            return {}
        return {each.study_uid: each for each in found if _is_same_person(current, each, priors)}

    def _fetch(self, listed: Identity, deadline: float) -> bool:
        """False if it has no series that could be a chest's."""
        assert self.archive is not None
        every = archived_series(self.archive, listed.study_uid, deadline)
        wanted = _worth_fetching(every, listed.description)
        for series in wanted:
            if (
                series.count is None
                or held_count(self.queue, listed.study_uid, series.uid) < series.count
            ):
                promised = self.archive.retrieve(listed.study_uid, series.uid, deadline)
                self._await(listed.study_uid, series.uid, promised or series.count, deadline)
        return bool(wanted)

    def _await(self, study_uid: str, series_uid: str, count: int | None, deadline: float) -> None:
        """Some archives report a C-MOVE's success before they send anything."""
        held, changed_at = 0, time.time()
        while True:
            if (now_held := held_count(self.queue, study_uid, series_uid)) != held:
                held, changed_at = now_held, time.time()
            if held and (held >= count if count else time.time() > changed_at + SETTLED_SECONDS):
                self.queue.change("DELETE FROM requests WHERE series = ?", series_key(series_uid))
                return
            if time.time() > deadline:
                raise PeerError("it did not send all the images in time")
            if self.stopping.wait(0.1):
                raise WorkersClosed

    def _is_whole(self, row: StudyRow, priors: Priors) -> bool:
        """Of a study that no archive has just vouched for."""
        if row.is_unfinished and (row.is_unclosed or row.state == StudyState.ARRIVING):
            priors.lack(NodeNote.UNFINISHED.note(date=row.date))
            return False
        if self.queue.value("SELECT 1 FROM images WHERE study = ? AND NOT is_held", row.id):
            if row.outcome not in (None, StudyOutcome.NO_ORGAN):
                priors.gaps.append(NodeNote.DELETED.note(date=row.date))
            return False
        was_examined = self.queue.value("SELECT 1 FROM scans WHERE study = ?", row.id)
        return row.state != StudyState.HELD or bool(was_examined)

    def _take(self, study: StudyRow, row: StudyRow, current: Identity, priors: Priors) -> None:
        self.queue.change("REPLACE INTO priors VALUES (?, ?)", study.id, row.id)  # so that it stays
        outcomes = self.examiner.examine(row)
        if (identity := identity_in(outcomes)) is None:
            reason = next((o.reason for o in outcomes.values() if isinstance(o, Failure)), None)
            reason = reason or "it has no slices."
            priors.gaps.append(NodeNote.PRIOR_FAILED.note(date=row.date, reason=reason))
        elif _is_same_person(current, identity, priors) and not every_scan_is(outcomes, NO_LUNGS):
            priors.studies.append(row.id)


def identity_in(outcomes: Outcomes) -> Identity | None:
    """Of a study's first scan with a result."""
    sources = (each.source for each in outcomes.values() if isinstance(each, Finished))
    return next(map(identity_of, sources), None)


def _is_same_person(current: Identity, other: Identity, priors: Priors) -> bool:
    if fields := current.conflicts_with(other):
        priors.remarks.append(
            NodeNote.OTHER_PERSON.note(date=other.date, fields=" and ".join(fields))
        )
    return not fields


def _worth_fetching(every: list[ArchivedSeries], study_description: str) -> list[ArchivedSeries]:
    """The most images mean the thinnest slices. Follow-up chooses among those that are fetched."""

    def words(series: ArchivedSeries) -> str:
        return f"{series.description} {series.body_part}".replace("_", " ")

    def may_be_chest(series: ArchivedSeries) -> bool:
        said = f"{study_description} {words(series)}"
        return bool(CHEST.search(said) or not FAR_FROM_CHEST.search(said))

    def merit(series: ArchivedSeries) -> tuple[object, ...]:
        is_stack = (series.count or FEWEST_IMAGES) >= FEWEST_IMAGES
        said = words(series)
        return (
            bool(REFORMAT.search(said)),
            not is_stack,
            not CHEST.search(said),
            -(series.count or 0),
        )

    ranked = sorted(filter(may_be_chest, every), key=lambda each: (merit(each), each.uid))
    return [each for each in ranked if merit(each)[:2] == merit(ranked[0])[:2]][:MOST_SERIES]
