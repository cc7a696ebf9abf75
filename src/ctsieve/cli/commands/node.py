"""The `node` command."""

import json
import logging
import os
import signal
import threading
import warnings
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ctsieve.cli.options import AllowGaps, ModelFolder, ScanWorkers, Scheduler
from ctsieve.cli.summary import printable
from ctsieve.core.errors import InputError, require_extra

if TYPE_CHECKING:
    from ctsieve.node.status import NodeStatus

MOST_SHOWN = 20
# The others quote headers, which name patients.
SAFE_LOGGERS = ("ctsieve.node", "ctsieve.workers")


def _option(metavar: str, words: str) -> Any:
    return typer.Option(metavar=metavar, help=words)


def command(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="[status] STORE", help="The folder of the node's studies and queue."
        ),
    ],
    port: Annotated[int | None, _option("N", "The DICOM port. [default: 11112]")] = None,
    title: Annotated[str | None, _option("AE", "Its AE title. [default: CTSIEVE]")] = None,
    send_to: Annotated[
        list[str] | None,
        _option("ADDRESS", "Where results go: TITLE@HOST:PORT or a DICOMweb URL. May be repeated."),
    ] = None,
    priors_from: Annotated[
        str | None, _option("ADDRESS", "The archive with earlier exams, in either form.")
    ] = None,
    allow: Annotated[
        list[str] | None,
        _option("TITLE@HOST", "Who may call. May be repeated. [default: this machine alone]"),
    ] = None,
    guideline: Annotated[
        str | None,
        _option("NAME", "Give every study a category by this guideline. [default: none]"),
    ] = None,
    quiet_seconds: Annotated[
        float | None, _option("S", "How long a study must have had no image. [default: 30]")
    ] = None,
    http_port: Annotated[int | None, _option("N", "Serve /health and /metrics there.")] = None,
    config: Annotated[Path | None, _option("FILE", "A TOML file with any of the settings.")] = None,
    model: ModelFolder = None,
    allow_gaps: AllowGaps = False,
    workers: ScanWorkers = None,
    scheduler: Scheduler = None,
    retry: Annotated[
        bool, typer.Option("--retry", help="With status: try again all that has failed.")
    ] = False,
    dismiss: Annotated[
        bool, typer.Option("--dismiss", help="With status: give up all that has failed.")
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="With status: print all, as JSON.")
    ] = False,
) -> None:
    """Receive studies over DICOM, and send their results to an archive.

    `ctsieve node status STORE` shows what is waiting, has failed and was sent.

    \b
    Example:
      ctsieve node store --send-to ORTHANC@localhost:4242
    """
    require_extra("node", "pynetdicom", "dicomweb_client", "prometheus_client")
    if words[0] == "status" and len(words) == 2 and not (retry and dismiss):
        _status(Path(words[1]), retry=retry, dismiss=dismiss, as_json=as_json)
        return
    if len(words) > 1 or words[0] == "status" or retry or dismiss or as_json:
        raise InputError(
            "give `ctsieve node STORE`, or `ctsieve node status STORE` with any one of --retry "
            "and --dismiss."
        )
    flags = {
        "port": port,
        "title": title,
        "destinations": [{"address": each} for each in send_to or ()],
        "archive": {"address": priors_from} if priors_from else None,
        "allow": allow,
        "guidelines": [{"name": guideline}] if guideline else None,
        "quiet_seconds": quiet_seconds,
        "http_port": http_port,
        "model": model and model.absolute(),
        "allow_gaps": allow_gaps or None,
        "workers": workers,
        "scheduler": scheduler,
    }
    _serve(Path(words[0]), config, flags)


def _serve(store: Path, file: Path | None, flags: dict[str, Any]) -> None:
    from ctsieve.node.config import load_config
    from ctsieve.node.service import running_node

    config = load_config(file, flags)
    _keep_patients_out_of_the_log()

    def stop(*_: object) -> None:
        for each in (signal.SIGINT, signal.SIGTERM):
            signal.signal(each, signal.SIG_IGN)
        raise KeyboardInterrupt

    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, stop)
    with suppress(KeyboardInterrupt), running_node(store, config) as node:
        if node.http_address:
            typer.echo("Health and metrics are on http://{}:{}".format(*node.http_address))
        if not config.destinations:
            typer.echo("No results will be sent, as there is no --send-to.", err=True)
        typer.echo("Listening as {} on {}:{}".format(config.title, *node.address))
        while not threading.Event().wait(1):
            pass
    typer.echo("Stopped.", err=True)


def _keep_patients_out_of_the_log() -> None:
    warnings.simplefilter("ignore")
    os.environ["PYTHONWARNINGS"] = "ignore"  # for the workers
    logging.getLogger().addHandler(logging.NullHandler())
    for handler in logging.getLogger("ctsieve").handlers:
        handler.addFilter(lambda record: record.name.startswith(SAFE_LOGGERS))
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))


def _status(path: Path, *, retry: bool, dismiss: bool, as_json: bool) -> None:
    from ctsieve.node import status as actions
    from ctsieve.node.store import open_store

    with open_store(path) as store:
        if retry or dismiss:
            counts = (actions.retry if retry else actions.dismiss)(store.queue)
            done = "Trying again" if retry else "Dismissed"
            typer.echo("{}: {} object(s) and {} study(s).".format(done, *counts), err=True)
        status, is_running = actions.node_status(store.queue), store.is_in_use
    if as_json:
        typer.echo(json.dumps({"running": is_running} | asdict(status), indent=2))
    else:
        typer.echo("The node is running." if is_running else "The node is not running.")
        _print_status(status)
    raise typer.Exit(1 if status.failed else 0)


def _print_status(status: "NodeStatus") -> None:
    tally = status.tally
    rows = {"Studies": tally.studies, "Results": tally.outcomes, "Priors": tally.priors}
    rows |= {f"Objects for {address}": counts for address, counts in tally.objects.items()}
    for name, counts in rows.items():
        words = "; ".join(f"{count:,} {state}" for state, count in counts.items())
        typer.echo(f"{name}: {words or 'none'}")
    typer.echo(f"Store: {tally.store_bytes / 2**30:.2f} GiB")
    for heading, entries in (
        ("Failed", status.failed),
        ("Waiting", status.waiting),
        ("Answered in part", status.incomplete),
        ("Sent", status.sent),
    ):
        if entries:
            typer.echo(f"\n{heading}")
        for entry in entries[:MOST_SHOWN]:
            words = ": ".join(filter(None, (entry.what, entry.why)))
            typer.echo(printable(f"  Study {entry.study} ({entry.study_uid}): {words}"))
        if len(entries) > MOST_SHOWN:
            typer.echo(f"  and {len(entries) - MOST_SHOWN:,} more, which --json lists")
