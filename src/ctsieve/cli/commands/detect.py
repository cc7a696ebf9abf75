"""`ctsieve detect`."""

import typer

from ctsieve.cli import options
from ctsieve.cli.summary import print_summary


def command(
    scans: options.Scans,
    output: options.RunFolder,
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
    """Find lesions in scans, and write ranked findings and a page to review them.

    Running the same command again continues where it stopped. The exit status is 1 if any scan
    failed; the other scans' results are still written.

    \b
    Example:
      ctsieve detect scan.nii.gz dicom-folder -o out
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
    )
    plan = Plan(tuple(series or ()), Shard.parse(shard), workers, scheduler)
    summary = run_scans(scans, output, asked, plan)
    print_summary(summary)
    raise typer.Exit(1 if summary.failed else 0)
