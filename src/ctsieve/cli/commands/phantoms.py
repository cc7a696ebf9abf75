"""`ctsieve phantoms`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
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
