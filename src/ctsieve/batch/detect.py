"""The commands that work on many scans: `detect`, `score` and `candidates`.

Each asks the engine for the model before anything else, and imports the rest and reads the scans'
headers while a worker loads it. Nothing is written until the model and the inputs prove usable.
"""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ctsieve.batch.engine import Engine
from ctsieve.batch.options import Command, RunOptions, RunPlan
from ctsieve.core.errors import InputError
from ctsieve.store.keys import content_key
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
    engine: Engine | None = None,
) -> Summary:
    """Write or continue a run: `detect`, or `score` if there is a list of `candidates`.

    An `engine` takes the place of the workers in `plan`, and stays open.
    """
    command: Command = "detect" if candidates is None else "score"
    shard = str(plan.shard) if plan.shard else None
    with ExitStack() as own:
        engine = engine or own.enter_context(Engine(workers=plan.workers, scheduler=plan.scheduler))
        setup = engine.setup(command, options)
        prepared = engine.prepare(setup)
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
        provenance = prepared()
        with folder.claimed(output, command, shard) as claim, ExitStack() as at_end:
            store, registry = ResultStore(output / folder.RESULTS), ScanRegistry.of(output)
            in_background(template)
            outcomes = dispatch(engine, store, setup, provenance, inputs, marks, registry)
            at_end.callback(in_background(own.close))  # frees the model's memory for the tables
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
    *,
    engine: Engine | None = None,
) -> dict[str, Findings | None]:
    """Write tier one's candidates to the CSV file `output`. A scan that failed gives None.

    Results wait in a working folder beside it, which is removed once every scan has succeeded.
    """
    if options.model is not None and options.detector is not None:
        raise InputError("--model and --detector each choose the first tier. Give only one.")
    with ExitStack() as own:
        engine = engine or own.enter_context(Engine(workers=plan.workers, scheduler=plan.scheduler))
        setup = engine.setup("candidates", options)
        prepared = engine.prepare(setup)
        from ctsieve.batch import folder
        from ctsieve.batch.dispatch import dispatch
        from ctsieve.batch.inputs import gather
        from ctsieve.batch.results import Finished, ResultStore
        from ctsieve.batch.tables import check_replaceable, write_candidates
        from ctsieve.store.folders import locked

        check_replaceable(output)
        work = output.with_name(f".{output.name}.{folder.WORK}")
        inputs = gather(paths, plan, output)
        provenance = prepared()
        with locked(work / "lock", "run"):
            outcomes = dispatch(engine, ResultStore(work), setup, provenance, inputs)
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


def _refuse_as_output(path: Path, outputs: list[Path]) -> None:
    if path.resolve() in [output.resolve() for output in outputs]:
        raise InputError(f"{path}: this run would replace it. Choose another output folder.")
