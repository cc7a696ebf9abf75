"""The commands that search scans: `detect`, `score`, `candidates` and `demo`."""

from pathlib import Path
from typing import Annotated

import typer

from ctsieve.cli import options
from ctsieve.cli.summary import aligned, counted, print_summary, printable


def detect(
    scans: options.Scans,
    output: options.RunFolder,
    model: options.ModelFolder = None,
    fp_per_scan: options.FpPerScan = 1.0,
    all_views: options.AllViews = False,
    device: options.Device = options.DeviceName.auto,
    workers: options.ScanWorkers = None,
    scheduler: options.Scheduler = None,
    shard: options.Shard = None,
    series: options.Series = None,
    allow_gaps: options.AllowGaps = False,
    assume_hu: options.AssumeHu = False,
    trust_header: options.TrustHeader = False,
) -> None:
    """Find lesions in scans, and write ranked findings and a page to review them.

    Running the same command again continues where it stopped. The exit status is 1 if any scan
    failed; the other scans' results are still written.

    \b
    Example:
      ctsieve detect scan.nii.gz dicom-folder -o out
    """
    from ctsieve.batch.detect import run_scans
    from ctsieve.batch.options import RunOptions, RunPlan, Shard

    asked = RunOptions(
        model=model,
        fp_per_scan=fp_per_scan,
        all_views=all_views,
        device=device.value,
        allow_gaps=allow_gaps,
        assume_hu=assume_hu,
        trust_header=trust_header,
    )
    plan = RunPlan(tuple(series or ()), Shard.parse(shard), workers, scheduler)
    summary = run_scans(scans, output, asked, plan)
    print_summary(summary, scans)
    raise typer.Exit(1 if summary.failed else 0)


def score(
    scans: options.Scans,
    candidates: Annotated[
        Path,
        typer.Option(
            metavar="FILE",
            help="A table with seriesuid, coordX, coordY, coordZ and any probability, or the "
            "JSON of MONAI or nnDetection.",
        ),
    ],
    output: options.RunFolder,
    coordinates: options.Coordinates = "lps",
    input_scores: Annotated[
        str,
        typer.Option(
            metavar="SCALE",
            help="What the list's own scores are: auto, probability, percent, logit, order "
            "(highest first), reversed (lowest first), or ignore to leave them out.",
        ),
    ] = "auto",
    model: options.ModelFolder = None,
    fp_per_scan: options.FpPerScan = 1.0,
    all_views: options.AllViews = False,
    device: options.Device = options.DeviceName.auto,
    workers: options.ScanWorkers = None,
    scheduler: options.Scheduler = None,
    shard: options.Shard = None,
    series: options.Series = None,
    allow_gaps: options.AllowGaps = False,
    assume_hu: options.AssumeHu = False,
    trust_header: options.TrustHeader = False,
) -> None:
    """Score your own detector's candidates, to throw out the false ones.

    Your own scores are fused with the model's. Writes a run as `detect` does, and scored.csv: every
    row and column of your list, with the new score in `probability` and yours in
    `input_probability`. Rows of scans that failed or were not given get no score.

    \b
    Example:
      ctsieve score scans --candidates mine.csv -o out
    """
    from ctsieve.batch.detect import run_scans
    from ctsieve.batch.options import RunOptions, RunPlan, Shard

    asked = RunOptions(
        model=model,
        fp_per_scan=fp_per_scan,
        all_views=all_views,
        device=device.value,
        allow_gaps=allow_gaps,
        assume_hu=assume_hu,
        trust_header=trust_header,
        coordinates=coordinates,
        input_scores=input_scores,
    )
    plan = RunPlan(tuple(series or ()), Shard.parse(shard), workers, scheduler)
    summary = run_scans(scans, output, asked, plan, candidates=candidates)
    print_summary(summary, scans)
    raise typer.Exit(1 if summary.failed else 0)


def candidates(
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
    workers: options.ScanWorkers = None,
    scheduler: options.Scheduler = None,
    shard: options.Shard = None,
    series: options.Series = None,
    allow_gaps: options.AllowGaps = False,
    assume_hu: options.AssumeHu = False,
    trust_header: options.TrustHeader = False,
) -> None:
    """List the first tier's candidates: nearly every lesion, among many false marks.

    \b
    Example:
      ctsieve candidates scans -o candidates.csv --detector lung
    """
    from ctsieve.batch.detect import propose
    from ctsieve.batch.options import RunOptions, RunPlan, Shard

    asked = RunOptions(
        model=model,
        detector=detector,
        device=device.value,
        allow_gaps=allow_gaps,
        assume_hu=assume_hu,
        trust_header=trust_header,
    )
    plan = RunPlan(tuple(series or ()), Shard.parse(shard), workers, scheduler)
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


def demo(output: options.RunFolder) -> None:
    """Try the bundled model on a synthetic chest, and compare with the truth.

    \b
    Example:
      ctsieve demo -o demo
    """
    from ctsieve.batch.demo import run_demo

    demo = run_demo(output)
    print_summary(demo.summary)
    if demo.summary.failed:
        raise typer.Exit(1)
    nodules = zip(demo.nodules.diameters_mm, demo.nodules.centres_mm, demo.found_by, strict=True)
    rows = [
        [
            f"{diameter_mm:.1f}",
            *(f"{value:.1f}" for value in centre_mm),
            "missed" if row is None else f"found as #{row + 1}",
        ]
        for diameter_mm, centre_mm, row in nodules
    ]
    found = sum(row is not None for row in demo.found_by)
    lines = [
        "",
        "The nodules that the phantom really has:",
        *aligned(("diameter mm", "x", "y", "z (LPS mm)", "result"), rows),
        f"Found {found} of {len(rows)}, with {counted(demo.false_positives, 'false positive')}. "
        "The phantom is synthetic: this says nothing of accuracy on patients.",
    ]
    typer.echo("\n".join(lines))
