"""The layout of a report's folder, and the results that it keeps for resuming."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from ctsieve.batch.run import is_run
from ctsieve.core.errors import InputError
from ctsieve.patient_reports.job import PatientResult
from ctsieve.store.atomic import atomic_write
from ctsieve.store.folders import OwnedFolder
from ctsieve.store.keys import sha256
from ctsieve.store.records import REPORT

EXAMS, NODULES, INDEX = "exams.csv", "nodules.csv", "index.html"
PAGES, DICOM, WORK = "patients", "dicom-sr", "report-work"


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
    folder = OwnedFolder(path, REPORT, "report", f"{WORK}/claim.json", f"{WORK}/lock")
    folder.refuse_foreign(names)
    with folder.held():
        folder.claim(names)
        yield folder


def stored(folder: Path, key: str) -> PatientResult | None:
    """The patient's rows, if they were made for this very question and their files are whole.

    The files are only named.
    """
    record = REPORT.read(_record(folder, key))
    if record is None:
        return None
    files = {folder / name: digest for name, digest in record["files"].items()}
    whole = all(path.is_file() and sha256(path) == digest for path, digest in files.items())
    if not whole:
        return None
    named = dict.fromkeys(record["files"], b"")
    warnings = tuple(record.get("warnings", ()))
    return PatientResult(record["exams"], record["nodules"], named, warnings=warnings)


def store(folder: Path, key: str, outcome: PatientResult) -> None:
    for name, data in outcome.files.items():
        with atomic_write(folder / name) as temporary:
            temporary.write_bytes(data)
    if not outcome.problems:
        files = {name: sha256(folder / name) for name in outcome.files}
        record = {"exams": outcome.exams, "nodules": outcome.nodules, "files": files}
        REPORT.write(_record(folder, key), record | {"warnings": outcome.warnings})


def drop_others(folder: OwnedFolder, names: Collection[str], keys: Collection[str]) -> None:
    """A page of an earlier report must not pass for one of this, nor keep a patient's id."""
    for name in folder.files() - set(names):
        (folder.path / name).unlink(missing_ok=True)
    folder.claim((), files=sorted(names))
    for path in list(_record(folder.path, "").parent.glob("*.json")):
        if path.stem not in keys:
            path.unlink()


def _record(folder: Path, key: str) -> Path:
    return folder / WORK / "results" / f"{key}.json"
