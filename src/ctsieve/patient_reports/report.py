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
from ctsieve.batch.record import ScanEntry
from ctsieve.batch.run import Run, open_run
from ctsieve.core.errors import CtsieveError, InputError
from ctsieve.io.tables import Table, write_table
from ctsieve.model.detector import load_model
from ctsieve.patient_reports import folder as layout
from ctsieve.patient_reports.cohort import Cohort, run_patients
from ctsieve.patient_reports.job import PatientJob, PatientResult, ReportSetup, Row
from ctsieve.patient_reports.pages.writing import index_page
from ctsieve.patient_reports.rows import EXAM_COLUMNS, NODULE_COLUMNS
from ctsieve.patient_reports.work import report_patient, without_nodules
from ctsieve.patients.guidelines import guideline_named
from ctsieve.store.atomic import atomic_write
from ctsieve.store.keys import code_key, content_key
from ctsieve.verdicts import Verdicts
from ctsieve.verdicts.runs import chosen_verdicts, reviewed_findings
from ctsieve.workers.executor import map_jobs
from ctsieve.workers.threads import thread_count

log = logging.getLogger(__name__)

FEWEST_SHARED = 6  # patients; with fewer, starting processes costs more time than they save

PathLike = str | os.PathLike[str]
Answers = Iterator[tuple[PatientJob, PatientResult | Exception]]


@dataclass(frozen=True)
class Report:
    """`exams` and `nodules` are the tables' rows, as dicts with None for a blank cell.

    `pages` has each patient's page. `warnings` says which exams could not be joined or compared,
    and `problems` what could not be read or written.
    """

    folder: Path
    exams: list[Row]
    nodules: list[Row]
    pages: dict[str, Path]
    warnings: tuple[str, ...]
    problems: tuple[str, ...]


def report(
    run: PathLike,
    output: PathLike,
    *,
    guideline: str = "lung-rads",
    patients: PathLike | None = None,
    verdicts: PathLike | None = None,
    model: PathLike | None = None,
    dicom_sr: bool = False,
    workers: int | None = 1,
    scheduler: str | None = None,
    engine: Engine | None = None,
) -> Report:
    """Follow each patient's nodules through a run's exams, and write the report into `output`.

    `guideline` is `lung-rads` or `fleischner`. The table `patients` gives the scans' patients and
    dates, and wins over their headers. `model` is the one that made the run, if not the bundled
    one. With None for `workers`, a larger cohort gets a process for each core. An `engine` takes
    the place of `workers` and `scheduler`, and its model is the default. A second call does only
    the patients for whom something has changed.
    """
    rules, folder, opened = guideline_named(guideline), Path(output), open_run(run)
    if opened.region != "lung" and opened.task != "lung-nodule":
        raise InputError(
            f"{run}: is a run of the task {opened.task}, and a report is for lung nodules."
        )
    layout.refuse_inside_run(folder)
    model_path = (engine.model if engine else None) if model is None else Path(model).absolute()
    setup = ReportSetup(
        opened.folder.absolute(),
        opened.model,
        guideline,
        model_path,
        dicom_sr,
        secrets.token_hex(8),
    )
    asked = [code_key(), load_model(model_path, device="cpu").hash, guideline, dicom_sr]
    judged = None if verdicts is None else chosen_verdicts(opened, verdicts)
    for scan_id in judged.by_scan.keys() & set(opened.scan_ids) if judged else ():
        reviewed_findings(opened, scan_id, judged)  # refuses verdicts on another scan of that id
    entries = opened.scans
    jobs = list(_jobs(setup, run_patients(opened, patients), judged))
    keys = {job: content_key(asked, _question(job, opened, entries)) for job in jobs}

    tables = [layout.EXAMS, layout.NODULES, layout.INDEX]
    names = [name for job in jobs for name in (job.page, *job.dicom_files.values())]
    with layout.claimed(folder, [*tables, *names]) as claim:
        outcomes = _outcomes(folder, keys, entries, partial(_answers, engine, workers, scheduler))
        exams = [row for outcome in outcomes for row in outcome.exams]
        nodules = [row for outcome in outcomes for row in outcome.nodules]
        _write(exams, EXAM_COLUMNS, folder / layout.EXAMS)
        _write(nodules, NODULE_COLUMNS, folder / layout.NODULES)
        pages = {job.patient.id: job.page for job in jobs}
        with atomic_write(folder / layout.INDEX) as temporary:
            temporary.write_text(
                index_page(exams, nodules, pages, rules, opened.model), encoding="utf-8"
            )
        written = [name for outcome in outcomes for name in outcome.files]
        layout.drop_others(claim, [*tables, *written], set(keys.values()))
    problems = tuple(problem for outcome in outcomes for problem in outcome.problems)
    paths = {name: folder / page for name, page in pages.items()}
    return Report(folder, exams, nodules, paths, tuple(_warnings(jobs, outcomes)), problems)


