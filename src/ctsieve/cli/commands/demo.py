"""`ctsieve demo`."""

import typer

from ctsieve.cli import options
from ctsieve.cli.summary import aligned, counted, print_summary


def command(output: options.RunFolder) -> None:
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
