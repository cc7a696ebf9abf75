"""Assemble `report.html` from the scans' reviews."""

from __future__ import annotations

import json
import logging
import re
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from math import isclose
from pathlib import Path
from typing import Any, Literal, Protocol

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ctsieve.core.errors import InputError
from ctsieve.reports.review.stored import BEST_FEW, LEVEL_HU, read_review
from ctsieve.store.atomic import atomic_write
from ctsieve.store.keys import content_key
from ctsieve.version import __version__

logger = logging.getLogger(__name__)

PAGE = Path(__file__).parent / "page"
SCRIPTS = ("dom", "pictures", "views", "verdicts", "lists", "app")
DATA_FOLDER = "report_data"
DATA_NAME = re.compile(r"scan-[0-9a-f]{20}\.js")
ONE_FILE_BYTES = 48 * 2**20  # of pictures; a browser opens this in about a second


class OperatingPoint(Protocol):
    @property
    def fp_per_scan(self) -> float: ...
    @property
    def threshold(self) -> float: ...
    @property
    def extrapolated(self) -> bool: ...


@dataclass(frozen=True)
class ReportEntry:
    """One scan of a run. `review` is the file that holds what `scan_review` made of it."""

    id: str
    status: Literal["ok", "limited", "failed"]
    reasons: Sequence[str] = ()
    review: Path | None = None
    key: str = ""  # `Run.scan_key`; a failed scan has none


def write_report(
    folder: Path,
    entries: Sequence[ReportEntry],
    *,
    run_key: str,
    operating_points: Sequence[OperatingPoint],
    fp_per_scan: float,
    task: str,
    one_file_bytes: int = ONE_FILE_BYTES,
) -> Path:
    """Write `report.html` in a folder and return its path.

    Beyond `one_file_bytes`, each scan's pictures go in a file under `report_data/`, which the page
    loads when the scan is opened. The browser keeps verdicts under `run_key`.
    """
    reviews = [entry.review for entry in entries if entry.review and entry.review.is_file()]
    one_file = sum(path.stat().st_size for path in reviews) <= one_file_bytes
    scans, inline = [], {}
    for entry in entries:
        scan = _scan(entry)
        if pictures := scan.pop("pictures", None):
            text = json.dumps(pictures, separators=(",", ":"))
            scan["pictures"] = f"scan-{content_key(text)}"
            if one_file:
                inline[scan["pictures"]] = pictures
            else:
                _write_pictures(folder / DATA_FOLDER, scan["pictures"], text)
        scans.append(scan)
    run = {
        "key": run_key,
        "task": task,
        "stops": _stops(operating_points, fp_per_scan),
        "bestFew": BEST_FEW,
        "levelHu": LEVEL_HU.round(1).tolist(),
        "dataFolder": None if one_file else DATA_FOLDER,
        "scans": sorted(scans, key=_urgency),
    }
    with atomic_write(folder / "report.html") as temporary:
        temporary.write_text(_page(run, inline), encoding="utf-8", newline="\n")
    kept = set() if one_file else {scan.get("pictures") for scan in scans}
    _remove_stale(folder / DATA_FOLDER, kept)
    return folder / "report.html"


def _scan(entry: ReportEntry) -> dict[str, Any]:
    scan: dict[str, Any] = {"id": entry.id, "status": entry.status, "findings": []}
    reasons = list(entry.reasons)
    try:
        if entry.review is not None:
            scan |= read_review(entry.review)
        elif entry.status != "failed":
            raise InputError("Its pictures are missing. Detect in it again.")
    except InputError as error:
        logger.warning("%s: %s", entry.id, error)
        scan["status"] = "failed"
        reasons.append(f"The page cannot show this scan; findings.csv has its results. {error}")
    scan["reasons"] = list(dict.fromkeys([*reasons, *scan.pop("limits", ())]))
    if scan["reasons"] and scan["status"] == "ok":
        scan["status"] = "limited"
    return scan


def _urgency(scan: dict[str, Any]) -> tuple[bool, float]:
    """Failed scans first, lest they be overlooked; then by the most suspicious finding."""
    best = max((finding["probability"] for finding in scan["findings"]), default=0.0)
    return scan["status"] != "failed", -best


def _stops(points: Sequence[OperatingPoint], fp_per_scan: float) -> list[dict[str, Any]]:
    """The slider's stops. The run's own has no threshold: it shows what findings.csv flags."""
    others = [point for point in points if not isclose(point.fp_per_scan, fp_per_scan)]
    stops: list[dict[str, Any]] = [
        {"rate": p.fp_per_scan, "threshold": p.threshold, "extrapolated": bool(p.extrapolated)}
        for p in others
    ]
    below = [point for point in points if point.fp_per_scan <= fp_per_scan]
    above = [point for point in points if point.fp_per_scan >= fp_per_scan]
    supported = bool(below and above) and not (
        max(below, key=lambda point: point.fp_per_scan).extrapolated
        or min(above, key=lambda point: point.fp_per_scan).extrapolated
    )
    stops.append({"rate": fp_per_scan, "threshold": None, "extrapolated": not supported})
    return sorted(stops, key=lambda stop: stop["rate"])


def _page(run: dict[str, Any], inline: dict[str, Any]) -> str:
    script = "\n".join((PAGE / f"{name}.js").read_text(encoding="utf-8") for name in SCRIPTS)
    style = (PAGE / "style.css").read_text(encoding="utf-8")
    beside = " file: 'self'" if run["dataFolder"] else ""
    policy = (
        f"default-src 'none'; script-src {_hash_source(script)}{beside}; "
        f"style-src {_hash_source(style)}; img-src data:; base-uri 'none'; form-action 'none'"
    )
    environment = Environment(
        loader=FileSystemLoader(PAGE), autoescape=True, undefined=StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("report.html").render(
        run=run, inline=inline, script=script, style=style, policy=policy, version=__version__
    )


def _hash_source(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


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