def _warnings(jobs: Sequence[PatientJob], outcomes: Sequence[PatientResult]) -> Iterator[str]:
    if alone := [job.patient.exams[0].scan_id for job in jobs if not job.patient.named]:
        yield (
            f"{len(alone)} scan(s) have no patient id and stand alone, such as {alone[0]}. Give "
            "their patients and dates with --patients."
        )
    for outcome in outcomes:
        yield from outcome.warnings


def _jobs(setup: ReportSetup, cohort: Cohort, verdicts: Verdicts | None) -> Iterator[PatientJob]:
    ids = list(cohort.persons)
    stems = dict(zip(ids, file_stems(ids), strict=True))
    pages = file_stems([patient.id for patient in cohort.patients])
    for patient, page in zip(cohort.patients, pages, strict=True):
        own = [scan.source.id for exam in patient.exams for scan in exam.scans]
        rows = {n: verdicts.by_scan[n] for n in own if verdicts and n in verdicts.by_scan}
        yield PatientJob(
            setup,
            patient,
            {scan_id: cohort.persons[scan_id] for scan_id in own},
            Verdicts(verdicts.name, rows) if verdicts and rows else None,
            f"{layout.PAGES}/{page}.html",
            {n: f"{layout.DICOM}/{stems[n]}.sr.dcm" for n in own if setup.dicom_sr},
        )


def _question(job: PatientJob, run: Run, entries: Mapping[str, ScanEntry]) -> list[object]:
    """All that one patient's result depends on. A result's name covers its scan and its model."""
    results = [
        run.result_name(scan_id) if run.has_result(scan_id) else repr(entries[scan_id])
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
    keys: dict[PatientJob, str],
    entries: Mapping[str, ScanEntry],
    answers: Callable[[list[PatientJob]], Answers],
) -> list[PatientResult]:
    """In the order of the jobs. Only this process writes, so only it needs the lock."""
    done = {job: kept for job, key in keys.items() if (kept := layout.stored(folder, key))}
    if done:
        log.info("%d of %d patients are kept from the earlier report.", len(done), len(keys))
    for job, answer in answers([job for job in keys if job not in done]):
        if isinstance(answer, Exception):
            log.debug("The report of a patient failed.", exc_info=answer)
            ours = isinstance(answer, CtsieveError)
            cause = str(answer) if ours else f"{type(answer).__name__}: {answer}"
            # Messages may name paths, and paths may name patients.
            failed = without_nodules(job, entries, "see the command's error message.")
            answer = replace(failed, problems=(f"patient {job.patient.id!r}: {cause}",))
        layout.store(folder, keys[job], answer)
        done[job] = replace(answer, files=dict.fromkeys(answer.files, b""))
        log.info("[%d/%d] %s", len(done), len(keys), ascii(job.patient.id)[1:-1])
        for problem in answer.problems:
            log.error("error: %s", problem)
    return [done[job] for job in keys]


def _write(rows: Sequence[Row], columns: Sequence[str], path: Path) -> None:
    write_table(Table.of(columns, ([row[name] for name in columns] for row in rows)), path)
