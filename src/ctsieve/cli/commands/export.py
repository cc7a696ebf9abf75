"""`ctsieve export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Format(StrEnum):
    slicer = "slicer"
    dicom_sr = "dicom-sr"
    dicom_seg = "dicom-seg"


def command(
    run: Annotated[
        Path, typer.Argument(metavar="RUN", help="A folder that `detect` or `score` wrote.")
    ],
    to: Annotated[
        Format,
        typer.Option("--to", help="3D Slicer points, a DICOM measurement report, or outlines."),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write into.")
    ],
) -> None:
    """Write a run's flagged findings for 3D Slicer or a DICOM viewer, one file per scan.

    The DICOM formats join the original study, so they need DICOM scans and carry the patient's
    name and id.

    \b
    Example:
      ctsieve export out --to dicom-sr -o reports
    """
    from ctsieve.batch.export import export_run

    failed = False
    for result in export_run(run, to=to.value, output=output):
        if result.error:
            failed = True
            typer.echo(f"error: {result.error}", err=True)
            continue
        typer.echo(f"{result.path}: {result.flagged} flagged")
        for limit in result.limits:
            typer.echo(f"{result.scan_id}: limited: {limit}", err=True)
    raise typer.Exit(int(failed))
