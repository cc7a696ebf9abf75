"""Report a run by patient: hand out the patients, keep their results, and write the tables."""

from __future__ import annotations

import logging
import os
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ctsieve.batch.engine import Engine
from ctsieve.batch.export import file_stems
from ctsieve.batch.record import Threshold
from ctsieve.batch.run import Run, open_run
from ctsieve.core.errors import CtsieveError, InputError
from ctsieve.io.tables import Table
from ctsieve.io.tables.writing import csv_bytes
from ctsieve.model.detector import load_model
from ctsieve.model.scoring import operating_point
from ctsieve.patient_reports import folder as layout
from ctsieve.patient_reports.cohort import Cohort, run_patients
from ctsieve.patient_reports.job import PatientJob, PatientResult, ReportSetup, Row
from ctsieve.patient_reports.methods import methods_text
from ctsieve.patient_reports.pages.writing import index_page
from ctsieve.patient_reports.renewal import with_earlier
from ctsieve.patient_reports.replacing import replace_report
from ctsieve.patient_reports.rows import EXAM_COLUMNS, NODULE_COLUMNS
from ctsieve.patient_reports.standing import PATIENT_COLUMNS, standings
from ctsieve.patient_reports.work import report_patient, without_nodules
from ctsieve.patients.guidelines import guideline_named
from ctsieve.store.keys import code_key, content_key
from ctsieve.verdicts import Verdicts
from ctsieve.verdicts.runs import VerdictsChoice, checked_verdicts
from ctsieve.workers.executor import map_jobs
from ctsieve.workers.threads import thread_count

log = logging.getLogger(__name__)

FEWEST_SHARED = 6  # patients; with fewer, starting processes costs more time than they save

PathLike = str | os.PathLike[str]
Answers = Iterator[tuple[PatientJob, PatientResult | Exception]]


@dataclass(frozen=True)
class Report:
    """`patients`, `exams` and `nodules` are the tables' rows, as dicts with None for a blank cell.

    `pages` has each patient's page. `warnings` says which scans could not be joined or compared,
    and `problems` what could not be read, written or renewed.
    """

    folder: Path
    exams: list[Row]
    nodules: list[Row]
    pages: dict[str, Path]
    warnings: tuple[str, ...]
    problems: tuple[str, ...]
    patients: list[Row]


def report(
    run: PathLike,
    output: PathLike,
    *,
    guideline: str = "lung-rads",
    patients: PathLike | None = None,
    verdicts: VerdictsChoice = None,
    fp_per_scan: float | None = None,
    model: PathLike | None = None,
    dicom_sr: bool = False,
    workers: int | None = 1,
    scheduler: str | None = None,
    engine: Engine | None = None,
) -> Report:
    """Follow each patient's nodules through a run's exams, and write the report into `output`.

    `guideline` is `lung-rads`, `fleischner` or `bts`. The table `patients` gives the scans'
    patients and dates, and wins over their headers. `verdicts` is a file or a folder, by default
    the run's own, or False for none. `fp_per_scan` sets another threshold than the run's. `model`
    is the one that made the run, if not the bundled one. With None for `workers`, a larger cohort
    gets a process for each core. An `engine` takes the place of `workers` and `scheduler`, and its
    model is the default. A second call does only the patients for whom something has changed.
    An earlier report in `output` stays as it is until the new one is complete.
    """
    guideline_named(guideline)
    folder, opened = Path(output), open_run(run)
    if opened.region != "lung" and opened.task != "lung-nodule":
        raise InputError(
            f"{run}: is a run of the task {opened.task}, and a report is for lung nodules."
        )
    layout.refuse_inside_run(folder)
    model_path = (engine.model if engine else None) if model is None else Path(model).absolute()
    point, measurer = _threshold(opened, fp_per_scan), load_model(model_path, device="cpu")
    place, attempt = opened.folder.absolute(), secrets.token_hex(8)
    setup = ReportSetup(place, opened.model, guideline, point, model_path, dicom_sr, attempt)
    judged = checked_verdicts(opened, verdicts)
    remembered = layout.stored_exams(folder)
    cohort = run_patients(opened, patients, remembered=remembered)
    jobs = list(_jobs(setup, cohort, judged))
    asked = [code_key(), measurer.hash, guideline, repr(point), dicom_sr]
    keys = {job: content_key(asked, _question(job, opened)) for job in jobs}

    names = [
        n
        for job in jobs
        for n in (
            job.page,
            layout.earlier_page(job.page),
            *(name for each in job.dicom_files.values() for name in each.values()),
        )
    ]
    with layout.claimed(folder, [*layout.SUMMARIES, *names]) as claim:
        earlier = layout.stored(folder)
        answers = partial(_answers, engine, workers, scheduler)
        stored = _outcomes(folder, opened, keys, earlier, answers)
        outcomes = [outcome for _, outcome in stored]
        exams = [row for outcome in outcomes for row in outcome.exams]
        nodules = [row for outcome in outcomes for row in outcome.nodules]
        cohort_standing = standings(exams, nodules)
        summary = [each.row() for each in cohort_standing]
        warnings = (*map(str, cohort.notes), *(w for each in outcomes for w in each.warnings))
        pages = {job.patient.id: job.page for job in jobs}
        index = index_page(cohort_standing, pages, setup, judged, cohort.notes)
        summaries = {
            layout.PATIENTS: _csv(summary, PATIENT_COLUMNS),
            layout.EXAMS: _csv(exams, EXAM_COLUMNS),
            layout.NODULES: _csv(nodules, NODULE_COLUMNS),
            layout.INDEX: index.encode(),
            layout.METHODS: methods_text(opened, setup, measurer.id, judged, exams).encode(),
        }
        digests = {n: layout.write_pending(folder, n, data) for n, data in summaries.items()}
        digests |= {n: digest for outcome in outcomes for n, digest in outcome.digests.items()}
        replace_report(claim, digests, place)
        layout.drop_others(folder, {key for key, _ in stored})
    problems = tuple(problem for outcome in outcomes for problem in outcome.problems)
    paths = {name: folder / page for name, page in pages.items()}
    return Report(folder, exams, nodules, paths, warnings, problems, summary)


