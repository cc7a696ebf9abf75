"""The commands that work on many scans: `detect`, `score` and `candidates`.

Each starts a worker before anything else, and imports the rest and reads the scans' headers while
that worker loads the model. Nothing is written until the model and the inputs have proved usable.
"""

from __future__ import annotations

import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ctsieve.batch.options import Command, Provenance, RunOptions, RunPlan, RunSetup
from ctsieve.core.errors import InputError
from ctsieve.store.keys import content_key
from ctsieve.version import __version__
from ctsieve.workers.executor import Workers, by_name, open_workers
from ctsieve.workers.threads import in_background

if TYPE_CHECKING:
    from ctsieve.batch.writing import Summary
    from ctsieve.core.findings import Findings

DEFAULT_OPTIONS, DEFAULT_PLAN = RunOptions(), RunPlan()


def run_scans(
    paths: Sequence[Path],
    output: Path,
    options: RunOptions = DEFAULT_OPTIONS,
    plan: RunPlan = DEFAULT_PLAN,
    *,
    candidates: Path | None = None,
) -> Summary:
    """Write or continue a run: `detect`, or `score` if there is a list of `candidates`."""
    command: Command = "detect" if candidates is None else "score"
    shard = str(plan.shard) if plan.shard else None
    with _started(command, options, plan) as (pool, setup, prepared):
        from ctsieve.batch import folder, tables
        from ctsieve.batch.dispatch import dispatch
        from ctsieve.batch.inputs import gather
        from ctsieve.batch.results import ResultStore
        from ctsieve.batch.scan_registry import ScanRegistry
        from ctsieve.batch.writing import publish
        from ctsieve.review.page.template import template

        folder.check_free(output, command, shard)
        inputs = gather(paths, plan, output)
        header: dict[str, Any] = {"shard": shard, "scan_list_hash": content_key(inputs.all_ids)}
        table = marks = None
        if candidates is not None:
            _refuse_as_output(candidates, [output / name for name in folder.written_files(command)])
            table, marks = tables.read_candidates(
                candidates, set(inputs.all_ids), options.input_scores
            )
            tables.check_overlap(table, marks, inputs.all_ids)
            header["candidates_hash"] = tables.table_digest(table)
        provenance = prepared(len(inputs.sources))
        with folder.claimed(output, command, shard) as claim, ExitStack() as at_end:
            store, registry = ResultStore(output / folder.RESULTS), ScanRegistry.of(output)
            in_background(template)
            outcomes = dispatch(pool, store, setup, provenance, inputs, marks, registry)
            at_end.callback(in_background(pool.close))  # frees the model's memory for the tables
            return publish(
                claim,
                provenance | header,
                outcomes,
                skipped=inputs.skipped,
                datasets=inputs.datasets,
                candidates=table,
                model=setup.options.model,
            )


def propose(
    paths: Sequence[Path],
    output: Path,
    options: RunOptions = DEFAULT_OPTIONS,
    plan: RunPlan = DEFAULT_PLAN,
) -> dict[str, Findings | None]:
    """Write tier one's candidates to the CSV file `output`. A scan that failed gives None.

    Results wait in a working folder beside it, which is removed once every scan has succeeded.
    """
    if options.model is not None and options.detector is not None:
        raise InputError("--model and --detector each choose the first tier. Give only one.")
    with _started("candidates", options, plan) as (pool, setup, prepared):
        from ctsieve.batch import folder
        from ctsieve.batch.dispatch import dispatch
        from ctsieve.batch.inputs import gather
        from ctsieve.batch.results import Finished, ResultStore
        from ctsieve.batch.tables import check_replaceable, write_candidates
        from ctsieve.store.folders import locked

        check_replaceable(output)
        work = output.with_name(f".{output.name}.{folder.WORK}")
        inputs = gather(paths, plan, output)
        provenance = prepared(len(inputs.sources))
        with locked(work / "lock", "run"):
            outcomes = dispatch(pool, ResultStore(work), setup, provenance, inputs)
            marks = {
                scan_id: outcome.result.findings if isinstance(outcome, Finished) else None
                for scan_id, outcome in outcomes.items()
            }
            found = [part for part in marks.values() if part is not None]
            if found or not outcomes:  # an empty list would pass for scans without candidates
                write_candidates(found, output)
            if len(found) == len(outcomes) or not ResultStore(work).contents_by_prefix():
                shutil.rmtree(work, ignore_errors=True)
        return marks


@contextmanager
def _started(
    command: Command, options: RunOptions, plan: RunPlan
) -> Iterator[tuple[Workers, RunSetup, Callable[[int], Provenance]]]:
    """Workers, and a call that readies them for so many scans and gives the provenance."""
    if not (math.isfinite(options.fp_per_scan) and options.fp_per_scan > 0):
        raise InputError(f"--fp-per-scan is {options.fp_per_scan:g}. Give a number above 0.")
    model = None if options.model is None else Path(options.model).absolute()
    setup = RunSetup(command, replace(options, model=model, fp_per_scan=float(options.fp_per_scan)))
    with closing(open_workers(plan.workers, plan.scheduler)) as pool:
        started = pool.start(by_name("ctsieve.batch.examine:prepare"), setup)

        def prepared(scans: int) -> Provenance:
            provenance: Provenance = started()
            if provenance["version"] != __version__:
                raise InputError(
                    f"the workers have ctsieve {provenance['version']}, and this is {__version__}. "
                    "Install the same version everywhere."
                )
            if scans > 1 and pool.start(by_name("ctsieve.batch.examine:uses_gpu"), setup)():
                pool.share_device()
            return provenance

        yield pool, setup, prepared


def _refuse_as_output(path: Path, outputs: list[Path]) -> None:
    if path.resolve() in [output.resolve() for output in outputs]:
        raise InputError(f"{path}: this run would replace it. Choose another output folder.")
