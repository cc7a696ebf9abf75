"""The commands that take finished runs: `merge` and `export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ctsieve.cli.options import NoVerdicts, VerdictsFile, verdicts_choice
from ctsieve.cli.summary import counted, print_summary, printable


def merge(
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


class ExportFormat(StrEnum):
    slicer = "slicer"
    mask = "mask"
    crops = "crops"
    dicom_sr = "dicom-sr"
    dicom_seg = "dicom-seg"
    dicom_sc = "dicom-sc"


def export(
    run: Annotated[
        Path, typer.Argument(metavar="RUN", help="A folder that `detect` or `score` wrote.")
    ],
    to: Annotated[
        ExportFormat,
        typer.Option(
            "--to",
            help="3D Slicer points, a label volume, a cube of each finding, or a DICOM report, "
            "outlines or pictures.",
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write into.")
    ],
    size_mm: Annotated[float, typer.Option(metavar="MM", help="The width of each crop.")] = 64.0,
    spacing_mm: Annotated[float, typer.Option(metavar="MM", help="The crops' voxel size.")] = 1.0,
    with_ct: Annotated[
        bool, typer.Option("--with-ct", help="Put the CT beside each mask, on the same grid.")
    ] = False,
    verdicts: VerdictsFile = None,
    no_verdicts: NoVerdicts = False,
) -> None:
    """Write a run's flagged findings for 3D Slicer, as masks, as crops or as DICOM.

    The DICOM formats join the original study, so they need DICOM scans and carry the patient's
    name and id.

    \b
    Example:
      ctsieve export out --to crops -o crops
      ctsieve export out --to dicom-sr -o reports
    """
    from ctsieve.batch.export import export_run
    from ctsieve.exports.job import format_module

    failed, chosen = False, verdicts_choice(verdicts, no_verdicts)
    results = export_run(
        run,
        to=to.value,
        output=output,
        verdicts=chosen,
        size_mm=size_mm,
        spacing_mm=spacing_mm,
        with_ct=with_ct,
    )
    for result in results:
        if result.error:
            failed = True
            typer.echo(f"error: {printable(result.error)}", err=True)
            continue
        name = result.scan_id if to is ExportFormat.crops else str(result.path)
        typer.echo(f"{printable(name)}: {result.flagged} flagged")
        if result.copy:
            typer.echo(f"{printable(str(result.copy))}: the same for ITK, as the scan is tilted")
        for limit in result.limits:
            typer.echo(f"{printable(result.scan_id)}: limited: {limit}", err=True)
    if tables := [name for name in format_module(to.value).TABLES if (output / name).exists()]:
        typer.echo(f"Tables in {printable(str(output))}: {', '.join(tables)}")
    raise typer.Exit(int(failed))
