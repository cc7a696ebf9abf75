"""The worker's side of a study: follow its patient up, and build the DICOM objects."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ctsieve.batch.results import Failure, Finished, Outcomes
from ctsieve.batch.run import Run
from ctsieve.batch.writing import run_of
from ctsieve.core.errors import CtsieveError
from ctsieve.core.limits import LimitKind
from ctsieve.exports.dicom.exam import Examined, ExamResults, Unexamined
from ctsieve.exports.dicom.formats import DicomFormat, DicomObject
from ctsieve.exports.dicom.results import dicom_objects
from ctsieve.exports.flagged import Origin
from ctsieve.io.dicom.read import image_header
from ctsieve.io.scans import ScanError
from ctsieve.io.sources.storage import File
from ctsieve.node.faults import described
from ctsieve.node.remarks import NodeNote
from ctsieve.node.result_sets import ReleasedSet
from ctsieve.node.studies import StudyOutcome
from ctsieve.patient_reports.dicom import exam_results
from ctsieve.patient_reports.follow_up import follow_patient
from ctsieve.patient_reports.work import SECONDS_PER_SCAN
from ctsieve.patients.notes import Note
from ctsieve.verdicts import Verdicts
from ctsieve.workers.deadlines import limit_cpu

PARTIAL = (NodeNote.MISSING, NodeNote.EARLIER_STAND)  # such a study gets no routine category


@dataclass(frozen=True, eq=False)
class ComposeJob:
    """`own` are the study's scans, and `image` any one of its files. `run` lends its header."""

    run: Run
    own: Outcomes
    priors: Outcomes
    image: Path
    guideline: str | None
    remarks: tuple[Note, ...]
    gaps: tuple[Note, ...]
    verdicts: Verdicts | None
    formats: Collection[DicomFormat]
    last: ReleasedSet


@dataclass(frozen=True, eq=False)
class Composed:
    """There are no `objects` if the results say what the last set said.

    `measured` is the scan that they are about, unless the study was not examined for a `reason`.
    """

    outcome: StudyOutcome
    key: str
    objects: list[DicomObject]
    measured: str | None
    reason: str


def compose(job: ComposeJob) -> Composed:
    """What no second attempt could mend becomes a result that says so."""
    limit_cpu(SECONDS_PER_SCAN * (1 + len(job.own) + len(job.priors)))
    if not any(isinstance(each, Finished) for each in job.own.values()):
        reasons = [each.reason for each in job.own.values() if isinstance(each, Failure)]
        return _unexamined(job, " ".join(dict.fromkeys(reasons)) or "it has no slices.")
    try:
        return _followed(job)
    except ScanError as error:
        return _unexamined(job, error.problem)
    except (CtsieveError, OSError, MemoryError):
        raise
    except Exception as error:
        return _unexamined(job, f"{described(error)}.")


def _followed(job: ComposeJob) -> Composed:
    finished = {n: each for n, each in (job.priors | job.own).items() if isinstance(each, Finished)}
    run = run_of(job.run.folder, job.run.header, dict(finished))
    lacking = [note for note in job.remarks if note.topic in PARTIAL]
    gaps: Mapping[str, tuple[Note, ...]] = dict.fromkeys(job.own, (*job.gaps, *lacking))
    with follow_patient(
        run, guideline=job.guideline, verdicts=job.verdicts, model=job.run.model_folder, gaps=gaps
    ) as followed:
        exams = list(followed.exams)
        own = [exam for exam in exams if any(scan.source.id in job.own for scan in exam.scans)]
        if twins := [scan for exam in own for scan in exam.scans if scan.source.id in job.priors]:
            # The results must be about this study's images, and be filed with them.
            names = {scan.source.id for scan in twins}
            priors = {name: each for name, each in job.priors.items() if name not in names}
            remark = NodeNote.SAME_IMAGES.note(date=twins[0].date)
            return _followed(replace(job, priors=priors, remarks=(*job.remarks, remark)))
        chosen = min(own, key=lambda exam: len(run.scans[exam.scan_id].reasons))
        results = exam_results(followed, index := exams.index(chosen))
        assert isinstance(results.scan, Examined)
        limits = [
            limit for limit in results.scan.findings.limits if limit.kind is LimitKind.NO_ORGAN
        ]
        if limits and not results.scan.flagged:
            rest = {name: each for name, each in job.own.items() if name != chosen.scan_id}
            if rest.keys() & finished.keys():  # another series may show the lungs
                verdicts = job.verdicts and job.verdicts.only([*rest, *job.priors])
                return _followed(replace(job, own=rest, verdicts=verdicts))
            return _unexamined(job, limits[0], StudyOutcome.NO_ORGAN)
        refused = {then for then, now in followed.course.refusals if now == index}
        dates = [str(e.date) for n, e in enumerate(exams) if e not in own and n not in refused]
        earlier = f"the exam{'s' * (len(dates) > 1)} of {' and '.join(dates)}"
        notes = [NodeNote.COMPARED.note(exams=earlier)] * bool(dates)
        cautions = [NodeNote.OTHER_EXAMS.note(count=len(own) - 1)] * (len(own) > 1)
        for name in (scan.source.id for exam in own if exam is not chosen for scan in exam.scans):
            found = run.findings(name)
            sizes = found.diameters_mm[found.flagged]
            cautions += [NodeNote.LEFT_OUT.note(size=size, scan=name) for size in sizes]
        cautions += lacking
        cautions += [
            NodeNote.SERIES_FAILED.note(reason=each.reason)
            for each in job.own.values()
            if isinstance(each, Failure)
        ]
        results = replace(
            results,
            remarks=(*map(str, (*notes, *job.remarks)), *results.remarks),
            cautions=(*results.cautions, *map(str, cautions)),
        )
        is_limited = results.limits or results.cautions
        outcome = StudyOutcome.LIMITED if is_limited else StudyOutcome.NOTHING_FLAGGED
        outcome = StudyOutcome.FLAGGED if results.scan.flagged else outcome  # type: ignore[union-attr]
        return Composed(outcome, *_built(job, results, job.formats), chosen.scan_id, "")


def _unexamined(
    job: ComposeJob, reason: str, outcome: StudyOutcome = StudyOutcome.NOT_EXAMINED
) -> Composed:
    origin = Origin(job.run.model, job.run.task, job.run.region)
    results = ExamResults(Unexamined(image_header(File.at(job.image)), reason), origin)
    return Composed(outcome, *_built(job, results, tuple(DicomFormat)), None, str(reason))


def _built(
    job: ComposeJob, results: ExamResults, formats: Collection[DicomFormat]
) -> tuple[str, list[DicomObject]]:
    """The SR says all that the other objects show, so its UID as a first version is the key."""
    (report,) = dicom_objects(results, [DicomFormat.SR])
    key, last = report.name.sop_uid, job.last
    if key == last.key:
        return key, []
    if not last.version:
        return key, [*dicom_objects(results, set(formats) - {DicomFormat.SR}), report]
    results = replace(results, version=last.version + 1, predecessors=last.names)
    return key, dicom_objects(results, {*formats, DicomFormat.SR})
