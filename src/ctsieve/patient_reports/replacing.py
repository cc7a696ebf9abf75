"""Put a finished report in the place of an earlier one, so that the two never show together.

The new files wait in the working folder until all are written. Then the earlier ones move there,
the index first, and the new ones move out, the index last. No file is deleted before the end, so
the next call finds every stored result whole, wherever this one stopped.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path

from ctsieve.patient_reports import folder as layout
from ctsieve.store.folders import OwnedFolder
from ctsieve.store.keys import sha256
from ctsieve.store.records import REPORT


def replace_report(claim: OwnedFolder, digests: Mapping[str, str], run: Path) -> None:
    """`digests` names every file of the new report. Each is pending, or in its place already."""
    folder = claim.path
    claim.refuse_foreign(digests)
    present = {n: sha256(folder / n) for n in claim.files() if (folder / n).is_file()}
    kept = {n for n in present if present[n] == digests.get(n) and n not in layout.SUMMARIES}
    with ExitStack() as undo:  # on Windows, a table that is open in a spreadsheet cannot be moved
        for name in reversed(_in_order(present.keys() - kept)):
            aside = layout.pending(folder, name, present[name])
            _move(folder / name, aside)
            undo.callback(_move, aside, folder / name)
        undo.pop_all()
    relative = os.path.relpath(run.resolve(), folder.resolve())
    claim.claim((), **REPORT.stamp, files=sorted(digests), run=relative)
    for name in _in_order(digests.keys() - kept):
        _move(layout.pending(folder, name, digests[name]), folder / name)


def _in_order(names: Collection[str]) -> list[str]:
    """The patients' files, and then those that speak for them all."""
    return [*sorted(set(names) - {*layout.SUMMARIES}), *(n for n in layout.SUMMARIES if n in names)]


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, target)  # a folder of pages may be a link to another disk
