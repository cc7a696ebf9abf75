"""Write a run's files from its scans' outcomes. The same outcomes give the same bytes."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ctsieve.batch import folder as layout
from ctsieve.batch.record import RunRecord
from ctsieve.batch.results import Failure, Finished, Outcomes, ResultStore, scan_key
from ctsieve.batch.run import Run, earlier_scan_ids
from ctsieve.batch.scan_registry import ScanRegistry
from ctsieve.batch.tables import findings_table, scored_table
from ctsieve.core.marks import Marks
from ctsieve.io.sources.refusal import printable
from ctsieve.io.sources.scan_ids import location
from ctsieve.io.tables import Table, write_table
from ctsieve.review.page.standalone import ONE_FILE_BYTES, write_report
from ctsieve.review.page.template import ReportEntry
from ctsieve.store.atomic import atomic_write
from ctsieve.store.folders import OwnedFolder
from ctsieve.store.keys import content_key, sha256
from ctsieve.store.records import RUN

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, repr=False)
class Summary(RunRecord):
    """A run as it was written, with each scan's outcome."""

    outcomes: Outcomes

    @property
    def failed(self) -> list[str]:
        return [name for name, outcome in self.outcomes.items() if isinstance(outcome, Failure)]


def run_of(
    folder: Path,
    header: dict[str, Any],
    outcomes: Outcomes,
    *,
    skipped: Sequence[tuple[str, str]] = (),
    datasets: Sequence[str] = (),
    model: Path | str | None = None,
) -> Run:
    """The run of these outcomes, whose results lie in `folder`. Nothing is written."""
    finished = {name: item for name, item in outcomes.items() if isinstance(item, Finished)}
    run_key = content_key([item.name for item in finished.values()])
    reasons = Counter(reason for _, reason in skipped)
    devices = {item.result.device for item in finished.values()} - {""}
    info = header | {
        "device": " and ".join(sorted(devices)) or None,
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
        "model": model and str(model),  # its folder, unless it is the bundled one
    }
    return Run(folder, info, index)


def publish(
    claim: OwnedFolder,
    header: dict[str, Any],
    outcomes: Outcomes,
    *,
    skipped: Sequence[tuple[str, str]],
    datasets: Sequence[str],
    candidates: Table | None = None,
    model: Path | str | None = None,
    growing: bool = False,
) -> Summary:
    """Replace the files of the claimed folder. `header` is what run.json says of the whole.

    Scans come and go in a `growing` run, whose writer looks after their ids and stored results.
    """
    folder, store = claim.path, ResultStore(claim.path / layout.RESULTS)
    finished = {name: item for name, item in outcomes.items() if isinstance(item, Finished)}
    run = run_of(folder, header, outcomes, skipped=skipped, datasets=datasets, model=model)
    info, index = run.info, run.index
    summary = Summary(folder, info, outcomes)
    if not growing:
        index["owners"] = ScanRegistry.of(folder).with_scans(finished.values())
        _warn_of_dropped(folder, outcomes)
    # All are written before any is put in place, run.json last, so a full disk spoils nothing.
    with ExitStack() as files:

        def staged(name: str) -> Path:
            return files.enter_context(atomic_write(folder / name))

        RUN.write(staged(layout.INFO), info)
        marks = Marks.concatenate(item.result.findings for item in finished.values())
        write_table(findings_table(marks), staged(layout.FINDINGS))
        if candidates is not None:
            write_table(scored_table(candidates, outcomes), scored := staged(layout.SCORED))
            index["scored_hash"] = sha256(scored)
        RUN.write(staged(layout.INDEX), index)
        write_table(_inputs_table(summary), staged(layout.INPUTS))
        _write_pages(claim, summary, store, finished, growing)
    if candidates is None:
        claim.remove(layout.SCORED)
    if not growing:
        store.drop_superseded([item.name for item in finished.values()])
    return summary


def _scan_entry(scan_id: str, outcome: Finished | Failure) -> dict[str, Any]:
    if isinstance(outcome, Failure):
        return {"id": scan_id, "status": "failed", "reasons": [outcome.reason], "seconds": {}}
    findings = outcome.result.findings
    return {
        "id": scan_id,
        "key": scan_key(outcome.source, outcome.name),
        "status": findings.status,
        "reasons": list(findings.limits),
        "findings": len(findings),
        "flagged": int(findings.flagged.sum()),
        **({"seen_in_training": True} if outcome.result.seen_in_training else {}),
        **({"lungs": vars(lungs)} if (lungs := outcome.result.lungs) else {}),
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


def _inputs_table(summary: Summary) -> Table:
    """Which file each id stands for. It is for people, and stays in the working folder."""
    outcomes = summary.outcomes
    paths = [o.path if isinstance(o, Failure) else location(o.source) for o in outcomes.values()]
    columns = {
        "seriesuid": list(outcomes),
        "status": [scan.status for scan in summary.scans.values()],
        "path": [printable(str(path)) for path in paths],
    }
    return Table.blank(len(outcomes)).with_columns(
        {n: np.array(v, object) for n, v in columns.items()}
    )


def _write_pages(
    claim: OwnedFolder,
    run: RunRecord,
    store: ResultStore,
    finished: dict[str, Finished],
    growing: bool,
) -> None:
    def withdraw_earlier() -> None:
        """So that a kill between two of the last steps leaves no mixture of two runs."""
        for name in () if growing else (layout.INFO, layout.FINDINGS, layout.SCORED):
            if name in claim.files():
                (claim.path / name).unlink(missing_ok=True)

    reviews = {scan_id: store.review_path(item.name) for scan_id, item in finished.items()}
    entries = [
        ReportEntry(scan.id, scan.status, scan.reasons, reviews.get(scan.id), key=scan.key)
        for scan in run.scans.values()
    ]
    write_report(
        claim.path,
        entries,
        run_key=claim.recorded()["key"],
        operating_points=run.operating_points,
        fp_per_scan=run.fp_per_scan,
        task=run.task,
        model=run.model,
        one_file_bytes=0 if growing else ONE_FILE_BYTES,
        when_written=withdraw_earlier,
    )


def _warn_of_dropped(folder: Path, outcomes: Outcomes) -> None:
    dropped = [scan_id for scan_id in earlier_scan_ids(folder) if scan_id not in outcomes]
    if dropped:
        log.warning(
            "warning: this run replaces one in %s that had %d other scan(s), such as %s. Their "
            "results are kept: name them too to list them again.",
            folder,
            len(dropped),
            dropped[0],
        )
