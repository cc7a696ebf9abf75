"""The `ctsieve` command: gathers the commands and turns errors into messages."""

import io
import logging
import sys
from collections.abc import Callable
from copy import copy
from typing import Annotated

import typer

from ctsieve.cli.commands import (
    data,
    evaluation,
    figure,
    node,
    recipes,
    report,
    review,
    runs,
    scans,
    study,
    train,
)
from ctsieve.core.errors import CtsieveError
from ctsieve.version import __version__

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

COMMANDS: dict[str, Callable[..., None]] = {
    "candidates": scans.candidates,
    "check": data.check,
    "compare": evaluation.compare,
    "demo": scans.demo,
    "detect": scans.detect,
    "evaluate": evaluation.evaluate,
    "export": runs.export,
    "figure": figure.command,
    "merge": runs.merge,
    "node": node.command,
    "phantoms": data.phantoms,
    "recipes": recipes.command,
    "report": report.command,
    "review": review.command,
    "score": scans.score,
    "study": study.command,
    "train": train.command,
}
for _name, _command in COMMANDS.items():
    app.command(_name)(_command)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"ctsieve {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """Find lesions in CT scans. Research software, not a medical device.

    \b
    Example:
      ctsieve demo -o demo
    """


def main() -> None:
    """Run the command line. Results go to standard output, messages to standard error."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console need not have every letter of an id
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("ctsieve")
    log.addHandler(logging.StreamHandler(sys.stderr))
    log.setLevel(logging.INFO)
    log.propagate = False
    # Typer would first build the options of every command.
    program, name = copy(app), sys.argv[1:2]
    if named := [command for command in app.registered_commands if [command.name] == name]:
        program.registered_commands = named
    try:
        program(prog_name="ctsieve")
    except (CtsieveError, OSError) as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(1)
