"""The `figure` command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ctsieve.cli.options import NoVerdicts, VerdictsFile, verdicts_choice
from ctsieve.cli.summary import printable
from ctsieve.core.errors import InputError

FIELDS_MM = (10, 600)


class WindowChoice(StrEnum):
    lung = "lung"
    soft_tissue = "soft-tissue"
    both = "both"


def command(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="A run, or a folder that `report` wrote.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A .pdf, .svg or .png file.")
    ],
    scan: Annotated[
        str | None, typer.Option(metavar="ID", help="In a run: the scan's id or path.")
    ] = None,
    finding: Annotated[
        int | None, typer.Option(metavar="N", help="In a run: the finding's number. [default: 1]")
    ] = None,
    patient: Annotated[
        str | None, typer.Option(metavar="ID", help="In a report: the patient.")
    ] = None,
    nodule: Annotated[
        str | None, typer.Option(metavar="ID", help="In a report: the nodule, such as N1.")
    ] = None,
    run: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For a report: its run, if that has moved.")
    ] = None,
    window: Annotated[
        WindowChoice | None, typer.Option(help="[default: lung in the lung, else soft-tissue]")
    ] = None,
    field_mm: Annotated[
        float | None, typer.Option(metavar="MM", help="The width of each plane's picture.")
    ] = None,
    verdicts: VerdictsFile = None,
    no_verdicts: NoVerdicts = False,
) -> None:
    """Draw a finding, or a nodule through its exams, in three planes with a scale bar.

    \b
    Example:
      ctsieve figure out --scan chest.zip --finding 1 -o nodule.pdf
      ctsieve figure report --patient P7 --nodule N1 -o growth.png
    """
    from ctsieve.batch.run import open_run
    from ctsieve.evaluation.plots import check_plot_path, save_figure
    from ctsieve.exports.drawing import Window
    from ctsieve.exports.figure import FigureRow, lesion_figure
    from ctsieve.patient_reports.folder import NODULES, run_of

    check_plot_path(output)
    if field_mm is not None and not FIELDS_MM[0] <= field_mm <= FIELDS_MM[1]:
        raise InputError(f"--field-mm must be from {FIELDS_MM[0]} to {FIELDS_MM[1]}.")
    chosen, is_report = verdicts_choice(verdicts, no_verdicts), (folder / NODULES).is_file()
    if is_report and (scan or finding is not None):
        raise InputError(f"{folder} is a report. Choose with --patient and --nodule.")
    if is_report:
        from ctsieve.patient_reports.figure import nodule_rows

        if (run := run or run_of(folder)) is None:
            raise InputError(f"{folder}: does not say where its run is. Give that with --run.")
        opened = open_run(run)
        rows = nodule_rows(folder, opened, patient, nodule, verdicts=chosen, field_mm=field_mm)
    else:
        opened = open_run(folder)
        if patient or nodule or run:
            raise InputError(f"{folder} is a run. Choose with --scan and --finding.")
        one = opened.finding(scan, 1 if finding is None else finding, verdicts=chosen)
        rows = [FigureRow.of(one, field_mm)]
    usual = WindowChoice.lung if opened.region == "lung" else WindowChoice.soft_tissue
    windows = (
        list(Window) if window is WindowChoice.both else [Window[(window or usual).name.upper()]]
    )
    save_figure(lesion_figure(rows, windows), output)
    typer.echo(f"Written to {printable(str(output))}")
