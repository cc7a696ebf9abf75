"""`ctsieve merge`."""

from pathlib import Path
from typing import Annotated

import typer

from ctsieve.cli.summary import counted, print_summary, printable


def command(
    parts: Annotated[
        list[Path],
        typer.Argument(metavar="PART", help="Run folders, or files that `candidates` wrote."),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="PATH", help="The run or file to write.")
    ],
) -> None:
    """Join the shards of a run into one run.

    A missing shard, or one made with another model or other options, is refused.

    \b
    Example:
      ctsieve merge shards/* -o out
    """
    from ctsieve.batch.merge import merge_candidate_lists, merge_runs

    if parts[0].is_file():
        joined = merge_candidate_lists(parts, output)
        total = counted(sum(map(len, joined.values())), "candidate")
        typer.echo(f"{total} of {counted(len(joined), 'scan')} in {printable(str(output))}")
        return
    summary = merge_runs(parts, output)
    print_summary(summary)
    raise typer.Exit(1 if summary.failed else 0)
