"""The commands for data sets: `check` and `phantoms`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from ctsieve.cli.options import AllowGaps, AssumeHu, Coordinates, Series, TrustHeader


def check(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...", readable=False, help="Scans, folders of scans, or data sets."
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="Where contact sheets go.")
    ] = Path(),
    task: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The task whose hit rule gives the candidates' ceiling. "
            "[default: lung-nodule, or lymph-node for CT Lymph Nodes]",
        ),
    ] = None,
    coordinates: Coordinates = "lps",
    tables_only: Annotated[
        bool, typer.Option("--tables-only", help="Do not read a data set's scans.")
    ] = False,
    series: Series = None,
    allow_gaps: AllowGaps = False,
    assume_hu: AssumeHu = False,
    trust_header: TrustHeader = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list of objects.")] = False,
) -> None:
    """Say what a scan or a data set is, and what is wrong with it.

    A data set also gets a contact sheet of its lesions, NAME-lesions.png, on which a wrong frame
    is obvious. The exit status is 1 if there is an error.

    \b
    Example:
      ctsieve check study.zip
      ctsieve check my-data --coordinates ras -o sheets
    """
    from ctsieve.datasets.checks import wording
    from ctsieve.datasets.checks.inspection import CheckOptions, inspect_all

    options = CheckOptions(
        output, task, coordinates, tables_only, series, allow_gaps, assume_hu, trust_header
    )
    results = []
    for result in inspect_all(paths, options):
        results.append(result)
        for line in () if as_json else wording.description(result):
            typer.echo(line)
        for line in wording.problem_lines(result):
            typer.echo(line, err=True)
    if as_json:
        typer.echo(json.dumps([wording.as_json(result) for result in results], indent=2))
    if not all(result.passed for result in results):
        raise typer.Exit(1)


def phantoms(
    output: Annotated[Path, typer.Option("--output", "-o", help="The data set folder to write.")],
    task: Annotated[
        str,
        typer.Option(help="lung-nodule, lymph-node, bone-lesion, colon-polyp or a TOML file."),
    ] = "lung-nodule",
    n: Annotated[int, typer.Option("--number", "-n", help="How many scans.")] = 12,
    seed: Annotated[int, typer.Option(help="Different seeds share no scan or patient.")] = 0,
) -> None:
    """Write a data set of synthetic scans with known lesions and look-alikes.

    \b
    Example:
      ctsieve phantoms --task lymph-node -n 12 --seed 1 -o nodes
    """
    from ctsieve.phantoms import write_phantoms

    write_phantoms(task, n, seed, output)
    typer.echo(f"Wrote {n} synthetic {'scan' if n == 1 else 'scans'} to {output}")
