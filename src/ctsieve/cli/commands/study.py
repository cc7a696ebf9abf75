"""`ctsieve study`."""

from pathlib import Path
from typing import Annotated

import typer

from ctsieve.cli.options import Coordinates, Device, DeviceName, Scheduler, TrustHeader
from ctsieve.cli.scoring_options import Resamples


def command(
    dataset: Annotated[
        Path, typer.Argument(metavar="DATASET", help="A folder of scans or of sub-volumes.")
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="DIR", help="The folder to write or continue."),
    ],
    task: Annotated[
        str,
        typer.Option(
            "--task",
            metavar="TASK",
            help="lung-nodule, lymph-node, bone-lesion, colon-polyp or a TOML file.",
        ),
    ],
    recipes: Annotated[
        list[str] | None,
        typer.Option(
            "--recipe", metavar="NAME_OR_FILE", help="Repeatable. [default: the default recipe]"
        ),
    ] = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=A,B", help="Try every recipe with each value. Repeatable."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a field of all. Repeatable."),
    ] = None,
    by_group: Annotated[
        bool,
        typer.Option("--by-group", help="Also train on each group of scans alone, and compare."),
    ] = False,
    folds: Annotated[
        str,
        typer.Option(
            metavar="K|given|split",
            help="A number of folds, the data set's own folds, or its fixed split. "
            "auto takes what the data set has, or else 5.",
        ),
    ] = "auto",
    crops: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Lesions with masks, to blend into the training scans."),
    ] = None,
    cubes: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A data set of annotated sub-volumes, to join DATASET."),
    ] = None,
    leave_out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Patients neither to train on nor to score, one a line."),
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(metavar="M", help="The time for each recipe in each fold.")
    ] = None,
    seed: Annotated[
        int, typer.Option(metavar="S", help="Decides the folds and every random draw.")
    ] = 0,
    resamples: Resamples = 1000,
    coordinates: Coordinates = "lps",
    trust_header: TrustHeader = False,
    device: Device = DeviceName.auto,
    workers: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help="Processes that train or score at once. They share the cores. "
            "[default: one training at a time, and a scan on each core]",
        ),
    ] = None,
    scheduler: Scheduler = None,
) -> None:
    """Cross-validate recipes by patient and write a report. Run it again to go on or to add one.

    \b
    Examples:
      ctsieve study nodes --task lymph-node --recipe roth-2d --recipe roth-2.5d --folds 3 -o roth
      ctsieve study LUNA16 --task lung-nodule --recipe eun-ae --vary experts=3,5,7,10 -o eun
      ctsieve study scans --cubes cubes --task lung-nodule --folds 3 -o both
    """
    from ctsieve.workers.imports import uncollected

    with uncollected():
        from ctsieve.evaluation.summary import estimate
        from ctsieve.io.scan_lists import read_scan_list
        from ctsieve.recipe import parse_settings
        from ctsieve.study import run_study
        from ctsieve.study.arms import parse_variations
        from ctsieve.study.folder import REPORT
        from ctsieve.study.tables import held_out_curves

    study = run_study(
        dataset,
        output=output,
        task=task,
        recipes=recipes or ["default"],
        settings=parse_settings(settings or ()),
        vary=parse_variations(vary or ()),
        by_group=by_group,
        folds=folds,
        crops=crops,
        cubes=cubes,
        leave_out=set(read_scan_list(leave_out).values()) if leave_out else (),
        minutes=minutes,
        seed=seed,
        resamples=resamples,
        coordinates=coordinates,
        trust_header=trust_header,
        device=device.value,
        workers=workers,
        scheduler=scheduler,
    )
    unit = "" if study.unit == "scan" else f" per {study.unit}"
    for name, result in held_out_curves(study).items():
        typer.echo(f"CPM{unit} {estimate(result.cpm, result.cpm_interval)}  {name}")
    typer.echo(f"report: {output / REPORT}")
    for name, reason in study.failures.items():
        typer.echo(f"error: {name}: {reason}", err=True)
    if study.failures:
        raise typer.Exit(1)
