"""`ctsieve score`."""

from pathlib import Path
from typing import Annotated

import typer

from ctsieve.cli import options
from ctsieve.cli.summary import print_summary


def command(
    scans: options.Scans,
    candidates: Annotated[
        Path, typer.Option(metavar="FILE", help="A table with seriesuid, coordX, coordY, coordZ.")
    ],
    output: options.RunFolder,
    coordinates: options.Coordinates = options.FrameName.lps,
    model: options.ModelFolder = None,
    fp_per_scan: options.FpPerScan = 1.0,
    all_views: options.AllViews = False,
    device: options.Device = options.DeviceName.auto,
    workers: options.Workers = 1,
    scheduler: options.Scheduler = None,
    shard: options.Shard = None,
    series: options.Series = None,
    allow_gaps: options.AllowGaps = False,
    assume_hu: options.AssumeHu = False,
) -> None:
    """Score your own detector's candidates, to throw out the false ones.

    Writes a run as `detect` does, and scored.csv: every row and column of your list, with the new
    score in `probability` and yours in `input_probability`. Rows of scans that failed or were not
    given get no score.

    \b
    Example:
      ctsieve score scans --candidates mine.csv -o out
    """
    from ctsieve.batch.detect import run_scans
    from ctsieve.batch.options import Options, Plan, Shard

    asked = Options(
        model=model,
        fp_per_scan=fp_per_scan,
        all_views=all_views,
        device=device.value,
        allow_gaps=allow_gaps,
        assume_hu=assume_hu,
        coordinates=coordinates.value,
    )
    plan = Plan(tuple(series or ()), Shard.parse(shard), workers, scheduler)
    summary = run_scans(scans, output, asked, plan, candidates=candidates)
    print_summary(summary)
    raise typer.Exit(1 if summary.failed else 0)
