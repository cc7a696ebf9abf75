"""The review page that `report.html` and the server share: its data, scripts and policy."""

from __future__ import annotations

import logging
from base64 import b64encode
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from math import isclose
from pathlib import Path
from typing import Any, Literal, Protocol

from ctsieve.core.errors import InputError
from ctsieve.core.model_id import ModelId
from ctsieve.measure.columns import MEASURED_NUMBERS, MEASURED_WORDS
from ctsieve.review.page.stored import BEST_FEW, LEVEL_HU, read_review
from ctsieve.store.records import VERDICTS
from ctsieve.verdicts import agreement, answers, checks, places, rows
from ctsieve.version import __version__

logger = logging.getLogger(__name__)

ASSETS = Path(__file__).parent / "assets"
SHARED_SCRIPTS = (
    *("dom", "messages", "csv", "book", "history", "places", "agreement", "checks", "items"),
    *("wording", "sizes", "verdict_files", "exchange", "pictures", "views", "viewer", "pointer"),
    *("judging", "readers", "fields", "cards", "panel", "worklist", "app"),
)


class PageOperatingPoint(Protocol):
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


def described_scan(entry: ReportEntry, *, pictures: bool) -> dict[str, Any]:
    """What the page knows of one scan."""
    scan: dict[str, Any] = {"id": entry.id, "key": entry.key, "status": entry.status}
    scan["findings"] = []
    reasons = list(entry.reasons)
    try:
        if entry.review is not None:
            scan |= read_review(entry.review, pictures=pictures)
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


def described_run(
    scans: Iterable[dict[str, Any]],
    task: str,
    points: Sequence[PageOperatingPoint],
    fp_per_scan: float,
    model: ModelId,
) -> dict[str, Any]:
    """What the page knows of the run, with the rules of verdicts that it shares with Python."""
    return {
        "task": task,
        "model": str(model),
        "stops": _stops(points, fp_per_scan),
        "bestFew": BEST_FEW,
        "levelHu": LEVEL_HU.round(1).tolist(),
        "verdictsVersion": VERDICTS.version,
        "verdictColumns": rows.COLUMNS,
        "measuredNumbers": ["diameter_mm", *MEASURED_NUMBERS],
        "measuredWords": MEASURED_WORDS,
        "types": rows.TYPES,
        "answers": {name: list(each.meanings) for name, each in answers.QUESTIONS.items()},
        "leastReachMm": places.LEAST_REACH_MM,
        "speckBelow": places.SPECK_BELOW,
        "lastByOutline": rows.LAST_BY_OUTLINE,
        "unknownDiameterMm": rows.UNKNOWN_DIAMETER_MM,
        "beyondScanMm": checks.BEYOND_SCAN_MM,
        "samePlaceMm": rows.SAME_PLACE_MM,
        "largestSizeMm": rows.LARGEST_SIZE_MM,
        "sizesAgreeMm": agreement.SIZES_AGREE_MM,
        "consensus": agreement.CONSENSUS,
        "scans": sorted(scans, key=_urgency),
    }


def page_text(run: dict[str, Any], scripts: Sequence[Path], inline: dict[str, Any]) -> str:
    """The page as one file. `scripts` follow the shared ones, and `inline` are pictures by name."""
    files = [*(ASSETS / f"{name}.js" for name in SHARED_SCRIPTS), *scripts]
    script = "\n".join(file.read_text(encoding="utf-8") for file in files)
    style = (ASSETS / "style.css").read_text(encoding="utf-8")
    served, beside = run.get("served", False), " file: 'self'" if run.get("dataFolder") else ""
    policy = (
        f"default-src 'none'; script-src {_hash_source(script)}{beside}; "
        f"style-src {_hash_source(style)}; img-src data:; base-uri 'none'; form-action 'none'"
    )
    return template().render(
        run=run,
        inline=inline,
        served=served,
        script=script,
        style=style,
        policy=f"{policy}; connect-src 'self'" if served else policy,
        version=__version__,
    )


@cache
def template() -> Any:
    """A run calls this while it waits for its scans, which is why Jinja is imported so late."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(ASSETS), autoescape=True, undefined=StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("page.html")


def _urgency(scan: dict[str, Any]) -> tuple[bool, float]:
    """Failed scans first, lest they be overlooked; then by the most suspicious finding."""
    best = max((finding["probability"] for finding in scan["findings"]), default=0.0)
    return scan["status"] != "failed", -best


def _stops(points: Sequence[PageOperatingPoint], fp_per_scan: float) -> list[dict[str, Any]]:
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


def _hash_source(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
