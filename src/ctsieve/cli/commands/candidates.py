"""`ctsieve candidates`."""

from pathlib import Path
from typing import Annotated

import typer

from ctsieve.cli import options
from ctsieve.cli.summary import counted, printable


def command(
    scans: options.Scans,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The CSV file to write.")
    ],
    model: options.ModelFolder = None,
    detector: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="A classical detector in place of a model: lung, lung-solid, lung-subsolid, "
            "lung-large, lymph-node, bone-lesion or colon-polyp.",
        ),
    ] = None,
    device: options.Device = options.DeviceName.auto,
    workers: options.Workers = 1,
    scheduler: options.Scheduler = None,
    shard: options.Shard = None,
    series: options.Series = None,
    allow_gaps: options.AllowGaps = False,
    assume_hu: options.AssumeHu = False,
) -> None:
    """List the first tier's candidates: nearly every lesion, among many false marks.

    \b
    Example:
      ctsieve candidates scans -o candidates.csv --detector lung
    """
    from ctsieve.batch.detect import propose
    from ctsieve.batch.options import Options, Plan, Shard

    asked = Options(
        model=model,
        detector=detector,
        device=device.value,
        allow_gaps=allow_gaps,
        assume_hu=assume_hu,
    )
    plan = Plan(tuple(series or ()), Shard.parse(shard), workers, scheduler)
    found = propose(scans, output, asked, plan)
    for scan_id, marks in found.items():
        if marks is None:
            verdict = "FAILED, not examined"
        else:
            verdict = counted(len(marks), "candidate")
            verdict += f"; LIMITED: {' '.join(marks.limits)}" if marks.limits else ""
        typer.echo(f"{printable(scan_id)}: {verdict}")
    failed = sum(marks is None for marks in found.values())
    if not failed or failed < len(found):
        typer.echo(f"Written to {printable(str(output))}")
    raise typer.Exit(1 if failed else 0)
