"""Arguments and options that several commands share, as annotations for their parameters."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer


class DeviceName(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


def _frame(name: str) -> str:
    """Refuse an unknown frame at once, and not for each scan."""
    from ctsieve.geometry.frames import frame_named

    return frame_named(name).name


Scans = Annotated[
    list[Path],
    typer.Argument(
        metavar="SCAN",
        readable=False,  # an unreadable scan fails alone, like a damaged one
        help="Volume files, zips, tars, data set folders, or folders with CT series at any depth.",
    ),
]
RunFolder = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", help="The run folder to write or continue.")
]
ModelFolder = Annotated[
    Path | None,
    typer.Option(
        "--model", metavar="MODEL", help="A model folder. [default: the bundled lung model]"
    ),
]
FpPerScan = Annotated[
    float,
    typer.Option(
        "--fp-per-scan",
        metavar="RATE",
        help="Flag findings at the threshold that gives this many false positives per scan.",
    ),
]
AllViews = Annotated[
    bool,
    typer.Option("--all-views", help="Score every view, even where a few settle the candidate."),
]
Device = Annotated[DeviceName, typer.Option("--device", help="Where the networks run.")]
Workers = Annotated[
    int,
    typer.Option(
        "--workers", metavar="N", min=1, help="Processes that work at once. They share the cores."
    ),
]
ScanWorkers = Annotated[
    int | None,
    typer.Option(
        "--workers",
        metavar="N",
        min=1,
        help="Processes that work at once. They share the cores. "
        "[default: one for each core, as memory allows]",
    ),
]
Scheduler = Annotated[
    str | None,
    typer.Option(
        "--scheduler", metavar="ADDRESS", help="Run on Dask: a scheduler's address or its file."
    ),
]
Shard = Annotated[
    str | None,
    typer.Option(
        "--shard",
        metavar="I/N",
        help="Take part I of N of the scans, counting from 1. `ctsieve merge` joins the parts.",
    ),
]
Series = Annotated[
    list[str] | None,
    typer.Option(
        "--series",
        metavar="SERIES",
        help="Take only the DICOM series with this UID, number or description. May be repeated.",
    ),
]
AllowGaps = Annotated[bool, typer.Option("--allow-gaps", help="Interpolate across missing slices.")]
AssumeHu = Annotated[
    bool,
    typer.Option("--assume-hu", help="Take the values as HU, even in a crop that holds no air."),
]
TrustHeader = Annotated[
    bool,
    typer.Option(
        "--trust-header",
        help="Take spacing, orientation and values as given, even where the anatomy speaks "
        "against them.",
    ),
]
Coordinates = Annotated[
    str,
    typer.Option(
        "--coordinates",
        metavar="FRAME",
        callback=_frame,
        help="The frame of the points in the table: lps, ras, voxel, or one that `check` names.",
    ),
]
VerdictsFile = Annotated[
    Path | None,
    typer.Option(
        "--verdicts",
        metavar="FILE",
        help="Readers' verdicts, which decide what counts. [default: the run's own]",
    ),
]
NoVerdicts = Annotated[
    bool, typer.Option("--no-verdicts", help="Take the model's findings as they are.")
]


def verdicts_choice(verdicts: Path | None, no_verdicts: bool) -> Path | Literal[False] | None:
    if no_verdicts and verdicts:
        raise typer.BadParameter("give either --verdicts or --no-verdicts.")
    return False if no_verdicts else verdicts
