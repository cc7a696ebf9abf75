"""Turn the SCAN arguments into the scans of one run."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ctsieve.batch.folder import INPUTS
from ctsieve.batch.options import RunPlan
from ctsieve.batch.results import Failure
from ctsieve.core.dataset import ScanSource
from ctsieve.core.errors import InputError
from ctsieve.datasets.layouts import dataset_sources, is_dataset
from ctsieve.io.scans import find_scans, with_distinct_ids
from ctsieve.io.sources.scan_ids import failure_id

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Inputs:
    """This shard's scans and failures by id. `all_ids` and `skipped` cover every shard."""

    sources: dict[str, ScanSource]
    failures: dict[str, Failure]
    skipped: list[tuple[str, str]]  # path and reason
    all_ids: list[str]
    datasets: list[str]  # the data sets among the arguments, which know their patients and splits


def gather(paths: Sequence[Path], plan: RunPlan, output: Path) -> Inputs:
    """Find the scans from their headers. With none at all, raise and name each cause."""
    given = list(dict.fromkeys(Path(path) for path in paths))
    listed, failed, datasets, others = [], [], [], []
    for path in given:
        try:
            if is_dataset(path):
                listed += _listed(path, plan.series)
                datasets.append(str(path.absolute()))
            else:
                others.append(path)
        except (InputError, OSError) as error:
            reason = "a data set or folder that cannot be read. `ctsieve check` says why."
            failed.append((failure_id(path), _failure(path, str(error), reason)))
    found = find_scans(others, series=list(plan.series) or None)
    failed += [(f.id, _failure(f.path, f"{f.path}: {f.reason}", f.reason)) for f in found.failed]
    sources = _distinct([*listed, *found.sources])
    if not sources:
        causes = [failure.message for _, failure in failed]
        raise InputError("\nerror: ".join(causes) or _nothing_found(given, plan.series))

    failures: dict[str, Failure] = {}
    for scan_id, failure in failed:
        while scan_id in sources or scan_id in failures:
            scan_id += "-failed"
        failures[scan_id] = failure
    # What an earlier run wrote among the scans is not worth a word.
    own = output.resolve()
    apart = not any(source.path.resolve().is_relative_to(own) for source in sources.values())
    skipped = sorted(
        (str(item.path.absolute()), item.reason)
        for item in found.skipped
        if not (apart and item.path.resolve().is_relative_to(own))
    )
    _log_skipped(skipped)
    all_ids = sorted([*sources, *failures])
    mine = plan.shard.pick(all_ids) if plan.shard else set(all_ids)
    return Inputs(
        {scan_id: source for scan_id, source in sources.items() if scan_id in mine},
        {scan_id: failure for scan_id, failure in failures.items() if scan_id in mine},
        skipped,
        all_ids,
        sorted(datasets),
    )


def _failure(path: Path, message: str, reason: str) -> Failure:
    """Its id is a hash, so the reason that is passed on says where to look the path up."""
    where = f"{INPUTS} in the run's folder says which input this is."
    return Failure(message, f"{reason} {where}", path=str(path.absolute()))


def _listed(dataset: Path, series: tuple[str, ...]) -> list[ScanSource]:
    sources = dataset_sources(dataset)
    return [s for s in sources if not series or s.id in series or s.series_uid in series]


def _distinct(sources: list[ScanSource]) -> dict[str, ScanSource]:
    # Absolute paths, since a worker elsewhere has another current folder.
    unique = dict.fromkeys(replace(source, path=source.path.absolute()) for source in sources)
    return {s.id: s for s in sorted(with_distinct_ids(list(unique)), key=lambda s: s.id)}


def _nothing_found(paths: list[Path], series: tuple[str, ...]) -> str:
    where = ", ".join(map(str, paths[:3])) or "the input"
    if series:
        return f"{where}: no scan matches --series {', '.join(series)}. Give one of its ids."
    return f"{where}: holds no scan. Give a volume file, a zip, or a folder of CT images."


def _log_skipped(skipped: list[tuple[str, str]]) -> None:
    by_reason: dict[str, list[str]] = {}
    for path, reason in skipped:
        by_reason.setdefault(reason, []).append(path)
    for reason, paths in by_reason.items():
        more = f" and {len(paths) - 1:,} more" if len(paths) > 1 else ""
        log.info("Skipped %s%s: %s", paths[0], more, reason)
