"""Join shards into what one unsharded command would have written."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path

from ctsieve.batch import folder as layout
from ctsieve.batch.results import Finished, Outcomes, ResultStore
from ctsieve.batch.run import Run, open_run
from ctsieve.batch.scan_registry import ScanRegistry
from ctsieve.batch.tables import (
    check_replaceable,
    is_candidate_list,
    without_scores,
    write_candidates,
)
from ctsieve.batch.writing import Summary, publish
from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.io.marks import read_marks
from ctsieve.store.atomic import atomic_write
from ctsieve.store.keys import content_key


def merge_runs(folders: Sequence[Path], output: Path) -> Summary:
    """Join all the shards of a run, or whole runs with the same model and options."""
    runs = [open_run(folder) for folder in _parts(folders, output)]
    for run in runs[1:]:
        if words := run.difference_from(runs[0]):
            raise InputError(
                f"{runs[0].folder} and {run.folder} were made with different {words}, so "
                "their findings cannot be ranked together. Run one of them again."
            )
    _check_complete(runs)
    outcomes, homes = _joined(runs)
    first = runs[0]
    header = first.header | {"shard": None, "scan_list_hash": content_key(list(outcomes))}
    candidates = without_scores(first.scored_table()) if first.command == "score" else None
    skipped = sorted({item for run in runs for item in run.skipped})
    datasets = sorted({str(path) for run in runs for path in run.datasets})
    with layout.claimed(output, first.command) as claim:
        store, registry = ResultStore(output / layout.RESULTS), ScanRegistry.of(output)
        for outcome in outcomes.values():
            if isinstance(outcome, Finished):
                registry.check(outcome)
        for name, home in homes.items():
            for source, target in zip(home.files(name), store.files(name), strict=True):
                with atomic_write(target) as temporary:
                    shutil.copyfile(source, temporary)
        return publish(
            claim,
            header,
            outcomes,
            skipped=skipped,
            datasets=datasets,
            candidates=candidates,
            model=first.model_folder,
        )


def merge_candidate_lists(files: Sequence[Path], output: Path) -> dict[str, Marks]:
    """Join files that `candidates` wrote. Gives each scan's candidates."""
    check_replaceable(output)
    joined: dict[str, Marks] = {}
    for file in _parts(files, output):
        if not is_candidate_list(file):
            raise InputError(
                f"{file}: not a list that `ctsieve candidates` wrote. Give such lists, or run "
                "folders."
            )
        for scan_id, marks in read_marks(file).by_scan().items():
            if scan_id in joined:
                raise InputError(f"{file}: {scan_id} is in another list too. Leave one out.")
            joined[scan_id] = marks
    joined = dict(sorted(joined.items()))
    write_candidates(joined.values(), output)
    return joined


def _parts(paths: Sequence[Path], output: Path) -> list[Path]:
    distinct = {path.resolve(): path for path in paths}
    if output.resolve() in distinct:
        raise InputError(f"{output} is one of the parts. Merge them into another place.")
    return list(distinct.values())


def _check_complete(runs: list[Run]) -> None:
    """A missing shard would make its scans vanish without a word."""
    splits: dict[tuple[int, str], dict[int, Run]] = {}
    for run in runs:
        if shard := run.shard:
            splits.setdefault((shard.count, run.scan_list_hash), {})[shard.number] = run
    for (count, _), parts in splits.items():
        if len(parts) == count:
            continue
        missing = [
            f"{n}/{count}" for n in range(1, min(count, len(parts) + 9) + 1) if n not in parts
        ]
        more = " and more" if count - len(parts) > len(missing) else ""
        hint = " The others were split otherwise, or from other scans." if len(splits) > 1 else ""
        raise InputError(
            f"{next(iter(parts.values())).folder}: its run lacks shard {', '.join(missing)}{more}."
            f"{hint} Run every shard on the same scans, and name them all."
        )


def _joined(runs: list[Run]) -> tuple[Outcomes, dict[str, ResultStore]]:
    """Each scan's outcome, and where each result lies. A result beats another run's failure."""
    outcomes: Outcomes = {}
    homes: dict[str, ResultStore] = {}
    for run in runs:
        for scan_id, failure in run.failures.items():
            outcomes.setdefault(scan_id, failure)
        for scan_id in run.scan_ids:
            name, other = run.result_name(scan_id), outcomes.get(scan_id)
            if isinstance(other, Finished) and other.name != name:
                raise InputError(
                    f"{run.folder}: another run has a different scan with the id {scan_id}. "
                    "Give both scans to one command, which keeps their ids apart."
                )
            result = run.store.load(name, scan_id, outlines=False)
            outcomes[scan_id], homes[name] = Finished(run.source(scan_id), name, result), run.store
    return dict(sorted(outcomes.items())), homes
