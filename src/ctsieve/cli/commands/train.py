"""`ctsieve train`."""

from pathlib import Path
from typing import Annotated

import typer

from ctsieve.cli.options import ScanWorkers, Scheduler, TrustHeader


def command(
    dataset: Annotated[
        Path, typer.Argument(help="A data set folder; with --verdicts, also a run or its scans.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="A new folder for the model.")],
    task: Annotated[
        str | None,
        typer.Option(help="lung-nodule, lymph-node, bone-lesion, colon-polyp or a TOML file."),
    ] = None,
    recipe: Annotated[
        str | None, typer.Option(help="A name from `ctsieve recipes`, or a TOML file.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a recipe field. Repeatable."),
    ] = None,
    crops: Annotated[
        Path | None, typer.Option(help="A table of lesions with masks, to blend into the scans.")
    ] = None,
    cubes: Annotated[
        Path | None, typer.Option(help="A data set of annotated sub-volumes, to learn from too.")
    ] = None,
    patches: Annotated[
        Path | None, typer.Option(help="A table of labelled axial patches, for tier two.")
    ] = None,
    leave_out: Annotated[
        Path | None, typer.Option(help="Further patients not to use in any form, one id a line.")
    ] = None,
    verdicts: Annotated[
        Path | None, typer.Option(help="Verdicts saved from the review page.")
    ] = None,
    overrule: Annotated[
        bool,
        typer.Option(
            "--overrule", help="Let rejections outweigh training lesions that look the same."
        ),
    ] = False,
    start_from: Annotated[
        str | None,
        typer.Option("--from", metavar="MODEL", help="Adapt this model, or `bundled`."),
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(help="Fit the whole schedule into this time, over all restarts.")
    ] = None,
    coordinates: Annotated[
        str, typer.Option(help="The frame of the data set's tables: lps, ras or voxel.")
    ] = "lps",
    trust_header: TrustHeader = False,
    device: Annotated[str, typer.Option(help="auto, cpu or cuda.")] = "auto",
    seed: Annotated[int, typer.Option(help="Decides the split and every random draw.")] = 0,
    work: Annotated[
        Path | None,
        typer.Option(help="Keep cached scans and checkpoints here. [default: MODEL.work, removed]"),
    ] = None,
    notes: Annotated[
        list[str] | None,
        typer.Option("--note", help="A sentence for the card, such as a credit. Repeatable."),
    ] = None,
    name: Annotated[str, typer.Option(help="The model's name, which runs and reports show.")] = "",
    model_version: Annotated[str, typer.Option(help="The model's version, likewise.")] = "",
    workers: ScanWorkers = None,
    scheduler: Scheduler = None,
) -> None:
    """Train a model on a data set. Run it again to go on after an interruption.

    A data set with a candidates.csv fits tier two to that detector, and ends with a comparison.

    \b
    Examples:
      ctsieve train nodes --task lymph-node --minutes 30 -o model
      ctsieve train scans --verdicts verdicts.csv --from bundled -o adapted
    """
    from ctsieve.core.errors import InputError
    from ctsieve.io.scan_lists import read_scan_list
    from ctsieve.recipe import parse_settings
    from ctsieve.workers.imports import uncollected

    if task is None and start_from is None and verdicts is None:
        raise InputError("say what to find with --task, such as --task lung-nodule.")
    with uncollected():
        from ctsieve.training.train import train

    model = train(
        dataset,
        output=output,
        task=task,
        recipe=recipe,
        settings=parse_settings(settings or ()),
        crops=crops,
        cubes=cubes,
        patches=patches,
        leave_out=set(read_scan_list(leave_out).values()) if leave_out else (),
        verdicts=verdicts,
        overrule=overrule,
        start_from=start_from,
        minutes=minutes,
        seed=seed,
        device=device,
        work=work,
        coordinates=coordinates,
        trust_header=trust_header,
        notes=notes or (),
        name=name,
        model_version=model_version,
        workers=workers,
        scheduler=scheduler,
    )
    typer.echo(f"model: {output}")
    for figure, value in model.card.validation.items():
        typer.echo(f"held out, {figure.replace('_', ' ')}: {value:g}")
    for point in model.card.operating_points:
        label = " (extrapolated)" if point.extrapolated else ""
        typer.echo(f"threshold for {point.fp_per_scan:g} per scan: {point.threshold:.4g}{label}")
    for note in model.card.notes:
        typer.echo(f"note: {note}")
