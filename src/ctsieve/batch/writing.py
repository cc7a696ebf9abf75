"""Write a run's files from its scans' outcomes. The same outcomes give the same bytes."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from ctsieve.batch import folder as layout
from ctsieve.batch.collect import Finished, Outcomes
from ctsieve.batch.results import Failure, Store
from ctsieve.batch.scored import SCORE_DECIMALS, rounded, scored_table
from ctsieve.core.marks import Marks
from ctsieve.io.tables import Table, write_table
from ctsieve.reports.review import ReportEntry, write_report
from ctsieve.store.atomic import atomic_write
from ctsieve.store.keys import content_key, sha256

log = logging.getLogger(__name__)

# The columns of findings.csv after the position, each with its decimals if it is a number.
COLUMNS = {
    "diameter_mm": 2,
    "probability": SCORE_DECIMALS,
    "flagged": 0,
    "spread_views": SCORE_DECIMALS,
    "spread_experts": SCORE_DECIMALS,
    "views": 0,
    "long_axis_mm": 2,
    "short_axis_mm": 2,
    "volume_mm3": 1,
    "mean_hu": 1,
    "side": 0,
    "type": 0,
}
POSITION_DECIMALS = 3


@dataclass(frozen=True, eq=False)
class Summary:
    """A run as it was written. `info` is run.json."""

    folder: Path
    info: dict[str, Any]
    outcomes: Outcomes

    @property
    def failed(self) -> list[str]:
        return [name for name, outcome in self.outcomes.items() if isinstance(outcome, Failure)]


def publish(
    claim: layout.Claim,
    header: dict[str, Any],
    outcomes: Outcomes,
    *,
    skipped: Sequence[tuple[str, str]],
    datasets: Sequence[str],
    candidates: Table | None = None,
) -> Summary:
    """Replace the files of the claimed folder. `header` is what run.json says of the whole."""
    folder, store = claim.folder, Store(claim.folder / layout.RESULTS)
    finished = {name: item for name, item in outcomes.items() if isinstance(item, Finished)}
    run_key = content_key([item.name for item in finished.values()])
    reasons = Counter(reason for _, reason in skipped)
    info = header | {
        "run_key": run_key,
        "scans": [_scan_entry(scan_id, outcome) for scan_id, outcome in outcomes.items()],
        "skipped": [{"reason": reason, "count": n} for reason, n in sorted(reasons.items())],
    }
    index = {
        "run_key": run_key,
        "results": {scan_id: _result_entry(item) for scan_id, item in finished.items()},
        "failures": {name: vars(item) for name, item in outcomes.items() if name not in finished},
        "skipped": skipped,
        "datasets": datasets,
    }
    _warn_of_dropped(folder, outcomes)
    # All are written before any is put in place, run.json last, so a full disk spoils nothing.
    with ExitStack() as files:

        def staged(name: str) -> Path:
            return files.enter_context(atomic_write(folder / name))

        layout.write_record(staged(layout.INFO), info)
        marks = Marks.concatenate(item.result.findings for item in finished.values())
        write_table(findings_table(marks), staged(layout.FINDINGS))
        if candidates is not None:
            write_table(scored_table(candidates, outcomes), scored := staged(layout.SCORED))
            index["scored_hash"] = sha256(scored)
        layout.write_record(staged(layout.INDEX), index)
        _write_pages(claim, info, store, finished)
    if candidates is None:
        claim.remove(layout.SCORED)
    store.drop_superseded([item.name for item in finished.values()])
    return Summary(folder, info, outcomes)


def findings_table(marks: Marks, names: Collection[str] = tuple(COLUMNS)) -> Table:
    """The header is the same with or without rows."""
    values = {"diameter_mm": marks.diameters_mm, "probability": marks.probabilities}
    values |= marks.columns
    x, y, z = rounded(marks.centres_mm, POSITION_DECIMALS).T
    columns: dict[str, Any] = {"seriesuid": marks.scan_ids, "coordX": x, "coordY": y, "coordZ": z}
    for name in names:
        columns[name] = rounded(values[name], COLUMNS[name]) if len(marks) else np.empty(0)
    return Table.blank(len(marks)).with_columns(columns)


def _scan_entry(scan_id: str, outcome: Finished | Failure) -> dict[str, Any]:
    if isinstance(outcome, Failure):
        return {"id": scan_id, "status": "failed", "reasons": [outcome.reason], "seconds": {}}
    findings = outcome.result.findings
    return {
        "id": scan_id,
        "status": findings.status,
        "reasons": list(findings.limits),
        "findings": len(findings),
        "flagged": int(findings.flagged.sum()),
        "seconds": {**findings.seconds, "total": round(sum(findings.seconds.values()), 3)},
    }


def _result_entry(item: Finished) -> dict[str, Any]:
    source = item.source
    return {
        "name": item.name,
        "path": str(source.path),
        "series_uid": source.series_uid,
        "members": source.members,
    }


def _write_pages(
    claim: layout.Claim, info: dict[str, Any], store: Store, finished: dict[str, Finished]
) -> None:
    reviews = {scan_id: store.review_path(item.name) for scan_id, item in finished.items()}
    entries = [
        ReportEntry(scan["id"], scan["status"], tuple(scan["reasons"]), reviews.get(scan["id"]))
        for scan in info["scans"]
    ]
    write_report(
        claim.folder,
        entries,
        run_key=claim.key,
        operating_points=[SimpleNamespace(**point) for point in info["operating_points"]],
        fp_per_scan=info["options"]["fp_per_scan"],
        task=info["task"],
    )


def _warn_of_dropped(folder: Path, outcomes: Outcomes) -> None:
    earlier = layout.read_record(folder / layout.INDEX) or {}
    dropped = [scan_id for scan_id in earlier.get("results", ()) if scan_id not in outcomes]
    if dropped:
        log.warning(
            "warning: this run replaces one in %s that had %d other scan(s), such as %s. Their "
            "results are kept: name them too to list them again.",
            folder,
            len(dropped),
            dropped[0],
        )
