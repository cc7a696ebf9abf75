"""The layout of a report's folder, and the results that it keeps for resuming."""

from __future__ import annotations

import hashlib
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ctsieve.batch.run import is_run
from ctsieve.core.errors import InputError
from ctsieve.patient_reports.job import PatientResult, Row
from ctsieve.patient_reports.rows import from_version_1
from ctsieve.store.atomic import atomic_write
from ctsieve.store.folders import OwnedFolder
from ctsieve.store.keys import content_key, sha256
from ctsieve.store.records import REPORT

EXAMS, NODULES, INDEX = "exams.csv", "nodules.csv", "index.html"
PATIENTS, METHODS = "patients.csv", "methods.txt"
PAGES, EARLIER, WORK = "patients", "earlier", "report-work"
SUMMARIES = (METHODS, NODULES, EXAMS, PATIENTS, INDEX)

_PENDING = f"{WORK}/pending"


def refuse_inside_run(path: Path) -> None:
    place = path.resolve()
    if run := next(filter(is_run, (place, *place.parents)), None):
        raise InputError(
            f"{path}: lies in the run {run}. A report names patients, and a run is meant to be "
            "passed on. Give a folder outside it."
        )


@contextmanager
def claimed(path: Path, names: Collection[str]) -> Iterator[OwnedFolder]:
    """Be the only writer of these files."""
    folder = _owned(path)
    folder.refuse_foreign(names)
    with folder.held():
        yield folder


def run_of(path: Path) -> Path | None:
    """Where the report's run lay. A report holds no absolute path, and in version 1 none at all."""
    relative = _owned(path).recorded().get("run")
    return (path.resolve() / relative).resolve() if relative else None


def dicom_files(stem: str) -> dict[str, str]:
    """By format. The SEG has the SR's tracking UIDs, which one from `export` cannot know."""
    return {kind: f"dicom-{kind}/{stem}.{kind}.dcm" for kind in ("sr", "seg")}


def earlier_page(page: str) -> str:
    """Where a page goes when one without pictures has to take its place."""
    return f"{EARLIER}/{Path(page).name}"


def stored(folder: Path) -> dict[str, PatientResult]:
    """Each patient's result by its key, the newest last. Its files are only named.

    A file that has been damaged or removed is left out, and the result then `is_degraded`.
    """
    results = {}
    for key, record in _records(folder):
        whole = {n: digest for n, digest in record["files"].items() if located(folder, n, digest)}
        warnings, lacks = tuple(record.get("warnings", ())), len(whole) < len(record["files"])
        files = dict.fromkeys(whole, b"")
        rows = record["exams"], record["nodules"]
        results[key] = PatientResult(*rows, files, (), warnings, lacks, whole)
    return results


def stored_exams(folder: Path) -> dict[str, Row]:
    """Each scan's newest row of exams.csv."""
    return {row["seriesuid"]: row for _, record in _records(folder) for row in record["exams"]}


def pending(folder: Path, name: str, digest: str) -> Path:
    """Where a file lies while it is not part of the report that the folder shows."""
    return folder / _PENDING / content_key(name, digest)


def located(folder: Path, name: str, digest: str) -> Path | None:
    """The file with this content, whether it is shown or pending."""
    places = folder / name, pending(folder, name, digest)
    return next((path for path in places if path.is_file() and sha256(path) == digest), None)


def write_pending(folder: Path, name: str, data: bytes) -> str:
    """Gives the file's digest."""
    digest = hashlib.sha256(data).hexdigest()
    with atomic_write(pending(folder, name, digest)) as temporary:
        temporary.write_bytes(data)
    return digest


def store(folder: Path, key: str, outcome: PatientResult) -> PatientResult:
    """The result as it is stored, with its new files pending. Without a key, no rows are kept."""
    digests = {
        name: write_pending(folder, name, data) if data else outcome.digests[name]
        for name, data in outcome.files.items()
    }
    record = {"exams": outcome.exams, "nodules": outcome.nodules, "warnings": outcome.warnings}
    if key:
        REPORT.write(_record(folder, key), record | {"files": digests})
    return replace(outcome, files=dict.fromkeys(digests, b""), digests=digests)


def drop_others(folder: Path, keys: Collection[str]) -> None:
    """Once a report is in place, nothing of an earlier one may keep a patient's id."""
    for path in list(_record(folder, "").parent.glob("*.json")):
        if path.stem not in keys:
            path.unlink()
    shutil.rmtree(folder / _PENDING)


def _owned(path: Path) -> OwnedFolder:
    return OwnedFolder(path, REPORT, "report", f"{WORK}/claim.json", f"{WORK}/lock")


def _records(folder: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each with its key, the newest last, and in the present version."""
    paths = sorted(_record(folder, "").parent.glob("*.json"), key=lambda path: path.stat().st_mtime)
    for path in paths:
        if (record := REPORT.read(path)) is None:
            continue
        if record["format_version"] == 1:
            record["exams"], record["nodules"] = from_version_1(record["exams"], record["nodules"])
        yield path.stem, record


def _record(folder: Path, key: str) -> Path:
    return folder / WORK / "results" / f"{key}.json"