def _threshold(run: Run, fp_per_scan: float | None) -> Threshold:
    if fp_per_scan is None:
        return run.operating_point
    return operating_point(run.operating_points, fp_per_scan)  # type: ignore[arg-type, return-value]


def _jobs(setup: ReportSetup, cohort: Cohort, verdicts: Verdicts | None) -> Iterator[PatientJob]:
    ids = list(cohort.persons)
    stems = dict(zip(ids, file_stems(ids), strict=True))
    pages = file_stems([patient.id for patient in cohort.patients])
    for patient, page in zip(cohort.patients, pages, strict=True):
        own = [scan.source.id for exam in patient.exams for scan in exam.scans]
        yield PatientJob(
            setup,
            patient,
            {scan_id: cohort.persons[scan_id] for scan_id in own},
            verdicts and verdicts.only(own),
            f"{layout.PAGES}/{page}.html",
            {n: layout.dicom_files(stems[n]) for n in own if setup.dicom_sr},
        )


def _question(job: PatientJob, run: Run) -> list[object]:
    """All that one patient's result depends on. A result's name covers its scan and its model."""
    results = [
        run.result_name(scan_id) if run.has_result(scan_id) else repr(run.scans.get(scan_id))
        for scan_id in job.persons
    ]
    verdicts = job.verdicts and job.verdicts.by_scan
    return [results, repr((job.patient, job.persons, verdicts, job.page, job.dicom_files))]


def _answers(
    engine: Engine | None, workers: int | None, scheduler: str | None, jobs: list[PatientJob]
) -> Answers:
    if workers is None and (len(jobs) < FEWEST_SHARED or thread_count() == 1):
        workers = 1
    if engine is None and workers == 1 and scheduler is None:
        yield from map_jobs(report_patient, jobs)
        return
    with ExitStack() as own:
        engine = engine or own.enter_context(Engine(workers=workers, scheduler=scheduler))
        # By the id of a scan, as in a run, so that a service's log names no patient.
        yield from engine.workers.map(report_patient, jobs, lambda job: next(iter(job.persons)))


def _outcomes(
    folder: Path,
    run: Run,
    keys: dict[PatientJob, str],
    earlier: Mapping[str, PatientResult],
    answers: Callable[[list[PatientJob]], Answers],
) -> list[tuple[str, PatientResult]]:
    """Each job's result, with the key that it is stored under. Only this process writes.

    A result with problems gets a key that no question has, so that its patient is tried again.
    """
    usable = {key: result for key, result in earlier.items() if not result.is_degraded}
    done = {job: (key, usable[key]) for job, key in keys.items() if key in usable}
    if done:
        log.info("%d of %d patients are kept from the earlier report.", len(done), len(keys))
    by_scan = {row["seriesuid"]: result for result in earlier.values() for row in result.exams}
    for job, answer in answers([job for job in keys if job not in done]):
        if isinstance(answer, Exception):
            answer = _failure(job, run, answer)
        known = [by_scan[scan_id] for scan_id in job.persons if scan_id in by_scan]
        if known and (answer.is_degraded or _has_lost_a_scan(job, known)):
            answer = with_earlier(job, answer, max(known, key=known.count), folder)
        key = keys[job] + "-unfinished" * bool(answer.problems)
        if answer.is_degraded and not known:
            key = ""
        done[job] = key, layout.store(folder, key, answer)
        log.info("[%d/%d] %s", len(done), len(keys), ascii(job.patient.id)[1:-1])
        for problem in answer.problems:
            log.error("error: %s", problem)
    return [done[job] for job in keys]


def _has_lost_a_scan(job: PatientJob, known: Sequence[PatientResult]) -> bool:
    """Whether one that once had a result has gone. A later run then lists it as failed."""
    rows = (row for result in known for row in result.exams)
    examined = {row["seriesuid"] for row in rows if row["status"] in ("ok", "limited")}
    return any(s.is_gone and s.source.id in examined for e in job.patient.exams for s in e.scans)


def _failure(job: PatientJob, run: Run, error: Exception) -> PatientResult:
    log.debug("The report of a patient failed.", exc_info=error)
    cause = str(error) if isinstance(error, CtsieveError) else f"{type(error).__name__}: {error}"
    # Messages may name paths, and paths may name patients.
    failed = without_nodules(job, run, "see the command's error message.")
    return replace(failed, problems=(f"patient {job.patient.id!r}: {cause}",))


def _csv(rows: Sequence[Row], columns: Sequence[str]) -> bytes:
    return csv_bytes(Table.of(columns, ([row[name] for name in columns] for row in rows)))
