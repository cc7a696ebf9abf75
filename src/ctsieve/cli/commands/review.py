"""The `review` command."""

import getpass
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from ctsieve.cli.summary import printable


def command(
    run: Annotated[
        Path, typer.Argument(metavar="RUN", help="A folder that `detect` or `score` wrote.")
    ],
    reader: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Whose verdicts these are. [default: your login name]"),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=0, max=65535, help="The port to use. [default: 8642, or any free one]"
        ),
    ] = None,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the address.")
    ] = False,
    patients: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A table of the scans' patients and dates."),
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(
            "--model",
            metavar="MODEL",
            help="The model that measures added lesions. [default: the run's own]",
        ),
    ] = None,
) -> None:
    """Read a run's whole scans in the browser, judge the findings and add what was missed.

    Only this machine can reach the page, and only with the address that is printed. Each verdict
    is saved at once in RUN/verdicts.

    \b
    Example:
      ctsieve review out --reader ann
    """
    from ctsieve.batch.run import open_run
    from ctsieve.review.server.app import Review
    from ctsieve.review.server.listening import listen

    name = _login_name() if reader is None else reader
    review = Review(open_run(run), reader=name, model=model, patients=patients)
    listener = listen(port)
    typer.echo(listener.address)
    where = f"{review.reader} are saved in {review.store.folder}"
    typer.echo(printable(f"The verdicts of {where}. Press Ctrl+C to stop."), err=True)
    if no_browser or not listener.open_browser():
        tunnel = f"ssh -C -N -L {listener.port}:127.0.0.1:{listener.port} USER@THIS-MACHINE"
        typer.echo(f"To read on another computer, run this there first: {tunnel}", err=True)
    sys.setswitchinterval(0.001)  # so that reading headers does not hold slices up
    server = listener.server(review)
    # A closed terminal is an orderly end too, unless `nohup` says that it is none.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        signal.signal(signal.SIGHUP, server.handle_exit)
    with suppress(KeyboardInterrupt):
        threading.Thread(target=review.read_ahead, daemon=True).start()
        server.run([listener.socket])
    # Every verdict is on the disk. Threads that are still reading a scan now fail as Python ends,
    # and a second Ctrl+C need not wait for them.
    threading.excepthook = lambda _: None
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have none
        return "reader"
