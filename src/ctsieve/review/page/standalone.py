"""Assemble `report.html` from the scans' reviews."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ctsieve.core.model_id import ModelId
from ctsieve.review.page.template import (
    ASSETS,
    PageOperatingPoint,
    ReportEntry,
    described_run,
    described_scan,
    page_text,
)
from ctsieve.store.atomic import atomic_write
from ctsieve.store.keys import content_key

DATA_FOLDER = "report_data"
DATA_NAME = re.compile(r"scan-[0-9a-f]{20}\.js")
ONE_FILE_BYTES = 48 * 2**20  # of pictures; a browser opens this in about a second


def write_report(
    folder: Path,
    entries: Sequence[ReportEntry],
    *,
    run_key: str,
    operating_points: Sequence[PageOperatingPoint],
    fp_per_scan: float,
    task: str,
    model: ModelId,
    one_file_bytes: int = ONE_FILE_BYTES,
    when_written: Callable[[], None] = lambda: None,
) -> Path:
    """Write `report.html` in a folder and return its path.

    Beyond `one_file_bytes`, each scan's pictures go in a file under `report_data/`, which the page
    loads when the scan is opened. The browser keeps verdicts under `run_key`. `when_written` is
    called just before the page takes the place of an earlier one.
    """
    reviews = [entry.review for entry in entries if entry.review and entry.review.is_file()]
    one_file = sum(path.stat().st_size for path in reviews) <= one_file_bytes
    scans, inline = [], {}
    for entry in entries:
        scan = described_scan(entry, pictures=True)
        scan.pop("description", None)  # people type names there, and this page is passed on
        if pictures := scan.pop("pictures", None):
            text = json.dumps(pictures, separators=(",", ":"))
            scan["pictures"] = f"scan-{content_key(text)}"
            if one_file:
                inline[scan["pictures"]] = pictures
            else:
                _write_pictures(folder / DATA_FOLDER, scan["pictures"], text)
        scans.append(scan)
    run = described_run(scans, task, operating_points, fp_per_scan, model)
    run |= {"key": run_key, "dataFolder": None if one_file else DATA_FOLDER}
    with atomic_write(folder / "report.html") as temporary:
        temporary.write_text(
            page_text(run, [ASSETS / "standalone.js"], inline), encoding="utf-8", newline="\n"
        )
        when_written()
    kept = set() if one_file else {scan.get("pictures") for scan in scans}
    _remove_stale(folder / DATA_FOLDER, kept)
    return folder / "report.html"


def _write_pictures(folder: Path, name: str, text: str) -> None:
    """A script, since a page opened from disk may not fetch. Its name is its content's hash."""
    path = folder / f"{name}.js"
    if not path.is_file():
        with atomic_write(path) as temporary:
            temporary.write_text(f'receivePictures("{name}",{text});\n', encoding="ascii")


def _remove_stale(folder: Path, kept: set[Any]) -> None:
    ours = [path for path in folder.glob("scan-*.js") if DATA_NAME.fullmatch(path.name)]
    for path in ours:
        if path.stem not in kept:
            path.unlink()
    if ours and not any(folder.iterdir()):
        folder.rmdir()
