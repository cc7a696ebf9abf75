"""Names for what a training learns from, which change whenever that does."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from pathlib import Path

from ctsieve.core.dataset import Case
from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Scan
from ctsieve.datasets.crops import Crop
from ctsieve.io.scans import source_files
from ctsieve.store.file_states import file_states
from ctsieve.store.keys import content_key, files_key
from ctsieve.store.records import TRAINING

SETTLED_NS = 3e9  # a clock may tick so slowly that a second change leaves the same times


def scan_key(case: Case, notes: Path) -> str:
    """Of a case's voxels and geometry."""
    if isinstance(case.source, Scan):
        return content_key(case.source.hu, case.source.affine)
    return content_key(_files_key(source_files(case.source), notes), case.source.series_uid)


def case_key(case: Case, of_scan: str) -> str:
    """Of all that training learns from a case, given its `scan_key`."""
    marks = list(map(marks_key, (case.lesions, case.excluded, case.rejected, case.candidates)))
    kind = case.fully_annotated, case.sub_volume
    return content_key(of_scan, marks, case.id, case.patient_id, kind)


def marks_key(marks: Marks | None) -> str:
    """Of one scan's marks."""
    if marks is None:
        return ""
    return content_key(marks.centres_mm, marks.diameters_mm, marks.probabilities, {**marks.columns})


def crops_key(crops: Sequence[Crop], notes: Path) -> str:
    rows = [
        (c.patient_id, c.scan_id, c.split, c.centre_mm, c.diameter_mm, dict(c.columns))
        for c in crops
    ]
    return content_key(rows, _files_key([p for c in crops for p in (c.image, c.mask)], notes))


def _files_key(paths: Sequence[Path], notes: Path) -> str:
    """Of the files' bytes, which are read again only if the files have been touched.

    A program can set a file's time of writing back, but not that of its last change. Windows does
    not give the latter, so nothing is noted there.
    """
    states = file_states(paths)
    places = [(str(path.absolute()), path.stat().st_ino) for path in paths if path.exists()]
    note = notes / f"files-{content_key(places, states)}.json"
    if noted := TRAINING.read(note):
        return str(noted["key"])
    is_settled = all(time.time_ns() - changed > SETTLED_NS for _, _, changed in states)
    try:
        key = files_key(paths)
    except OSError as error:
        raise InputError(f"{error.filename or paths[0]}: {error.strerror}.") from error
    if paths and is_settled and os.name == "posix" and file_states(paths) == states:
        TRAINING.write(note, {"key": key})
    return key
