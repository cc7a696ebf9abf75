"""Draft a study's set of results, from its own scans and its priors'."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, replace
from fnmatch import fnmatchcase

from ctsieve.batch.results import Finished, Outcomes
from ctsieve.io.dicom.read import image_header
from ctsieve.io.scans import open_files
from ctsieve.node.composing import Composed, ComposeJob, compose
from ctsieve.node.config import NodeConfig
from ctsieve.node.examiner import Examiner
from ctsieve.node.remarks import NodeNote
from ctsieve.node.result_sets import ResultSets
from ctsieve.node.store import Store
from ctsieve.node.studies import StudyRow, select
from ctsieve.patients.notes import Note
from ctsieve.verdicts import Verdicts

StoredNote = tuple[str, str]  # the name of a `NodeNote`, and the text


@dataclass(frozen=True)
class Basis:
    """What results rest on besides the study's own images, kept for those that a reader adds to.

    `images` stands for the images of the study and of the patient's earlier ones at the time.
    """

    images: str
    priors: list[int]
    remarks: list[StoredNote]
    gaps: list[StoredNote]
    measured: str | None = None

    @staticmethod
    def of(study: StudyRow) -> Basis | None:
        return Basis(**json.loads(study.basis)) if study.basis else None

    def __str__(self) -> str:
        return json.dumps(asdict(self))


def stored_notes(notes: list[Note]) -> list[StoredNote]:
    return [(note.topic.name, note.text) for note in notes]


@dataclass(frozen=True)
class Drafter:
    store: Store
    config: NodeConfig
    examiner: Examiner

    def draft(
        self, study: StudyRow, basis: Basis, *, reviewed: bool, verdicts: Verdicts | None = None
    ) -> Composed:
        own, priors = self.examiner.examine(study), self.examiner.examine_all(basis.priors)
        sets = ResultSets(self.store, study.id, reviewed)
        remarks, gaps = (
            tuple(Note(NodeNote[name], text) for name, text in notes)
            for notes in (basis.remarks, basis.gaps)
        )
        for prior_id in basis.priors:  # a reader can come back to a study long after
            for prior in select(self.store.queue, "id = ? AND deleted_at", prior_id):
                gaps += (NodeNote.DELETED.note(date=prior.date),)
        last = sets.last()
        if sets.measured() - own.keys():  # the study was deleted before this series came
            remarks, last = (*remarks, NodeNote.EARLIER_STAND.note()), replace(last, names=())
        job = ComposeJob(
            self.examiner.run_of({}),
            own,
            priors,
            min(self.store.slices(study.id).glob("*/*.dcm")),
            self._guideline(own),
            remarks,
            gaps,
            verdicts and verdicts.only([*own, *priors]),
            {kind for each in self.config.audience(reviewed=reviewed) for kind in each.formats},
            last,
        )
        composed = self.examiner.engine.workers.start(compose, job, f"Study {study.id}")()
        sets.draft(job.last.version + 1, composed.key, composed.objects, composed.measured)
        return composed

    def _guideline(self, own: Outcomes) -> str | None:
        """That of the first rule that one of the study's scans meets."""
        headers = []
        for scan in (each for each in own.values() if isinstance(each, Finished)):
            with open_files(scan.source) as files:
                headers.append(image_header(files[0]))
        for rule in self.config.guidelines:
            for header in headers:
                pairs = ((header.words(keyword), wanted) for keyword, wanted in rule.when.items())
                if all(fnmatchcase(said.casefold(), wanted.casefold()) for said, wanted in pairs):
                    return rule.name
        return None
