"""The `report` command."""

from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ctsieve.cli.options import NoVerdicts, ScanWorkers, Scheduler, VerdictsFile, verdicts_choice
from ctsieve.cli.summary import counted, printable


class GuidelineName(StrEnum):
    lung_rads = "lung-rads"
    fleischner = "fleischner"
    bts = "bts"


def command(
    run: Annotated[
        Path, typer.Argument(metavar="RUN", help="A folder that `detect` or `score` wrote.")
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="DIR", help="The folder to write or continue."),
    ],
    guideline: Annotated[
        GuidelineName,
        typer.Option(
            help="Lung-RADS 2022 for screening, Fleischner 2017 for incidental nodules, or "
            "BTS 2015 by volume."
        ),
    ] = GuidelineName.lung_rads,
    patients: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A table of seriesuid, patient_id and date. It wins over headers."
        ),
    ] = None,
    verdicts: VerdictsFile = None,
    no_verdicts: NoVerdicts = False,
    fp_per_scan: Annotated[
        float | None,
        typer.Option(
            metavar="RATE",
            help="Count findings at the threshold that gives this many false positives per scan. "
            "[default: the run's]",
        ),
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(
            "--model", metavar="MODEL", help="The model that made the run. [default: the bundled]"
        ),
    ] = None,
    dicom_sr: Annotated[
        bool, typer.Option("--dicom-sr", help="Also write a DICOM SR and SEG for each exam.")
    ] = False,
    workers: ScanWorkers = None,
    scheduler: Scheduler = None,
) -> None:
    """Report a run by patient: each nodule's place, growth and guideline category.

    Unlike the run, the report holds patient ids and dates.

    \b
    Example:
      ctsieve report out -o report
    """
    from ctsieve.patient_reports.report import report
    from ctsieve.patients.growth import ChangeKind
    from ctsieve.patients.guidelines import guideline_named

    result = report(
        run,
        output,
        guideline=guideline.value,
        patients=patients,
        verdicts=verdicts_choice(verdicts, no_verdicts),
        fp_per_scan=fp_per_scan,
        model=model,
        dicom_sr=dicom_sr,
        workers=workers,
        scheduler=scheduler,
    )
    rules, exams = guideline_named(guideline.value), [r for r in result.exams if r["measured"]]
    nodules = {(row["patient_id"], row["nodule_id"]) for row in result.nodules if row["counted"]}
    totals = {"patient": len(result.pages), "exam": len(exams), "nodule": len(nodules)}
    typer.echo(", ".join(counted(count, noun) for noun, count in totals.items()) + ".")
    changes = Counter(
        row["change"]
        for row in result.nodules
        if row["change"] != ChangeKind.BASELINE and row["type"] != "metal"
    )
    if changes:
        typer.echo("Changes: " + ", ".join(f"{n:,} {word}" for word, n in changes.most_common()))
    categories = Counter(row["category"] for row in exams)
    typer.echo(f"{rules.name}:")
    for category in dict.fromkeys([*filter(categories.get, rules.by_urgency), *categories]):
        typer.echo(f"  {category}: {counted(categories[category], 'exam')}")
    recalled, asked = (sum(bool(r[n]) for r in result.patients) for n in ("recall", "needs_human"))
    typer.echo(
        f"{counted(recalled, 'patient')} to recall, and {asked:,} with a question for a human."
    )
    failed = sum(row["status"] == "failed" for row in result.exams)
    for warning in (*result.warnings, *[f"{counted(failed, 'scan')} had failed."] * bool(failed)):
        typer.echo(f"warning: {printable(warning)}", err=True)
    typer.echo(
        f"Written to {printable(str(output))}: index.html, patients.csv, exams.csv, nodules.csv, "
        "methods.txt, patients/"
    )
    typer.echo("Research software, not a medical device. These files hold patient ids and dates.")
    raise typer.Exit(1 if result.problems else 0)
