"""The layout of a report's folder, and the results that it keeps for resuming."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from ctsieve.batch.run import is_run
from ctsieve.core.errors import InputError
from ctsieve.patient_reports.job import PatientResult
from ctsieve.patient_reports.rows import from_version_1
from ctsieve.store.atomic import atomic_write
from ctsieve.store.folders import OwnedFolder
from ctsieve.store.keys import sha256
from ctsieve.store.records import REPORT

EXAMS, NODULES, INDEX = "exams.csv", "nodules.csv", "index.html"
PATIENTS, METHODS = "patients.csv", "methods.txt"
PAGES, EARLIER, WORK = "patients", "earlier", "report-work"


def refuse_inside_run(path: Path) -> None:
    place = path.resolve()
    if run := next(filter(is_run, (place, *place.parents)), None):
        raise InputError(
            f"{path}: lies in the run {run}. A report names patients, and a run is meant to be "
            "passed on. Give a folder outside it."
        )


@contextmanager
def claimed(path: Path, names: Collection[str], run: Path) -> Iterator[OwnedFolder]:
    """Be the only writer of these files."""
    folder = _owned(path)
    folder.refuse_foreign(names)
    with folder.held():
        folder.claim(names, **REPORT.stamp, run=os.path.relpath(run.resolve(), path.resolve()))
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
    paths = sorted(_record(folder, "").parent.glob("*.json"), key=lambda path: path.stat().st_mtime)
    results = {}
    for path in paths:
        if (record := REPORT.read(path)) is None:
            continue
        exams, nodules = record["exams"], record["nodules"]
        if record["format_version"] == 1:
            exams, nodules = from_version_1(exams, nodules)
        whole = {
            name: b""
            for name, digest in record["files"].items()
            if (folder / name).is_file() and sha256(folder / name) == digest
        }
        warnings, lacks = tuple(record.get("warnings", ())), len(whole) < len(record["files"])
        results[path.stem] = PatientResult(exams, nodules, whole, (), warnings, lacks)
    return results


def store(folder: Path, key: str, outcome: PatientResult) -> None:
    """A file without content is one that is there already. Without a key, no rows are kept."""
    for name, data in outcome.files.items():
        if data:
            with atomic_write(folder / name) as temporary:
                temporary.write_bytes(data)
    record = {"exams": outcome.exams, "nodules": outcome.nodules, "warnings": outcome.warnings}
    files = {name: sha256(folder / name) for name in outcome.files}
    if key:
        REPORT.write(_record(folder, key), record | {"files": files})


def drop_others(folder: OwnedFolder, names: Collection[str], keys: Collection[str]) -> None:
    """A page of an earlier report must not pass for one of this, nor keep a patient's id."""
    for name in folder.files() - set(names):
        (folder.path / name).unlink(missing_ok=True)
    folder.claim((), files=sorted(names))
    for path in list(_record(folder.path, "").parent.glob("*.json")):
        if path.stem not in keys:
            path.unlink()


def _owned(path: Path) -> OwnedFolder:
    return OwnedFolder(path, REPORT, "report", f"{WORK}/claim.json", f"{WORK}/lock")


def _record(folder: Path, key: str) -> Path:
    return folder / WORK / "results" / f"{key}.json"
