"""The commands that judge a detector: `evaluate` and `compare`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from ctsieve.cli import scoring_options as options
from ctsieve.core.errors import InputError


def evaluate(
    marks: Annotated[
        Path, typer.Argument(metavar="MARKS", help="A table of scored marks, or a run folder.")
    ],
    datasets: options.Datasets = None,
    annotations: options.Annotations = None,
    scans: options.ScanList = None,
    excluded: options.Excluded = None,
    hit_radius: options.HitRadius = None,
    task: options.RuleTask = None,
    split: options.Split = None,
    coordinates: options.MarksFrame = "lps",
    annotation_coordinates: options.AnnotationFrame = "lps",
    min_agreement: options.MinAgreement = 1,
    allow_unmarked_scans: options.AllowUnmarked = False,
    allow_unlisted_scans: options.AllowUnlisted = False,
    allow_training_scans: options.AllowTraining = False,
    resamples: options.Resamples = 1000,
    seed: options.Seed = 0,
    plot: options.Plot = None,
    as_json: options.AsJson = False,
) -> None:
    """Score marks against annotations: FROC and CPM by LUNA16's rules.

    \b
    Example:
      ctsieve evaluate run my-data --split test --plot froc.png
      ctsieve evaluate marks.csv --annotations annotations.csv --scans seriesuids.csv
    """
    from ctsieve.assessment import evaluate as judging
    from ctsieve.cli.scoring_text import evaluation_text
    from ctsieve.evaluation import plots

    if plot:
        plots.check_plot_path(plot)
    result = judging.evaluate(marks, **_shared(locals()))
    typer.echo(json.dumps(result.as_dict(), indent=2) if as_json else evaluation_text(result))
    if plot and not result.has_curve:
        raise InputError(f"{plot}: not drawn, as sub-volumes alone have no FROC curve.")
    if plot:
        plots.save_figure(plots.froc_figure([plots.Curve(marks.name, result)]), plot)


def compare(
    marks_a: Annotated[
        Path, typer.Argument(metavar="MARKS_A", help="A table of scored marks, or a run folder.")
    ],
    marks_b: Annotated[
        Path, typer.Argument(metavar="MARKS_B", help="Another detector's, on the same scans.")
    ],
    datasets: options.Datasets = None,
    annotations: options.Annotations = None,
    scans: options.ScanList = None,
    excluded: options.Excluded = None,
    also: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="MARKS", help="A further detector to compare with A. Repeat for more."
        ),
    ] = None,
    names: Annotated[
        list[str] | None,
        typer.Option("--name", metavar="NAME", help="Each detector's name, in order. Repeat it."),
    ] = None,
    fp_per_scan: Annotated[
        float,
        typer.Option(
            "--fp-per-scan", metavar="RATE", help="False positives per scan for Fisher's test."
        ),
    ] = 3.0,
    hit_radius: options.HitRadius = None,
    task: options.RuleTask = None,
    split: options.Split = None,
    coordinates: options.MarksFrame = "lps",
    annotation_coordinates: options.AnnotationFrame = "lps",
    min_agreement: options.MinAgreement = 1,
    allow_unmarked_scans: options.AllowUnmarked = False,
    allow_unlisted_scans: options.AllowUnlisted = False,
    allow_training_scans: options.AllowTraining = False,
    resamples: options.Resamples = 1000,
    seed: options.Seed = 0,
    plot: options.Plot = None,
    as_json: options.AsJson = False,
) -> None:
    """Test whether two detectors differ: the paired difference in CPM, and Fisher's exact test.

    \b
    Example:
      ctsieve compare new.csv old.csv my-data --split test
      ctsieve compare a b my-data --also c --name Ours --name Old --name Theirs --plot froc.pdf
    """
    from ctsieve.assessment import evaluate as judging
    from ctsieve.cli.scoring_text import comparison_text
    from ctsieve.evaluation import plots

    if plot:
        plots.check_plot_path(plot)
    paths, shared = [marks_a, marks_b, *(also or ())], _shared(locals())
    if names and len(names) != len(paths):
        raise InputError(f"give --name once for each of the {len(paths)} detectors, or not at all.")
    results = [judging.compare(marks_a, each, fp_rate=fp_per_scan, **shared) for each in paths[1:]]
    if as_json:
        first, *more = (result.as_dict() for result in results)
        typer.echo(json.dumps(first | ({"also": more} if more else {}), indent=2))
    else:
        a, *others = names or map(str, paths)
        texts = (comparison_text(r, a, name) for r, name in zip(results, others, strict=True))
        typer.echo("\n\n".join(texts))
    if plot:
        evaluations = [results[0].a, *(result.b for result in results)]
        curves = map(plots.Curve, names or plots.distinct_names(paths), evaluations)
        plots.save_figure(plots.froc_figure(list(curves)), plot)


def _shared(arguments: dict[str, Any]) -> dict[str, Any]:
    """The keywords that both Python functions take, from a command's arguments."""
    from ctsieve.assessment.evaluator import EvaluationOptions

    datasets, annotations, scans = (
        arguments[name] for name in ("datasets", "annotations", "scans")
    )
    named = {
        "scans": scans if datasets or annotations else None,
        "hit_radius_mm": arguments["hit_radius"],
    }
    truth = {"annotations": _truth(datasets, annotations, scans)}
    return truth | vars(EvaluationOptions.among(arguments | named))


def _truth(
    datasets: list[Path] | None, annotations: Path | None, scans: Path | None
) -> Path | list[Path]:
    """Where the true lesions are. A list of scans that is a data set's brings them along."""
    if datasets and annotations:
        raise InputError("a data set has its own annotations. Give it or --annotations, not both.")
    if given := datasets or annotations:
        return given
    if scans is None:
        raise InputError(
            "the true lesions are missing. Give a data set, or --annotations and --scans."
        )
    return [scans]
